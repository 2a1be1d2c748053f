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
	// work starts a worker that calls handle with each task's payload.
	work(handle func(payload []byte)) (stop func() error, err error)
	counts(ctx context.Context) (Counts, error)
	Close() error
}

var libraries = map[string]func(context.Context, Spec) (library, error){
	"dueq":  openDueq,
	"asynq": openAsynq,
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
	default:
		err = fmt.Errorf("unknown step %q", r.Step)
	}
	return Reply{}, err
}

// awaitAll asks for the counts only once the last handler has run, so that
// asking costs the run nothing.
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
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return Reply{Counts: counts, PeakBytes: memory.Sys}, errors.Join(err, a.tally.err(), a.library.Close())
}

func now() int64 { return time.Now().UnixMicro() }
