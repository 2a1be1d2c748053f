package acceptance

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
)

// This file tests calls that reach Redis late: slow claims, and Updates that are overtaken.

func TestExecuteStartsNoHandlerOnAClaimAnsweredAfterHalfTheLease(t *testing.T) {
	each(t, func(r *rig) {
		const lease = time.Second
		ref := r.enqueue(dueq.Task{Type: "job"})
		remote, proxy := r.behindProxy(dueq.Config{})
		reached, release := holdScript(r.t, proxy, "claim")
		w := remote.worker(dueq.WorkerConfig{Lease: lease}, func(context.Context, *dueq.Attempt) error {
			r.t.Error("the handler has started")
			return nil
		}, "job")
		returned := make(chan error, 1)
		go func() { returned <- errOf(w.Execute(r.ctx, ref)) }()
		receive(r.t, reached)
		time.AfterFunc(lease/2, release)

		r.is(receive(r.t, returned), dueq.ErrLeaseLost)
		expect.Equal(r.t, "attempts", r.wantState(ref, dueq.Waiting, dueq.CauseDue).Attempts, 0)
	})
}

func TestAStoppingWorkerWaitsForItsClaimAndHandsItBack(t *testing.T) {
	each(t, func(r *rig) {
		ref := r.enqueue(dueq.Task{Type: "job", MaxAttempts: 1})
		remote, proxy := r.behindProxy(dueq.Config{})
		reached, release := holdScript(r.t, proxy, "exchange")
		stop := remote.work(dueq.WorkerConfig{}, succeed, "job")
		receive(r.t, reached)
		// The delay is longer than a stopping worker waits for Redis when it has no claim in flight.
		time.AfterFunc(1500*time.Millisecond, release)

		r.ok(stop())
		expect.Equal(r.t, "attempts", r.wantState(ref, dueq.Waiting, dueq.CauseDue).Attempts, 0)
	})
}

func TestAnUpdateThatIsOvertakenDoesNotOverwriteTheLaterOne(t *testing.T) {
	each(t, func(r *rig) {
		remote, proxy := r.behindProxy(dueq.Config{})
		ref := remote.enqueueNew(update("first"))
		isSlow := func(args []string) bool {
			return slices.ContainsFunc(args, func(arg string) bool { return strings.HasSuffix(arg, "overtaken") })
		}
		ctx, giveUp := context.WithCancel(r.ctx)
		defer giveUp()
		released, answered := make(chan struct{}), make(chan struct{}, 1)
		release := sync.OnceFunc(func() { close(released) })
		defer release()
		proxy.Watch(func(args []string) {
			if isSlow(args) {
				giveUp()
				<-released
			}
		})
		proxy.WatchReplies(func(args, _ []string) {
			if isSlow(args) {
				answered <- struct{}{}
			}
		})

		r.is(errOf(remote.Enqueue(ctx, update("overtaken"))), context.Canceled)
		remote.enqueueJoining(ref, dueq.Updated, update("latest"))
		release()
		receive(r.t, answered)
		wantList(r.t, "payload", payloadsOf[string](r, r.get(ref)), "latest")
	})
}

func TestAKeyThatKeepsChangingKeepsItsPlaceInABacklog(t *testing.T) {
	each(t, func(r *rig) {
		hot := r.enqueueNew(update(0))
		for i := range 3 {
			r.enqueue(dueq.Task{Type: "job"})
			r.nextMillisecond()
			r.enqueueJoining(hot, dueq.Updated, update(i+1))
		}
		wantList(r.t, "first to start", r.startOrder(1, "job"), hot.ID)
	})
}
