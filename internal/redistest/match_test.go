package redistest_test

import (
	"sync"
	"testing"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/redistest"
)

// If the store changes its probe, this test fails instead of others becoming flaky.
func TestTheMatchersTellTheOutageProbeFromACall(t *testing.T) {
	t.Parallel()
	proxy := redistest.NewProxy(t, redistest.Mini(t))
	q, err := dueq.Open(t.Context(), proxy.URL(), dueq.Config{})
	must(t, err)
	defer q.Close()

	// The registration is held until the store sends another script, which can only be its probe.
	probed := make(chan struct{})
	release := sync.OnceFunc(func() { close(probed) })
	defer release()
	isRegister := redistest.CallsScript("register")
	proxy.Watch(func(args []string) {
		switch {
		case isRegister(args):
			if !redistest.CallsAnyScript(args) || redistest.IsProbe(args) {
				t.Error("a registration was taken for the probe")
			}
			<-probed
		case redistest.IsEval(args):
			if redistest.CallsAnyScript(args) || !redistest.IsProbe(args) {
				t.Errorf("%.40q was not recognized as the probe", args)
			}
			release()
		}
	})
	_, err = q.Enqueue(t.Context(), dueq.Task{Type: "job"})
	must(t, err)
}
