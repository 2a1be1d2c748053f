package policy

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/dueq/dueq/internal/lane"
	"github.com/dueq/dueq/internal/notation"
)

// maxCount bounds a Limit and a Rate, each of whose starts Redis remembers.
const maxCount = 1_000_000

// Execution says what a task does when its lane is taken. It is a comparable
// value, and the zero value is Parallel.
//
// A lane is the tasks of one Type, ShardKey, Executor and key, on all replicas.
// Without Per the key is the task's URL, which is usually empty, so that the
// policy governs the whole type. A lane's holders are its tasks that have
// started, and the policy of the newcomer decides. Within a lane, Priority is ignored.
//
// Each ShardKey has lanes of its own, so it multiplies a limit: under Limit(2), tasks with
// 20 ShardKeys run 40 at a time. Give tasks that must share a limit or a rate one ShardKey.
type Execution lane.Sealed

func of(r lane.Rule) Execution { return Execution(lane.Seal(r)) }

func (e Execution) rule() lane.Rule { return lane.Sealed(e).Open() }

// Parallel uses no lane.
func Parallel() Execution { return Execution{} }

// Queue runs a lane's tasks one at a time, in due order. The holder keeps the
// lane through its retries and snoozes.
func Queue() Execution { return of(lane.Rule{Kind: lane.Queue}) }

// CancelRunning cancels the lane's holder, also one that waits to retry, and
// starts once its handler has returned or its lease is gone. Of several
// newcomers only the newest runs, and the rest are Canceled.
func CancelRunning() Execution { return of(lane.Rule{Kind: lane.CancelRunning}) }

// IgnoreIfRunning ends the newcomer as Ignored if a task of its lane is running.
// One that waits to retry has left the lane, and comes back as a newcomer.
func IgnoreIfRunning() Execution { return of(lane.Rule{Kind: lane.IgnoreIfRunning}) }

// Delay starts a task at least gap after the lane's previous start. None is dropped.
func Delay(gap time.Duration) Execution { return of(lane.Rule{Kind: lane.Delay, Gap: gap}) }

// Limit waits until fewer than n of the lane's tasks run. The limit holds for each
// ShardKey and Executor separately.
func Limit(n int) Execution { return of(lane.Rule{Kind: lane.Limit, Limit: n}) }

// Rate waits until fewer than n of the lane's attempts have started within the last per.
// The rate holds for each ShardKey and Executor separately.
func Rate(n int, per time.Duration) Execution { return Parallel().Rate(n, per) }

// Rate adds a rate to Queue or Limit. A policy has one rate, so this replaces any that e
// has: Rate(10, time.Second).Rate(100, time.Minute) allows 100 starts in one second.
func (e Execution) Rate(n int, per time.Duration) Execution {
	r := e.rule()
	r.Rated, r.Starts, r.Per = true, n, per
	return of(r)
}

// Per gives each key a lane of its own. A policy has one key, so this replaces any that e
// has. For a lane for each customer and region, join both in one key.
func (e Execution) Per(key string) Execution {
	r := e.rule()
	r.Key = key
	return of(r)
}

// Validate reports what is wrong with the arguments that e was built from.
func (e Execution) Validate() error {
	switch r := e.rule(); {
	case r.Kind == lane.Limit && (r.Limit < 1 || r.Limit > maxCount):
		return fmt.Errorf("the Limit %d is not between 1 and %d", r.Limit, maxCount)
	case r.Kind == lane.Delay && r.Gap <= 0:
		return fmt.Errorf("the Delay %v is not positive", r.Gap)
	case r.Rated && (r.Starts < 1 || r.Starts > maxCount):
		return fmt.Errorf("the Rate %d is not between 1 and %d", r.Starts, maxCount)
	case r.Rated && r.Per <= 0:
		return fmt.Errorf("the Rate's period %v is not positive", r.Per)
	case r.Rated && r.Kind != lane.Parallel && r.Kind != lane.Queue && r.Kind != lane.Limit:
		return fmt.Errorf("a Rate combines with Queue or Limit, not with %s", constructors[r.Kind])
	case !r.Rated && r.Kind == lane.Parallel && r.Key != "":
		return errors.New("a key from Per names a lane, and Parallel uses none")
	}
	return nil
}

var constructors = map[lane.Kind]string{
	lane.CancelRunning: "CancelRunning", lane.IgnoreIfRunning: "IgnoreIfRunning", lane.Delay: "Delay",
}

// String returns a form such as `queue().rate(10,1s).per("acme")`.
func (e Execution) String() string {
	r := e.rule()
	var text string
	switch r.Kind {
	case lane.Parallel:
		if !r.Rated {
			text = ".parallel()"
		}
	case lane.Limit:
		text = "." + notation.Format("limit", strconv.Itoa(r.Limit))
	case lane.Delay:
		text = "." + notation.Format("delay", notation.Duration(r.Gap))
	default:
		text = "." + notation.Format(string(r.Kind))
	}
	if r.Rated {
		text += "." + notation.Format("rate", strconv.Itoa(r.Starts), notation.Duration(r.Per))
	}
	if r.Key != "" {
		text += "." + notation.Format("per", strconv.Quote(r.Key))
	}
	return text[1:]
}

// MarshalText returns the form that String does, but empty text for the zero
// value. An Execution that is not valid is an error.
func (e Execution) MarshalText() ([]byte, error) {
	if err := e.Validate(); err != nil || e == (Execution{}) {
		return []byte{}, err
	}
	return []byte(e.String()), nil
}

// UnmarshalText reads what MarshalText writes, in any letter case and with spaces
// around its parts. It accepts only a valid Execution, and otherwise leaves e alone.
func (e *Execution) UnmarshalText(text []byte) error {
	parsed, err := parseExecution(string(text))
	if err == nil {
		err = parsed.Validate()
	}
	if err != nil {
		return fmt.Errorf("policy %.80q: %w", text, err)
	}
	*e = parsed
	return nil
}

func parseExecution(text string) (e Execution, err error) {
	calls, err := notation.Parse(text)
	args := notation.Reader{Err: err}
	for i, c := range calls {
		switch kind := lane.Kind(c.Name); {
		case c.Name == "rate" && e.rule().Rated || c.Name == "per" && e.rule().Key != "":
			return e, fmt.Errorf("it has more than one %s", c.Name)
		case c.Name == "rate":
			e = e.Rate(args.Int(c, 0, 2), args.Duration(c, 1, 2))
		case c.Name == "per":
			e = e.Per(args.Text(c, 0, 1))
		case i > 0:
			return e, fmt.Errorf("only rate and per may follow a policy, not %q", c.Name)
		case kind == lane.Limit:
			e = Limit(args.Int(c, 0, 1))
		case kind == lane.Delay:
			e = Delay(args.Duration(c, 0, 1))
		case c.Name == "parallel":
			args.Err = c.Takes(0)
		case kind == lane.Queue || kind == lane.CancelRunning || kind == lane.IgnoreIfRunning:
			e, args.Err = of(lane.Rule{Kind: kind}), c.Takes(0)
		default:
			return e, errors.New("want parallel(), queue(), cancelrunning(), ignoreifrunning(), delay(1s), limit(5) or rate(10,1s)")
		}
	}
	return e, args.Err
}
