package compat

import (
	"log/slog"
	"testing"

	"github.com/dueq/dueq/internal/bridge"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/move"
	"github.com/dueq/dueq/internal/redistest"
)

func TestReleaseCannotOpenTheTargetOfAMove(t *testing.T) {
	t.Parallel()
	n, target := newNamespace(t), redistest.Target(t)
	n.old.do("Enqueue", job("1"))
	n.upgrade()
	var refusals int
	m, err := move.Open(t.Context(), move.Config{
		Source: bridge.Open(n.open(n.server.URL())).Store, To: move.Side{URL: target.URL(), Namespace: namespaceName},
		Partitions: partitions, Log: slog.New(slog.DiscardHandler),
		Progress: func(step move.Step, _, _ int) {
			if step == move.Settle || step == move.Release {
				launch(t, release).send("Open", target.URL(), 0).failsSaying("format record")
				refusals++
			}
		},
	})
	must(t, err)
	defer m.Close()
	_, err = m.Survey(t.Context())
	must(t, err)
	must(t, m.Run(t.Context()))
	expect.Equal(t, "the refusals during the move", refusals, 2)

	launch(t, release).send("Open", target.URL(), 0).failsSaying("its format is 2")
	n.joinAt(target.URL(), current).expectSound()
}
