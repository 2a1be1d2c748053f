//go:build unix

package faults

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/policy"
)

// A txPlan is what an SQL producer does in one transaction.
type txPlan struct {
	// id identifies both the transaction and its row in the table of orders.
	id    int
	tasks []dueq.Task
	// hold is how long the transaction stays open after its Enqueue.
	hold            time.Duration
	rollBack, flush bool
}

// txPlan returns the nth transaction of a producer's life. The same arguments give the same transaction.
func (o *workload) txPlan(life, n int) txPlan {
	// The IDs lie above the serials of all batches, and leave room between them for their jobs' serials.
	id := 1e15 + (life*sqlProducers+o.Index)*1e9 + n*10
	m := &mixer{workload: o, serial: id, random: rand.New(rand.NewPCG(o.Seed, uint64(id)))}
	p := txPlan{id: id, tasks: m.outboxAssortment(), rollBack: m.random.IntN(6) == 0, flush: m.random.IntN(2) == 0}
	if m.random.IntN(10) == 0 {
		p.hold = m.upTo(longestFault)
	}
	for _, t := range p.tasks {
		jobOf(t).Transaction = id
	}
	return p
}

// outboxAssortment returns a task with Discard, and two of the other kinds.
func (m *mixer) outboxAssortment() []dueq.Task {
	// Nothing but the outbox's token keeps this task from being registered again once it has run.
	discarded := m.task(fleeting, m.anyShardKey())
	discarded.Retention = dueq.Discard
	if m.random.IntN(4) > 0 {
		discarded.ID = ""
	}

	// All SQL producers share these keys, and no other producer has them.
	key := fmt.Sprint("sql/", m.random.IntN(4))
	generated, merge, mergeBy, update := m.task(plain, m.anyShardKey()), m.keyed(merged, key), m.keyed(merged, key), m.keyed(updated, key)
	generated.ID = ""
	merge.ID, merge.Mode = "", dueq.Merge(time.Millisecond)
	mergeBy.ID, mergeBy.Mode = "", dueq.MergeBy(key, 30*time.Millisecond)
	update.ID, update.Mode = "", dueq.Update(key)
	others := []dueq.Task{generated, merge, mergeBy, update, m.inLane(queued, key, policy.Queue()), m.delayed(m.task(plain, key), lease)}
	m.random.Shuffle(len(others), func(a, b int) { others[a], others[b] = others[b], others[a] })
	return append(others[:2], discarded)
}
