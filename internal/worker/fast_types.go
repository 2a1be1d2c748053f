package worker

import (
	"maps"
	"slices"
	"time"

	"github.com/dueq/dueq/internal/store"
)

// Handlers that return within fastLimit count as fast.
const fastLimit = 25 * time.Millisecond

// fastTypes is the set of types whose latest handler was fast. Such a type may have more than an equal
// share of the free slots: Redis serves one large batch for less than several small ones, and the
// other types get the slots soon anyway. The zero value is empty.
type fastTypes struct {
	types map[string]bool
	// joined caches the result of names, and is empty after a change.
	joined store.Names
}

// record notes how long a handler of a type has run.
func (f *fastTypes) record(taskType string, ran time.Duration) {
	switch isFast := ran < fastLimit; {
	case isFast == f.types[taskType]:
		return
	case !isFast:
		delete(f.types, taskType)
	case f.types == nil:
		f.types = map[string]bool{taskType: true}
	default:
		f.types[taskType] = true
	}
	f.joined = ""
}

func (f *fastTypes) clear() {
	clear(f.types)
	f.joined = ""
}

func (f *fastTypes) has(taskType string) bool { return f.types[taskType] }

func (f *fastTypes) names() store.Names {
	if f.joined == "" {
		f.joined = store.JoinNames(slices.Collect(maps.Keys(f.types)))
	}
	return f.joined
}
