package acceptance

import (
	"context"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
)

// partitionsInUse counts the distinct hash tags of the keys that are not in before.
func (r *rig) partitionsInUse(before []string) int {
	tag, tags := regexp.MustCompile(`\{[^}]*\}`), map[string]bool{}
	for _, key := range r.keyNames() {
		if !slices.Contains(before, key) {
			tags[tag.FindString(key)] = true
		}
	}
	return len(tags)
}

func TestATypeStaysInOnePartitionUntilItHasShardKeys(t *testing.T) {
	eachWith(t, dueq.Config{Namespace: "{odd}", Partitions: 4}, func(r *rig) {
		empty := r.keyNames()
		for i := range 20 {
			r.enqueue(dueq.Task{Type: "{job}", ID: "{" + strconv.Itoa(i) + "}"})
		}
		expect.Equal(r.t, "partitions without shard keys", r.partitionsInUse(empty), 1)
		r.enqueueSpread(16, dueq.Task{Type: "{job}"})
		expect.Equal(r.t, "partitions with shard keys", r.partitionsInUse(empty), 4)
	})
}

func TestShardKeyIsPartOfATasksIdentity(t *testing.T) {
	for _, partitions := range []int{1, 4} {
		t.Run(strconv.Itoa(partitions), func(t *testing.T) {
			eachWith(t, dueq.Config{Partitions: partitions}, func(r *rig) {
				tasks := []dueq.Task{{Type: "job", ID: "1"}}
				for i := range 12 {
					tasks = append(tasks, dueq.Task{Type: "job", ID: "1", ShardKey: strconv.Itoa(i)})
				}
				// The replica is not told how many partitions there are.
				adopter := r.replica(r.server.URL(), dueq.Config{})
				for i, q := range []*rig{r, adopter} {
					receipts, err := q.EnqueueMany(r.ctx, tasks)
					r.ok(err)
					for j, task := range tasks {
						ref := dueq.Ref{Type: "job", ID: "1", ShardKey: task.ShardKey}
						expect.Equal(r.t, "receipt", receipts[j], dueq.Receipt{Ref: ref, Outcome: []dueq.Outcome{dueq.Created, dueq.Duplicate}[i]})
					}
				}
				r.ok(r.Cancel(r.ctx, dueq.Ref{Type: "job", ID: "1", ShardKey: "3"}))

				seen, keys := make(chan string, len(tasks)), map[string]bool{}
				adopter.work(dueq.WorkerConfig{}, func(_ context.Context, a *dueq.Attempt) error {
					seen <- a.IdempotencyKey
					return nil
				}, "job")
				for range 12 {
					keys[receive(r.t, seen)] = true
				}
				expect.Equal(r.t, "idempotency keys", len(keys), 12)
				r.awaitCount(dueq.Filter{State: dueq.Complete}, 12)
			})
		})
	}
}

func TestOneSlotServesEveryPartitionThoughOneHasABacklog(t *testing.T) {
	eachWith(t, dueq.Config{Partitions: 4}, func(r *rig) {
		// Tasks that snooze for no time are due again at once, so the backlog never ends.
		r.enqueueN(20, dueq.Task{Type: "flood"})
		w := r.worker(dueq.WorkerConfig{Concurrency: 1}, succeed, "job")
		w.Handle("flood", returning(dueq.Snooze(0)))
		r.run(w)
		r.enqueueSpread(16, dueq.Task{Type: "job", Delay: 20 * time.Millisecond})
		r.awaitCount(dueq.Filter{State: dueq.Complete}, 16)
	})
}

func TestOneBusyPartitionCanFillEverySlot(t *testing.T) {
	eachWith(t, dueq.Config{Partitions: 4}, func(r *rig) {
		r.enqueueN(12, dueq.Task{Type: "job"})
		h, started := r.parking()
		r.work(dueq.WorkerConfig{Concurrency: 9}, h, "job")
		for range 9 {
			receive(r.t, started)
		}
		expect.Equal(r.t, "running", r.count(dueq.Filter{State: dueq.Running}), 9)
	})
}

func TestCancelReachesOnlyItsOwnTaskAmongPartitions(t *testing.T) {
	eachWith(t, dueq.Config{Partitions: 4}, func(r *rig) {
		r.enqueueSpread(16, dueq.Task{Type: "job"})
		h, started := r.parking()
		r.work(dueq.WorkerConfig{}, h, "job")
		var attempts []parked
		for range 16 {
			attempts = append(attempts, receive(r.t, started))
		}
		for _, p := range attempts {
			r.ok(p.ctx.Err())
			r.ok(r.Cancel(r.ctx, p.Ref))
			r.is(p.cause(r.t), dueq.ErrCanceled)
			p.finish <- p.ctx.Err()
			r.await(p.Ref, dueq.Canceled)
		}
	})
}
