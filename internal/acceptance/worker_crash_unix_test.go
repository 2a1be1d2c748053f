//go:build unix

package acceptance

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
)

func (c *childProcess) freeze() {
	c.rig.t.Helper()
	c.rig.ok(c.cmd.Process.Signal(syscall.SIGSTOP))
}

func (c *childProcess) thaw() {
	c.rig.t.Helper()
	c.rig.ok(c.cmd.Process.Signal(syscall.SIGCONT))
}

// staleChild keeps writing after its context has ended, and then reports success.
var staleChild = defineWorkerChild("stale", time.Hour, func(ctx context.Context, a *dueq.Attempt) error {
	fmt.Println("started")
	<-ctx.Done()
	fmt.Println("context:", context.Cause(ctx))
	ctx = context.WithoutCancel(ctx)
	fmt.Println("checkpoint refused:", errors.Is(a.Checkpoint(ctx, "stale"), dueq.ErrLeaseLost))
	fmt.Println("progress refused:", errors.Is(a.SetProgress(ctx, 9, 9), dueq.ErrLeaseLost))
	return a.SetResult("stale")
}, "job")

func TestFrozenOwnerCanWriteNothingOnceReplaced(t *testing.T) {
	each(t, func(r *rig) {
		ref := r.enqueue(dueq.Task{Type: "job", Backoff: promptBackoff})
		child := r.spawn(staleChild)
		child.expect("started")
		child.freeze()
		r.rawData().expireLeases()

		tookOver, proceed := make(chan error, 1), make(chan struct{})
		r.work(dueq.WorkerConfig{}, func(ctx context.Context, a *dueq.Attempt) error {
			if a.Number > 2 {
				var checkpoint string
				_, err := a.LastCheckpoint(&checkpoint)
				return errors.Join(err, a.SetResult(checkpoint))
			}
			tookOver <- a.Checkpoint(ctx, "fresh")
			select {
			case <-proceed:
			case <-ctx.Done():
			}
			return errors.New("once more, to read the stored checkpoint")
		}, "job")
		r.ok(receive(r.t, tookOver))

		child.thaw()
		child.expect("context: " + dueq.ErrLeaseLost.Error())
		child.expect("checkpoint refused: true")
		child.expect("progress refused: true")
		child.stop()
		status := r.get(ref)
		expect.Equal(r.t, "state after the stale outcome", status.State, dueq.Running)
		expect.Equal(r.t, "progress", status.Progress, dueq.Progress{})
		r.is(status.DecodeResult(new(string)), dueq.ErrNotFound)

		close(proceed)
		var checkpoint string
		r.ok(r.await(ref, dueq.Complete).DecodeResult(&checkpoint))
		expect.Equal(r.t, "checkpoint", checkpoint, "fresh")
	})
}
