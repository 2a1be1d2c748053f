// Package lane holds the contents of an execution policy, so that dueq's own packages can read a
// policy.Execution although that type has no exported fields.
package lane

import "time"

// Kind is what a policy does with a task whose lane is taken. Its value is the name in the policy's
// text form.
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
	Key   string        // from Per

	// If Rated is true, at most Starts attempts may start within any period of length Per.
	Rated  bool
	Starts int
	Per    time.Duration
}

// Sealed hides a Rule from users. policy.Execution is defined as this type, and only code that can
// import this package can convert an Execution back and open it.
type Sealed struct{ rule Rule }

// Seal wraps a rule.
func Seal(r Rule) Sealed { return Sealed{r} }

// Open returns the rule.
func (s Sealed) Open() Rule { return s.rule }
