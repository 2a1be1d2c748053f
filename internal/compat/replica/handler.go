package replica

import (
	"context"
	"errors"
	"time"

	"github.com/dueq/dueq"
)

// Attempt is what a handler has been given. The handler waits for End, even if its context ends.
type Attempt struct {
	*dueq.Attempt
	Content
	Checkpoint *Payload
	// Handle names the attempt in later requests.
	Handle int
}

// Outcome is what a handler returns. The zero value is a success.
type Outcome struct {
	Result *Payload
	// Error is the text of an error, which Permanent or RetryAfter may wrap.
	Error      string
	Permanent  bool
	RetryAfter time.Duration
	Snooze     time.Duration
}

func (o Outcome) err() error {
	switch err := errors.New(o.Error); {
	case o.Snooze > 0:
		return dueq.Snooze(o.Snooze)
	case o.Error == "":
		return nil
	case o.Permanent:
		return dueq.Permanent(err)
	case o.RetryAfter > 0:
		return dueq.RetryAfter(o.RetryAfter, err)
	default:
		return err
	}
}

// A handler is one call of handle.
type handler struct {
	ctx     context.Context
	attempt *dueq.Attempt
	outcome chan Outcome
}

func (r *Replica) handle(ctx context.Context, a *dueq.Attempt) error {
	content, err := contentOf(a)
	must(err)
	started := &Attempt{Attempt: a, Content: content}
	_, err = a.LastCheckpoint(&started.Checkpoint)
	must(err)

	h := &handler{ctx, a, make(chan Outcome, 1)}
	r.mu.Lock()
	started.Handle = len(r.handlers)
	r.handlers = append(r.handlers, h)
	r.mu.Unlock()
	r.started <- started

	outcome := <-h.outcome
	if outcome.Result != nil {
		must(a.SetResult(*outcome.Result))
	}
	return outcome.err()
}

func (r *Replica) handler(handle int) *handler {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.handlers[handle]
}

// NextAttempt waits for a handler to be called.
func (r *Replica) NextAttempt(context.Context) (*Attempt, error) { return <-r.started, nil }

// Checkpoint is Attempt.Checkpoint. It reaches Redis even if the handler's context has ended.
func (r *Replica) Checkpoint(ctx context.Context, handle int, v Payload) error {
	return r.handler(handle).attempt.Checkpoint(ctx, v)
}

// SetProgress is Attempt.SetProgress.
func (r *Replica) SetProgress(ctx context.Context, handle int, p dueq.Progress) error {
	return r.handler(handle).attempt.SetProgress(ctx, p.Done, p.Total)
}

// Cause waits for a handler's context to end, and returns its cause.
func (r *Replica) Cause(_ context.Context, handle int) error {
	ctx := r.handler(handle).ctx
	<-ctx.Done()
	return context.Cause(ctx)
}

// End lets a handler return. It does not wait for the outcome to be stored.
func (r *Replica) End(_ context.Context, handle int, outcome Outcome) error {
	r.handler(handle).outcome <- outcome
	return nil
}
