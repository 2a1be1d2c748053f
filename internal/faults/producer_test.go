//go:build unix

package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/policy"
)

const (
	batchSize = 20
	// roundLength is the least time over which a producer spreads a round's batches.
	roundLength = 600 * time.Millisecond
)

type producer struct {
	role
	journal journal
	queue   *dueq.Queue
	random  *rand.Rand
	serial  int
	batches int
}

// produce reads numbers from standard input, and for each registers that many batches.
func produce(r role, j journal) error {
	q, err := dueq.Open(context.Background(), r.URL, childConfig())
	if err != nil {
		return err
	}
	defer q.Close()
	p := &producer{role: r, journal: j, queue: q, random: rand.New(rand.NewPCG(r.Seed, uint64(r.Index+1))), serial: r.Index}
	for {
		sayReady()
		var batches int
		if _, err := fmt.Scanln(&batches); err != nil {
			return nil
		}
		pace := time.NewTicker(roundLength / time.Duration(batches))
		for range batches {
			if err := p.register(p.batch()); err != nil {
				return err
			}
			<-pace.C
		}
		pace.Stop()
	}
}

// task returns a task with an ID of its own, and a job that is mostly quick and sound.
func (p *producer) task(taskType, key string) dueq.Task {
	p.serial += producers
	j := &job{Key: key, Serial: p.serial, Work: p.upTo(4 * time.Millisecond)}
	if p.random.IntN(15) == 0 {
		j.Failures = 1 + p.random.IntN(2)
	}
	if taskType == plain && p.random.IntN(25) == 0 {
		j.Work = p.upTo(3 * lease / 2)
	}
	return lasting(dueq.Task{Type: taskType, ID: fmt.Sprint(p.serial), Payload: j})
}

// lasting makes a task outlast any number of faults, and its record the run.
func lasting(t dueq.Task) dueq.Task {
	t.MaxAttempts, t.Backoff, t.Retention = 1000, policy.Fixed(20*time.Millisecond), dueq.Forever
	return t
}

func jobOf(t dueq.Task) *job { return t.Payload.(*job) }

func refOf(t dueq.Task) dueq.Ref { return dueq.Ref{Type: t.Type, ID: t.ID} }

func (p *producer) upTo(d time.Duration) time.Duration {
	return time.Duration(p.random.Int64N(int64(d)))
}

func (p *producer) sharedKey() string { return fmt.Sprint(p.random.IntN(4)) }

func (p *producer) ownKey() string { return p.Name + "/" + p.sharedKey() }

func (p *producer) delayed(t dueq.Task, most time.Duration) dueq.Task {
	t.Delay = p.upTo(most)
	jobOf(t).NotBefore = now().add(t.Delay)
	return t
}

func (p *producer) needing(needs ...dueq.Ref) dueq.Task {
	t := p.task(dependent, "")
	t.DependsOn, jobOf(t).Needs = dueq.Needs(needs...), needs
	return t
}

// batch returns some tasks of every kind, in random order.
func (p *producer) batch() []dueq.Task {
	p.batches++
	// Every producer registers this Ref.
	contested := p.task(plain, "")
	contested.ID = fmt.Sprint("contested-", p.batches)
	target := p.task(plain, "")
	first := p.needing(refOf(target), refOf(contested))
	inQueue := p.task(queued, p.ownKey())
	inQueue.Policy = policy.Queue().Per(jobOf(inQueue).Key)
	update := p.delayed(p.task(updated, p.ownKey()), 30*time.Millisecond)
	update.ID, update.Mode = "", dueq.Update(jobOf(update).Key)
	brief := p.task(fleeting, "")
	brief.ID, brief.Retention = "", time.Millisecond+p.upTo(time.Second)

	tasks := []dueq.Task{contested, target, first, p.needing(refOf(first)), inQueue, update, brief}
	limitKey := p.sharedKey()
	for range laneLimit + 1 {
		inLimit, merge := p.task(limited, limitKey), p.task(merged, p.sharedKey())
		inLimit.Policy = policy.Limit(laneLimit).Per(limitKey)
		merge.ID, merge.Mode = "", dueq.MergeBy(jobOf(merge).Key, 30*time.Millisecond)
		tasks = append(tasks, inLimit, merge, p.delayed(p.task(plain, ""), lease))
	}
	for len(tasks) < batchSize {
		t := p.task(plain, "")
		t.Priority = p.random.IntN(5) - 2
		tasks = append(tasks, t)
	}
	p.random.Shuffle(len(tasks), func(a, b int) { tasks[a], tasks[b] = tasks[b], tasks[a] })
	return tasks
}

// register tries until every task is confirmed, and records each try.
func (p *producer) register(tasks []dueq.Task) error {
	for {
		ctx, cancel := context.WithTimeout(context.Background(), lease)
		receipts, err := p.queue.EnqueueMany(ctx, tasks)
		cancel()
		if errors.Is(err, dueq.ErrInvalid) {
			return err
		}
		var h history
		var unconfirmed []dueq.Task
		for i, receipt := range receipts {
			j := jobOf(tasks[i])
			h.Registrations = append(h.Registrations, registration{receipt, j.Key, j.Serial})
			if receipt.Outcome == 0 {
				unconfirmed = append(unconfirmed, tasks[i])
			}
		}
		p.journal.write(h)
		if tasks = unconfirmed; len(tasks) == 0 {
			return nil
		}
		if err == nil {
			return fmt.Errorf("EnqueueMany returned nil, with %d tasks unconfirmed", len(tasks))
		}
		time.Sleep(50 * time.Millisecond)
	}
}
