package acceptance

import (
	"context"
	"log/slog"
	"regexp"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/bridge"
	"github.com/dueq/dueq/internal/move"
	"github.com/dueq/dueq/internal/queuetest"
)

// A mover does what `dueq move` does, with a new process each time.
type mover struct {
	From move.Side
	move.Config
}

func newMover(from, to move.Side, partitions int) mover {
	return mover{from, move.Config{To: to, Partitions: partitions, Log: slog.New(slog.DiscardHandler), Progress: func(move.Step, int, int) {}}}
}

// mover returns one that moves the rig's namespace to another name on its server.
func (r *rig) mover(namespace string, partitions int) mover {
	url := r.server.URL()
	return newMover(move.Side{URL: url, Namespace: r.Namespace()}, move.Side{URL: url, Namespace: namespace}, partitions)
}

// via returns a mover that reaches both sides at a URL. It does not resend a command that a test holds back.
func (m mover) via(url string) mover {
	url += "?read_timeout=" + waitTimeout.String()
	m.From.URL, m.To.URL = url, url
	return m
}

// at returns a mover that also calls fn as it begins a step.
func (m mover) at(step move.Step, fn func()) mover {
	earlier, isCalled := m.Progress, false
	m.Progress = func(current move.Step, done, total int) {
		if earlier(current, done, total); current == step && !isCalled {
			isCalled = true
			fn()
		}
	}
	return m
}

// with opens the source and the move, for as long as fn runs.
func (m mover) with(ctx context.Context, fn func(*move.Move) error) error {
	source, err := queuetest.Open(ctx, m.From.URL, dueq.Config{Namespace: m.From.Namespace, MustExist: true, Logger: m.Log})
	if err != nil {
		return err
	}
	defer source.Close()
	m.Source = bridge.Open(source).Store
	opened, err := move.Open(ctx, m.Config)
	if err != nil {
		return err
	}
	defer opened.Close()
	return fn(opened)
}

func (m mover) run(ctx context.Context) error {
	return m.with(ctx, func(opened *move.Move) error {
		if _, err := opened.Survey(ctx); err != nil {
			return err
		}
		return opened.Run(ctx)
	})
}

func (m mover) abort(ctx context.Context) error {
	return m.with(ctx, func(opened *move.Move) error {
		if _, err := opened.Abort(ctx); err != nil {
			return err
		}
		return errOf(opened.DiscardCopy(ctx))
	})
}

// moveUntil interrupts a move as it begins a step.
func (r *rig) moveUntil(m mover, step move.Step) {
	r.t.Helper()
	ctx, interrupt := context.WithCancel(r.ctx)
	defer interrupt()
	r.is(m.at(step, interrupt).run(ctx), context.Canceled)
}

// moved makes a move, and returns a rig for its target.
func (r *rig) moved(m mover) *rig {
	r.t.Helper()
	r.ok(m.run(r.ctx))
	return r.targetOf(m)
}

func (r *rig) targetOf(m mover) *rig {
	r.t.Helper()
	target := r.replica(m.To.URL, dueq.Config{Namespace: m.To.Namespace, MustExist: true, Partitions: m.Partitions})
	target.check()
	return target
}

// ofWaiters matches whether a quota is Full, and the causes that depend on that.
var ofWaiters = regexp.MustCompile(`(?m)^(quota .*) (true|false)$|(is waiting) (quota|due|retrying)`)

// movedContents is contents without what a closed source still says of its waiters, which do not move.
func (r *rig) movedContents() string { return ofWaiters.ReplaceAllString(r.contents(), "$1$3") }
