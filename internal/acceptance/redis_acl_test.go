package acceptance

import (
	"strings"
	"testing"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/redistest"
)

func TestAUserWithoutChannelsEnqueuesRunsAndWaits(t *testing.T) {
	t.Parallel()
	r := newRig(t, redistest.Target(t), dueq.Config{})
	for _, node := range r.server.Nodes() {
		rdb := node.Client(t)
		r.ok(rdb.ACLSetUser(r.ctx, "app", "on", ">secret", "~*", "resetchannels", "+@all").Err())
		t.Cleanup(func() { r.ok(rdb.ACLDelUser(r.ctx, "app").Err()) })
	}
	proxy := r.server.Proxy(t)
	limited := r.replica(strings.Replace(proxy.URL(), "://", "://app:secret@", 1), dueq.Config{})
	// The task ends only after Wait has begun to watch it, so that the script also publishes its end.
	r.loadScript("watch")
	watched, isWatch := make(chan struct{}, 1), redistest.CallsScript("watch")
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
