// Package lane holds what an execution policy is made of, so that dueq can read
// a policy.Execution without that having exported fields.
package lane

import "time"

// Kind is a policy's rule for a lane that is taken, named as in text.
type Kind string

// The kinds. Parallel with a rate is what policy.Rate returns.
const (
	Parallel        Kind = ""
	Queue           Kind = "queue"
	CancelRunning   Kind = "cancelrunning"
	IgnoreIfRunning Kind = "ignoreifrunning"
	Delay           Kind = "delay"
	Limit           Kind = "limit"
)

// Rule is the content of a policy.
type Rule struct {
	Kind  Kind
	Limit int           // for Limit
	Gap   time.Duration // for Delay
	Key   string

	Rated  bool
	Starts int
	Per    time.Duration
}

// Sealed is a Rule that only this module can open.
type Sealed struct{ rule Rule }

// Seal wraps a rule.
func Seal(r Rule) Sealed { return Sealed{r} }

// Open returns the rule.
func (s Sealed) Open() Rule { return s.rule }
