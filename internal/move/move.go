// Package move moves a namespace to another Redis, or to another number of partitions. docs/architecture.md has the protocol.
//
// [Open] reads both sides, [Move.Survey] refuses what cannot work, and [Move.Run] does the rest. Neither of the first two writes.
package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"time"

	"github.com/dueq/dueq/internal/async"
	"github.com/dueq/dueq/internal/compensate"
	"github.com/dueq/dueq/internal/connect"
	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/outcome"
	"github.com/dueq/dueq/internal/store"
)

const claimPollInterval = 100 * time.Millisecond

// ErrTarget begins an error in opening the target.
var ErrTarget = errors.New("the target")

// Side is where a namespace is.
type Side struct {
	URL, Namespace string
	// Certificates are for connect.DialWith.
	Certificates *connect.Certificates
}

func (s Side) String() string { return fmt.Sprintf("%q on %s", s.Namespace, connect.Describe(s.URL)) }

// Step is a part of a move that takes time.
type Step string

// The steps, in their order.
const (
	Survey  Step = "survey"
	Drain   Step = "drain"
	Settle  Step = "settle"
	Copy    Step = "copy"
	Compare Step = "compare"
	Check   Step = "check"
	Decide  Step = "decide"
	Release Step = "release"
)

// Config describes a move.
type Config struct {
	// Source is the caller's to close.
	Source *store.Store
	To     Side
	// Partitions is how many the target gets, or 0 for the default.
	Partitions int
	Log        *slog.Logger
	// Progress is called as each step begins, and then with how many of its tasks are done.
	Progress func(step Step, done, total int)
}

// Move is a move that has yet to begin, or that an earlier process has begun. One goroutine owns it, and must close it.
type Move struct {
	cfg    Config
	source *store.Store
	// target is nil if the Config has none.
	target *store.Target
	// recorded is what the source's partition 0 was last known to have.
	recorded store.Move
	// tasks is how many the source has. It is counted before the copy, when the source is closed and at rest.
	tasks   int
	toClose []io.Closer
}

// Open reads the source, and the target if the Config has one.
func Open(ctx context.Context, cfg Config) (*Move, error) {
	m := &Move{cfg: cfg, source: cfg.Source}
	var err error
	// A copy is begun only after the source records its move. So in this order, one that the source does not name is of an aborted move.
	if cfg.To.URL != "" {
		err = m.findTarget(ctx)
	}
	if err == nil {
		_, err = m.readStages(ctx)
		err = cmp.Or(err, m.source.RequireUpgrade(ctx), m.source.AwaitReplica(ctx))
	}
	if err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

// readStages returns what each partition of the source records, and notes that of partition 0.
func (m *Move) readStages(ctx context.Context) ([]store.Move, error) {
	moves, err := m.source.Moves(ctx)
	if err == nil {
		m.recorded = moves[0]
	}
	return moves, err
}

func (m *Move) findTarget(ctx context.Context) error {
	rdb, err := connect.DialWith(m.cfg.To.URL, m.cfg.To.Certificates)
	if err != nil {
		return errs.Invalid("target", "%w", err)
	}
	m.toClose = append(m.toClose, rdb)
	// The steps drain the mailboxes themselves.
	cfg := store.Config{Namespace: m.cfg.To.Namespace, Partitions: m.cfg.Partitions, MustExist: true, Log: m.cfg.Log, RelayFailed: func(int, int, error) {}}
	switch m.target, err = store.FindTarget(ctx, rdb, cfg); {
	case errors.Is(err, store.ErrConflict):
		return errs.Invalid("target", "%w", err)
	case err != nil:
		return fmt.Errorf("%w: %w", ErrTarget, connect.Advise(err))
	}
	m.toClose = append(m.toClose, m.target)
	return m.target.AwaitReplica(ctx)
}

// Close releases the connections to both sides.
func (m *Move) Close() {
	for _, closer := range slices.Backward(m.toClose) {
		_ = closer.Close()
	}
}

// HasBegun reports whether the source was last known to start no tasks.
func (m *Move) HasBegun() bool { return !m.recorded.IsOpen() }

// IsDecided reports whether the target has taken the source's place, so that the move can only be finished.
func (m *Move) IsDecided() bool { return m.recorded.Stage == store.MoveDecided }

// Run makes the move, or the rest of it. Survey must have accepted it.
func (m *Move) Run(ctx context.Context) error {
	steps := []func(context.Context) error{m.begin, m.drain, m.settle, m.copy, m.compare, m.check, m.decide, m.release}
	if m.IsDecided() {
		steps = steps[len(steps)-1:]
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return m.afterFailure(ctx, err)
		}
	}
	return nil
}

// afterFailure returns the error of a step, unless the reason for that is that another process has aborted the move.
func (m *Move) afterFailure(ctx context.Context, failure error) error {
	hadCopy := m.ownsTarget()
	if !hadCopy && !errors.Is(failure, store.ErrMoveChanged) {
		// The write that begins the move may still be on its way, so reading the source would prove nothing.
		return failure
	}
	if _, err := m.readStages(ctx); err != nil || !hadCopy || m.ownsTarget() {
		return failure
	}
	// This process may have written to the target since the abort. If this fails, the next move deletes the copy.
	_ = m.target.Discard(ctx)
	return refuse("another process has aborted the move")
}

// record also repeats the recorded stage, for the partitions that an interrupted run has not got to.
func (m *Move) record(ctx context.Context, next store.Move) error {
	before := m.recorded
	// Even after an error, partition 0 may have it.
	m.recorded = next
	return m.source.SetMove(ctx, before, next)
}

func (m *Move) begin(ctx context.Context) error {
	// The survey may be old, if a person has been asked since.
	prepare := m.checkTarget
	if m.hasAbortedCopy() {
		prepare = m.replaceAbortedCopy
	}
	if err := prepare(ctx); err != nil {
		return err
	}
	next := m.recorded
	if !m.HasBegun() {
		next = store.Move{Stage: store.MoveDraining, ID: store.RandomID(10), To: m.cfg.To.String()}
	}
	if err := m.record(ctx, next); err != nil {
		return err
	}
	return m.target.Begin(ctx, m.source, next.ID)
}

// replaceAbortedCopy surveys again, since only an empty target shows how much memory it has.
func (m *Move) replaceAbortedCopy(ctx context.Context) error {
	if err := m.target.Discard(ctx); err != nil {
		return err
	}
	if err := m.findTarget(ctx); err != nil {
		return err
	}
	if m.target.Exists {
		return store.ErrMoveChanged
	}
	_, err := m.Survey(ctx)
	return err
}

// isOfSource reports whether the target is a copy of the source that has not been opened.
func (m *Move) isOfSource() bool { return m.target != nil && m.target.SourceID == m.source.ID() }

// ownsTarget reports whether the target is the copy of the move that is under way.
func (m *Move) ownsTarget() bool {
	return m.isOfSource() && m.HasBegun() && m.target.MoveID == m.recorded.ID
}

// hasAbortedCopy reports whether the target is what an aborted move of this source has left.
func (m *Move) hasAbortedCopy() bool { return m.isOfSource() && !m.ownsTarget() }

// drain waits until no task runs. Registrations go on meanwhile, since those tasks may need to make some.
func (m *Move) drain(ctx context.Context) error {
	recorder := outcome.NewRecorder(m.source, m.cfg.Log, nil)
	defer recorder.Flush()
	compensator := compensate.New(m.source, m.cfg.Log, recorder, nil)
	for atFirst := 0; m.recorded.Stage == store.MoveDraining; {
		running, err := countTasks(ctx, m.source, store.Running)
		if err != nil {
			return err
		}
		atFirst = max(atFirst, running)
		m.cfg.Progress(Drain, atFirst-running, atFirst)
		if hasClaims, err := m.source.HasClaims(ctx); !hasClaims || err != nil {
			return err
		}
		// A claim's owner may be dead, and there may be no worker to recover its tasks.
		if err := cmp.Or(m.confirmStage(ctx), compensator.RecoverAll(ctx), async.Sleep(ctx, claimPollInterval)); err != nil {
			return err
		}
	}
	return nil
}

// confirmStage returns an error unless every partition of the source is still at the recorded stage.
func (m *Move) confirmStage(ctx context.Context) error {
	moves, err := m.source.Moves(ctx)
	if slices.ContainsFunc(moves, func(other store.Move) bool { return other != m.recorded }) {
		return store.ErrMoveChanged
	}
	return err
}

// settle closes the source, and lets it come to rest.
func (m *Move) settle(ctx context.Context) error {
	m.cfg.Progress(Settle, 0, 0)
	closed := m.recorded
	closed.Stage = store.MoveClosed
	if err := m.record(ctx, closed); err != nil {
		return err
	}
	return m.source.Settle(ctx)
}

func (m *Move) decide(ctx context.Context) error {
	m.cfg.Progress(Decide, 0, 0)
	nothingMore := make([]int64, m.target.Partitions())
	if err := cmp.Or(m.checkMemory(ctx, nothingMore), m.target.Secure(ctx), m.confirmStage(ctx)); err != nil {
		return err
	}
	decided := m.recorded
	decided.Stage, decided.TargetID = store.MoveDecided, m.target.ID()
	return m.record(ctx, decided)
}

func (m *Move) release(ctx context.Context) error {
	m.cfg.Progress(Release, 0, 0)
	if err := m.record(ctx, m.recorded); err != nil {
		return err
	}
	return m.target.Release(ctx)
}

// DiscardCopy deletes the target if it is what an aborted move has left, and reports whether it is.
func (m *Move) DiscardCopy(ctx context.Context) (bool, error) {
	if !m.hasAbortedCopy() {
		return false, nil
	}
	return true, m.target.Discard(ctx)
}

// Abort reopens the source, unless the move is decided, and reports whether one had begun. It needs no target.
// It keeps up with a process that is still advancing the move, and leaves any later move alone.
func (m *Move) Abort(ctx context.Context) (hadBegun bool, _ error) {
	for id := m.recorded.ID; ; {
		switch moves, err := m.readStages(ctx); {
		case err != nil:
			return false, err
		case m.IsDecided():
			return false, refuse("%s has taken the source's place, so the move can no longer be aborted", m.recorded.To)
		case !slices.ContainsFunc(moves, func(recorded store.Move) bool { return !recorded.IsOpen() }):
			return false, nil
		case m.recorded.ID != id:
			return false, store.ErrMoveChanged
		}
		if err := m.record(ctx, store.Move{Stage: store.MoveOver, ID: id}); !errors.Is(err, store.ErrMoveChanged) {
			return true, err
		}
	}
}

// countTasks returns how many tasks a namespace has in some states.
func countTasks(ctx context.Context, s *store.Store, states ...store.State) (count int, _ error) {
	stats, err := s.CountTypes(ctx, "")
	for _, t := range stats.Types {
		for _, state := range states {
			count += t.Counts[state]
		}
	}
	return count, err
}
