package acceptance

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/move"
	"github.com/dueq/dueq/internal/redistest"
)

var (
	moveAtEach = flag.Bool("move.each", false, "cut and stall moves at each command, and not only at some")
	moveSeed   = flag.Uint64("move.seed", 1, "the seed that chooses where moves are cut and aborted")
)

// stride returns how many commands lie between two faults.
func stride(usually int) int {
	if *moveAtEach {
		return 1
	}
	return usually
}

// callsOneOf returns a matcher for the commands that run one of some scripts.
func callsOneOf(scripts ...string) func(args []string) bool {
	var matchers []func([]string) bool
	for _, script := range scripts {
		matchers = append(matchers, redistest.CallsScript(script))
	}
	return func(args []string) bool {
		return slices.ContainsFunc(matchers, func(matches func([]string) bool) bool { return matches(args) })
	}
}

// nth returns a matcher for only the nth command that another matches.
func nth(n int, matches func(args []string) bool) func(args []string) bool {
	var seen atomic.Int64
	return func(args []string) bool { return matches(args) && seen.Add(1) == int64(n) }
}

// cutOff runs act, and ends its process at a command. It reports whether act has got that far.
func (r *rig) cutOff(act func(context.Context) error, proxy *redistest.Proxy, at func(args []string) bool) bool {
	r.t.Helper()
	ctx, kill := context.WithCancel(r.ctx)
	defer kill()
	isCut := make(chan struct{})
	proxy.Watch(func(args []string) {
		if ctx.Err() == nil && at(args) {
			defer close(isCut)
			kill()
			proxy.Cut()
		}
	})
	if err := act(ctx); ctx.Err() == nil {
		r.ok(err)
		return false
	}
	receive(r.t, isCut)
	proxy.Restore()
	return true
}

func (r *rig) canOpen(side move.Side) bool {
	q, err := dueq.Open(r.ctx, side.URL, dueq.Config{Namespace: side.Namespace, MustExist: true})
	return err == nil && q.Close() == nil
}

func (r *rig) isDecided(m mover) (decided bool) {
	r.ok(m.with(r.ctx, func(opened *move.Move) error {
		decided = opened.IsDecided()
		return nil
	}))
	return decided
}

// Each run of the move gets further than the one before, and is then aborted or left for the next.
func TestAMoveThatIsCutOffGoesOnOrIsAborted(t *testing.T) {
	t.Parallel()
	for name, cut := range map[string]struct {
		matches func(args []string) bool
		stride  int
	}{
		"at any command":         {func([]string) bool { return true }, 60},
		"at a change of a stage": {callsOneOf("move_stage", "move_record"), 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, redistest.Target(t), dueq.Config{}).openStored("testdata/formats/2")
			proxy, random := r.server.Proxy(t), rand.New(rand.NewPCG(*moveSeed, 0))
			m := r.mover("target", 3).via(proxy.URL())
			marker, wasDecided := r.enqueue(dueq.Task{Type: "marker"}), false
			for n := 1; r.cutOff(m.run, proxy, nth(n, cut.matches)); n += 1 + random.IntN(stride(cut.stride)) {
				if r.isDecided(m) {
					r.refuses(m.abort(r.ctx), dueq.ErrWrongState, "no longer be aborted")
					if !wasDecided {
						// From now on, a run has only the last step to make.
						wasDecided, n = true, 0
					}
					continue
				}
				expect.Equal(t, "whether the target can be opened early", r.canOpen(m.To), false)
				if random.IntN(2) == 0 {
					r.abortInSomeWay(m, proxy, random)
					// A copy from before the abort would have the wrong one.
					r.ok(r.Delete(r.ctx, marker))
					marker = r.enqueue(dueq.Task{Type: "marker"})
					r.executeToCompletion(marker)
				}
			}
			target := r.targetOf(m)
			expect.Equal(t, "the contents", target.movedContents(), r.movedContents())
			r.check()
			target.worksWhole(target.contents())
		})
	}
}

// abortInSomeWay aborts a move with or without its target, and perhaps after an abort that was cut off.
func (r *rig) abortInSomeWay(m mover, proxy *redistest.Proxy, random *rand.Rand) {
	r.t.Helper()
	if random.IntN(2) == 0 {
		r.cutOff(m.abort, proxy, nth(1+random.IntN(12), callsOneOf("move_stage", "move_discard", "move_record")))
	}
	if random.IntN(3) == 0 {
		m.To = move.Side{}
	}
	r.ok(m.abort(r.ctx))
	if m.To.URL != "" {
		wantList(r.t, "the target's keys", r.keysLike(m.To.Namespace+":*"))
	}
}

// stalled runs act, and holds back one of its commands during meanwhile. It reports whether act has got that far, and returns its error.
func (r *rig) stalled(act func(context.Context) error, proxy *redistest.Proxy, at func(args []string) bool, meanwhile func()) (bool, error) {
	r.t.Helper()
	returned := make(chan error, 1)
	reached, release := holdCommand(r.t, proxy, at)
	go func() { returned <- act(r.ctx) }()
	select {
	case <-reached:
		meanwhile()
		release()
		return true, receive(r.t, returned)
	case err := <-returned:
		return false, err
	}
}

// smallNamespace returns a rig for a new namespace, with tasks in two partitions that wait for one another.
func (r *rig) smallNamespace(name string) *rig {
	r.t.Helper()
	small := r.replica(r.server.URL(), dueq.Config{Namespace: name, Partitions: 2})
	tasks := spreadOut("job", "")
	for i := range tasks[1:] {
		tasks[i+1].DependsOn = onAnyEnd(tasks[0])
	}
	small.enqueueAll(tasks...)
	return small
}

func TestAMoverThatWakesUpLateHarmsNothing(t *testing.T) {
	t.Parallel()
	callsWriter := callsOneOf("move_stage", "move_record", "move_tasks", "move_entries")
	writes := func(args []string) bool { return args[0] == "hsetnx" || callsWriter(args) }
	for i, other := range []struct{ aborts, moves bool }{{true, false}, {false, true}, {true, true}} {
		t.Run(fmt.Sprintf("%+v", other), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, redistest.Target(t), dueq.Config{})
			proxy := r.server.Proxy(t)
			for n, hasStalled := 1+i%stride(3), true; hasStalled; n += stride(3) {
				source := r.smallNamespace("source" + strconv.Itoa(n))
				m := source.mover("target"+strconv.Itoa(n), 2).via(proxy.URL())
				live, contents := source, ""
				hasStalled, _ = r.stalled(m.run, proxy, nth(n, writes), func() {
					isAborted := other.aborts && !r.isDecided(m)
					if isAborted {
						r.ok(m.abort(r.ctx))
					}
					if other.moves || !isAborted {
						live = r.moved(m)
					}
					// The late mover could bring these back.
					expect.Equal(t, "the deleted tasks", live.deleteMany(dueq.Filter{State: dueq.Blocked}), 4)
					contents = live.contents()
				})
				switch {
				case !hasStalled:
				case live == source && r.isDecided(m):
					// The abort came before the move had begun.
					expect.Equal(t, "the contents of the target", r.targetOf(m).contents(), contents)
				default:
					expect.Equal(t, "the contents after a stall at write "+strconv.Itoa(n), live.contents(), contents)
					live.check()
					for _, task := range spreadOut("later", "") {
						live.executeToCompletion(live.enqueue(task))
					}
					if live == source {
						wantList(t, "the target's keys", r.keysLike(m.To.Namespace+":*"))
					} else {
						r.refuses(errOf(source.Enqueue(r.ctx, dueq.Task{Type: "job"})), errs.ErrMoving, "has been moved")
					}
				}
			}
		})
	}
}

func TestOfAnAbortAndADecisionExactlyOneWins(t *testing.T) {
	each(t, func(r *rig) {
		source, proxy := r.smallNamespace("source"), r.server.Proxy(r.t)
		m := source.mover("target", 3).via(proxy.URL())
		writesStage := func(letter string) func(args []string) bool {
			changesStage := redistest.CallsScript("move_stage")
			return nth(1, func(args []string) bool { return changesStage(args) && args[len(args)-2][:1] == letter })
		}

		_, err := r.stalled(m.run, proxy, writesStage("m"), func() { r.ok(m.abort(r.ctx)) })
		r.refuses(err, dueq.ErrWrongState, "has aborted")
		wantList(r.t, "the target's keys", r.keysLike("target:*"))
		source.enqueue(dueq.Task{Type: "job"})

		// An abort that has only been overtaken by an earlier stage still wins.
		r.moveUntil(m, move.Drain)
		r.ok(errOf(r.stalled(m.abort, proxy, writesStage("o"), func() { r.moveUntil(m, move.Decide) })))
		wantList(r.t, "the target's keys", r.keysLike("target:*"))
		source.enqueue(dueq.Task{Type: "job"})

		r.moveUntil(m, move.Decide)
		_, err = r.stalled(m.abort, proxy, writesStage("o"), func() { r.ok(m.run(r.ctx)) })
		r.refuses(err, dueq.ErrWrongState, "no longer be aborted")
		r.refuses(errOf(source.Enqueue(r.ctx, dueq.Task{Type: "job"})), errs.ErrMoving, "has been moved")
		expect.Equal(r.t, "the contents", r.targetOf(m).contents(), source.contents())
	})
}

func TestAnAbortStopsAMoverThatIsStillCopying(t *testing.T) {
	each(t, func(r *rig) {
		source, proxy := r.smallNamespace("source"), r.server.Proxy(r.t)
		m, discards := source.mover("target", 3), redistest.CallsScript("move_discard")
		hasScanned, release := holdCommand(r.t, proxy, nth(1, func(args []string) bool { return discards(args) && slices.Contains(args, "counters") }))
		aborted := make(chan error, 1)
		err := m.at(move.Copy, func() {
			go func() { aborted <- m.via(proxy.URL()).abort(r.ctx) }()
			receive(r.t, hasScanned)
		}).at(move.Compare, func() { r.t.Error("the mover has stored tasks that the abort will not see") }).run(r.ctx)
		r.refuses(err, dueq.ErrWrongState, "has aborted")
		release()
		r.ok(receive(r.t, aborted))
		wantList(r.t, "the target's keys", r.keysLike("target:*"))
	})
}

func TestACopyThatDiffersIsNeverOpened(t *testing.T) {
	t.Parallel()
	r := newRig(t, redistest.Target(t), dueq.Config{})
	source := r.smallNamespace("source")
	r.ok(source.Pause(r.ctx, dueq.Scope{Type: "job"}))
	m := source.mover("target", 2)
	for _, lost := range []string{"records:*", "needs:*", "pauses", "edges:*", "index:*"} {
		err := m.at(move.Compare, func() { r.lose("target:*:" + lost) }).run(r.ctx)
		wantWords(t, fmt.Sprint(lost, ": ", err), "the target differs")
		expect.Equal(t, "whether the target can be opened", r.canOpen(m.To), false)
		r.ok(m.abort(r.ctx))
	}
	wantWords(t, fmt.Sprint(m.at(move.Compare, func() { r.lose("target:*") }).run(r.ctx)), "has lost")
	expect.Equal(t, "the contents after another run", r.moved(m).contents(), source.contents())
}

func TestATargetThatRunsOutOfMemoryCanBeDeleted(t *testing.T) {
	t.Parallel()
	r := newRig(t, redistest.Target(t), dueq.Config{}).smallNamespace("source")
	full := redistest.Real(t)
	limitMemory := func(bytes string) { r.ok(full.Client(t).ConfigSet(r.ctx, "maxmemory", bytes).Err()) }
	m := r.mover("target", 2)
	m.To.URL = full.URL()

	wantWords(t, fmt.Sprint(m.at(move.Copy, func() { limitMemory("1") }).run(r.ctx)), "no memory is left")
	r.ok(m.abort(r.ctx))
	expect.Equal(t, "the target's keys", full.Client(t).DBSize(r.ctx).Val(), 0)

	// The copy that an abort has left does not hide the lack from the next move.
	limitMemory("0")
	r.moveUntil(m, move.Decide)
	r.ok(newMover(m.From, move.Side{}, 0).abort(r.ctx))
	limitMemory("1")
	r.refuses(m.run(r.ctx), dueq.ErrWrongState, "lacks the memory")
	r.executeToCompletion(r.enqueue(dueq.Task{Type: "job"}))

	// A target that fills up is not chosen. One that fills up just after it is chosen can still be opened.
	limitMemory("0")
	r.refuses(m.at(move.Decide, func() { limitMemory("1") }).run(r.ctx), dueq.ErrWrongState, "lacks the memory")
	limitMemory("0")
	r.ok(m.at(move.Release, func() { limitMemory("1") }).run(r.ctx))
	connectRig(t, full, full.URL(), dueq.Config{Namespace: "target", MustExist: true}).check()
}

func TestADamagedTaskIsRefusedBeforeTheSourceChanges(t *testing.T) {
	each(t, func(r *rig) {
		r.damaged = true
		ref := r.enqueue(dueq.Task{Type: "job"})
		r.is(errOf(r.executeWith(ref, func(ctx context.Context, a *dueq.Attempt) error {
			return cmp.Or(a.Checkpoint(ctx, 1), errOnPurpose)
		})), errOnPurpose)
		data := r.rawData()
		for _, value := range []rawValue{data.record(ref), data.body(ref), data.attachment(ref, "k")} {
			sound := value.get()
			if value == data.record(ref) {
				value.set("junk")
			} else {
				value.remove()
			}
			before := r.keyCommands()
			r.is(r.mover("target", 2).run(r.ctx), errs.ErrDamaged)
			expect.Equal(r.t, "the keys", r.keyCommands(), before)
			value.set(sound)
		}
	})
}
