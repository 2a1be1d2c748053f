package faults

import (
	"time"

	"github.com/dueq/dueq"
)

// The types of task in the mix.
const (
	plain     = "plain"
	fleeting  = "fleeting" // its record goes during the run
	merged    = "merged"
	updated   = "updated"
	queued    = "queued"   // in a Queue lane
	limited   = "limited"  // in a Limit lane
	rated     = "rated"    // in a Rate lane
	ousting   = "ousting"  // in a CancelRunning lane
	yielding  = "yielding" // in an IgnoreIfRunning lane
	dependent = "dependent"
	ticked    = "ticked"
	echoed    = "echoed" // a tick's task with a generated ID, so that no dedupe hides a second firing
)

var taskTypes = []string{plain, fleeting, merged, updated, queued, limited, rated, ousting, yielding, dependent, ticked, echoed}

const (
	scheduleName = "every-second"
	lease        = time.Second
	// laneLimit is how many may run in a Limit lane, or start in a Rate lane's period.
	laneLimit  = 2
	ratePeriod = 100 * time.Millisecond
	// longestFault is how long a fault of one process may last.
	longestFault = 2 * lease
	// plannedFailure, followed by a run's name, is the only error that a handler returns.
	plannedFailure = "planned failure of "
)

// An instant is Unix time in microseconds. Redis and all processes share one clock.
type instant int64

func now() instant                            { return instantOf(time.Now()) }
func instantOf(t time.Time) instant           { return instant(max(t.UnixMicro(), 0)) }
func (i instant) add(d time.Duration) instant { return i + instant(d.Microseconds()) }

type span struct{ From, To instant }

func (s span) overlaps(o span) bool    { return s.From <= o.To && o.From <= s.To }
func (s span) contains(i instant) bool { return s.From <= i && i <= s.To }

// A history is all that a run recorded. Each entry of a journal is a small one.
type history struct {
	Registrations []registration
	Starts        []start
	Checkpoints   []checkpoint
	Returns       []handlerEnd
	Events        []event
	Beats         []beat
	Faults        []fault
	Finals        []final
	Rollbacks     []rollback
	Outbox        outboxHistory
	// WaitReplicas is that of every process.
	WaitReplicas int
	PartitionOf  func(dueq.Ref) int
	// Ticking is a span in which the schedule owed a tick at every whole second.
	Ticking span
	// Problems are what Check found, and Leftovers what outlived its retention.
	Problems, Leftovers []string
}

func (h *history) append(o *history) {
	h.Registrations = append(h.Registrations, o.Registrations...)
	h.Starts = append(h.Starts, o.Starts...)
	h.Checkpoints = append(h.Checkpoints, o.Checkpoints...)
	h.Returns = append(h.Returns, o.Returns...)
	h.Events = append(h.Events, o.Events...)
	h.Beats = append(h.Beats, o.Beats...)
	h.Outbox.append(&o.Outbox)
}

// A job is a task's payload.
type job struct {
	// Key is that of its lane or mode. Outside the SQL outbox, one producer registers all
	// of a Queue lane or an Update key, and has each confirmed before it sends the next.
	Key string
	// Serial is unique, and rises with each of a producer's jobs.
	Serial    int
	NotBefore instant
	Needs     []dueq.Ref
	Work      time.Duration
	// Failures is how many of its first attempts fail.
	Failures int
	// Transaction is the ID of the SQL transaction that enqueued it, or zero.
	Transaction int
}

// A registration is one try to register a job. Its Outcome is zero if that is unconfirmed.
type registration struct {
	dueq.Receipt
	// Sender is a producer in one of its lives.
	Sender string
	Key    string
	Serial int
	Needs  []dueq.Ref
	During span
}

// A start is the beginning of a run, which is one call of a handler.
type start struct {
	dueq.Ref
	Run, Worker    string
	Attempt        int
	IdempotencyKey string
	At, Due, Tick  instant
	// Created is when its task was registered.
	Created instant
	Jobs    []job
}

// A checkpoint is one that Redis accepted.
type checkpoint struct {
	Run    string
	During span
}

type handlerEnd struct {
	Run    string
	At     instant
	Failed bool
}

// An event is what Observe heard.
type event struct {
	dueq.Ref
	Worker  string
	Attempt int
	State   dueq.State
	Counted bool
	At      instant
	Error   string
}

// A beat is a worker's round trip to a partition, or its start or end. A gap shows a stall.
type beat struct {
	Worker    string
	Partition int
	At        instant
}

type fault struct {
	Kind string
	// Victim is the process that it hit, or empty if it hit them all.
	Victim string
	// Partitions are those in which it may cost a lease.
	Partitions []int
	span
}

// A rollback is a span in which a master of some partitions may have taken writes
// that its successor never got.
type rollback struct {
	Partitions []int
	span
}

// A final is a task's Status after the run.
type final struct {
	dueq.Ref
	State dueq.State
	Cause dueq.Cause
	// Result is the name of the run that completed it.
	Result string
	// Claimed is when its last attempt was.
	Claimed instant
	// Lifetime is from its creation to its end, by Redis's clock.
	Lifetime span
	Failures []failure
}

type failure struct {
	Attempt int
	Error   string
	span
}
