package faults

import (
	"time"

	"github.com/dueq/dueq"
)

// The types of task in the mix.
const (
	plain     = "plain"
	fleeting  = "fleeting" // its record is deleted during the run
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
	saga      = "saga"
	bank      = "bank"   // it answers a saga
	answer    = "answer" // Resolve stores it, so it never runs
	undo      = "undo"   // a saga's OnFailure
	fanOut    = "fan-out"
	child     = "child"
	edited    = "edited"
	editor    = "editor"
	stepped   = "stepped" // it has two steps and no wait
)

var taskTypes = []string{
	plain, fleeting, merged, updated, queued, limited, rated, ousting, yielding, dependent, ticked, echoed,
	saga, bank, answer, undo, fanOut, child, edited, editor, stepped, charge, refund, report, export, invoice,
}

const (
	scheduleName = "every-second"
	lease        = time.Second
	// laneLimit is how many tasks may run in a Limit lane, or start in a Rate lane's period.
	laneLimit  = 2
	ratePeriod = 100 * time.Millisecond
	// longestFault is how long a fault of one process may last.
	longestFault = 2 * lease
	// plannedFailure, followed by a run's name, begins every error that a handler returns.
	plannedFailure = "planned failure of "
)

// An instant is Unix time in microseconds. Redis and all processes share one clock.
type instant int64

func now() instant                            { return instantOf(time.Now()) }
func instantOf(t time.Time) instant           { return instant(max(t.UnixMicro(), 0)) }
func (i instant) add(d time.Duration) instant { return i + instant(d.Microseconds()) }

type interval struct{ From, To instant }

func (s interval) overlaps(o interval) bool { return s.From <= o.To && o.From <= s.To }
func (s interval) contains(i instant) bool  { return s.From <= i && i <= s.To }

// A history is everything that one run of the suite recorded. Each entry of a journal is a small history.
type history struct {
	Registrations []registration
	Starts        []start
	Checkpoints   []checkpoint
	Returns       []handlerEnd
	Events        []event
	Pings         []ping
	Faults        []fault
	Finals        []final
	Rollbacks     []rollback
	Outbox        outboxHistory
	Steps         stepsHistory
	Tenants       tenantsHistory
	// Failovers each last from a master's failure until a replica has taken its place.
	Failovers []interval
	// WaitReplicas is the Config.WaitReplicas of every process.
	WaitReplicas int
	PartitionOf  func(dueq.Ref) int
	// Ticking is the interval in which the schedule had to fire a tick at every whole second.
	Ticking interval
	// Problems are what Check found, and Leftovers are the keys that outlived their retention.
	Problems, Leftovers []string
}

func (h *history) append(o *history) {
	h.Registrations = append(h.Registrations, o.Registrations...)
	h.Starts = append(h.Starts, o.Starts...)
	h.Checkpoints = append(h.Checkpoints, o.Checkpoints...)
	h.Returns = append(h.Returns, o.Returns...)
	h.Events = append(h.Events, o.Events...)
	h.Pings = append(h.Pings, o.Pings...)
	h.Outbox.append(&o.Outbox)
	h.Steps.append(&o.Steps)
	h.Tenants.append(&o.Tenants)
}

// A job is a task's payload.
type job struct {
	// Key is the key of the task's lane or mode. Outside the SQL outbox, one producer registers all the tasks
	// of a Queue lane or an Update key, in the order of their Serials. It waits for each batch to be confirmed before it sends the next.
	Key string
	// Serial is unique, and rises with each of a producer's jobs.
	Serial    int
	NotBefore instant
	Needs     []dueq.Ref
	Work      time.Duration
	// Failures is how many of the task's first attempts fail.
	Failures int
	// Transaction is the ID of the SQL transaction that enqueued the task, or zero.
	Transaction int
	// Order is nil except in a saga and its bank task.
	Order *order
	// Target is the task that a bank task answers, or that an editor edits.
	Target dueq.Ref
	// Children has the ShardKey of each child of a fan-out.
	Children []string
	// Edits names the runs that have edited the job.
	Edits []string
}

// A registration is one try to register a job. Its Outcome is zero if the try is unconfirmed.
type registration struct {
	dueq.Receipt
	// Sender names the producer's process, including its Life.
	Sender string
	Key    string
	Serial int
	Needs  []dueq.Ref
	During interval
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
	// Waited is that of the run's event.
	Waited time.Duration
	Jobs   []job
}

// A checkpoint is a call of Checkpoint that Redis accepted.
type checkpoint struct {
	Run    string
	During interval
}

type handlerEnd struct {
	Run    string
	At     instant
	Failed bool
}

// An event is what Observe received.
type event struct {
	dueq.Ref
	Worker  string
	Attempt int
	State   dueq.State
	Counted bool
	At      instant
	Error   string
	// Waited is the time from the attempt's Due to its claim.
	Waited time.Duration
}

// A ping is a worker's round trip to a partition, or the worker's start or end. A gap between pings
// shows a stall.
type ping struct {
	Worker    string
	Partition int
	At        instant
}

// fullMemory is the Kind of the fault in which Redis has reached its maxmemory.
const fullMemory = "maxmemory"

type fault struct {
	Kind string
	// Victim is the process that the fault hit, or empty if it hit them all.
	Victim string
	// Partitions are the partitions in which the fault may cost a lease.
	Partitions []int
	interval
}

// A rollback is an interval in which the master of some partitions may have accepted writes that its
// successor never received.
type rollback struct {
	Partitions []int
	interval
}

// A final is a task's Status after the run.
type final struct {
	dueq.Ref
	Group string
	State dueq.State
	Cause dueq.Cause
	// Result is the name of the run that completed the task.
	Result string
	// Claimed is when the task's last attempt was claimed.
	Claimed instant
	// Lifetime runs from the task's creation to its end, by Redis's clock.
	Lifetime interval
	Failures []failure
	Attempts int
	// Job is set for a saga and an edited task.
	Job job
	// Values has the values of a saga's steps, and Deadline is that of its wait. Both are dropped once it is Complete.
	Values   map[string]string
	Deadline instant
	// For is the ending that a follow-up is for.
	For failedEnding
}

type failure struct {
	Attempt int
	Error   string
	interval
}
