package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"time"
)

// A library is a queue under test, opened for one Spec.
type library interface {
	enqueue(ctx context.Context, t task) error
	enqueueMany(ctx context.Context, tasks []task) error
	// work starts a worker that calls handle with each task's payload. An error from handle fails the attempt.
	work(handle func(payload []byte) error) (stop func() error, err error)
	counts(ctx context.Context) (Counts, error)
	Close() error
}

var libraries = map[string]func(context.Context, Spec) (library, error){
	"dueq":  openDueq,
	"asynq": openAsynq,
	"River": openRiver,
}

type agent struct {
	openLibrary func(context.Context, Spec) (library, error)

	library  library
	producer *producer
	tally    *tally
	stop     func() error
}

// Serve answers requests for the named library until its input ends.
func Serve(ctx context.Context, name string, in io.Reader, out io.Writer) error {
	a := agent{openLibrary: libraries[name]}
	if a.openLibrary == nil {
		return fmt.Errorf("no agent for %q", name)
	}
	requests, replies := json.NewDecoder(in), json.NewEncoder(out)
	for requests.More() {
		var request Request
		if err := requests.Decode(&request); err != nil {
			return err
		}
		reply, err := a.do(ctx, request)
		if err != nil {
			reply.Error = err.Error()
		}
		if err := replies.Encode(reply); err != nil {
			return err
		}
	}
	return nil
}

func (a *agent) do(ctx context.Context, r Request) (reply Reply, err error) {
	switch r.Step {
	case Open:
		a.producer, a.tally, a.stop = newProducer(r.Spec), newTally(r.Spec), func() error { return nil }
		a.library, err = a.openLibrary(ctx, r.Spec)
	case Enqueue:
		return a.producer.run(ctx, a.library)
	case Work:
		a.stop, err = a.library.work(a.tally.handle)
	case AwaitFirst:
		<-a.tally.first
	case AwaitAll:
		return a.awaitAll(ctx)
	case Close:
		return a.close(ctx)
	case Memory:
		return Reply{PeakBytes: peakBytes()}, nil
	case Relay, Flush:
		err = a.useOutbox(ctx, r.Step)
	default:
		err = fmt.Errorf("unknown step %q", r.Step)
	}
	return Reply{}, err
}

func (a *agent) useOutbox(ctx context.Context, step Step) error {
	l, ok := a.library.(*outboxLibrary)
	switch {
	case !ok:
		return errors.New("the library has no SQL outbox")
	case step == Flush:
		return l.outbox.Flush(ctx)
	}
	a.stop = inBackground(l.outbox.Run)
	return nil
}

// awaitAll waits until the queue has no unfinished task. It polls the counts only after the
// last handler has run, so that polling does not slow the run.
func (a *agent) awaitAll(ctx context.Context) (Reply, error) {
	<-a.tally.first
	<-a.tally.all
	for {
		counts, err := a.library.counts(ctx)
		if err != nil || counts.Unfinished == 0 {
			return Reply{Began: a.tally.began, Ended: now(), Times: a.tally.starts}, err
		}
	}
}

func (a *agent) close(ctx context.Context) (Reply, error) {
	if err := a.stop(); err != nil {
		return Reply{}, err
	}
	counts, err := a.library.counts(ctx)
	return Reply{Counts: counts, PeakBytes: peakBytes()}, errors.Join(err, a.tally.err(), a.library.Close())
}

func peakBytes() uint64 {
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return memory.Sys
}

// inBackground calls run in a goroutine. The returned function cancels run's context,
// waits for run and returns its error.
func inBackground(run func(context.Context) error) (stop func() error) {
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error, 1)
	go func() { stopped <- run(ctx) }()
	return func() error {
		cancel()
		return <-stopped
	}
}

func now() int64 { return time.Now().UnixMicro() }
