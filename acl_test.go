package dueq_test

import (
	"testing"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/redistest"
)

func TestAUserWithoutChannelsEnqueuesRunsAndWaits(t *testing.T) {
	t.Parallel()
	r := newRig(t, redistest.Real(t), dueq.Config{})
	r.ok(r.server.Client(t).ACLSetUser(r.ctx, "app", "on", ">secret", "~*", "resetchannels", "+@all").Err())
	proxy := redistest.NewProxy(t, r.server)
	limited := r.replica("redis://app:secret@"+proxy.Addr(), dueq.Config{})
	// The task ends only once Wait listens, so that its end is published too.
	r.await(r.taskIn(dueq.Complete, dueq.Task{Type: "loads the script"}), dueq.Complete)
	watched, isWatch := make(chan struct{}, 1), callsScript("watch")
	proxy.WatchReplies(func(args, _ []string) {
		if isWatch(args) && len(watched) == 0 {
			watched <- struct{}{}
		}
	})

	handler, started := limited.parking()
	limited.work(dueq.WorkerConfig{}, handler, "job")
	ref := limited.enqueue(dueq.Task{Type: "job"})
	attempt := receive(t, started)
	go func() {
		<-watched
		attempt.finish <- nil
	}()
	limited.completedOnce(ref)
}
