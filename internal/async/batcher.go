package async

import (
	"context"
	"sync"
)

// A Batcher lets concurrent requests share calls, of which it makes one at a time. It is safe for
// concurrent use. Its goroutine runs only while there are requests, and mu guards the fields below it.
type Batcher[Request, Result any] struct {
	// Call returns the results of the first requests, and at least one. If it returns an error, all of them fail.
	Call func([]Request) ([]Result, error)

	mu      sync.Mutex
	busy    bool
	pending []Request
	answers []chan<- answer[Result] // one for each of pending
}

type answer[Result any] struct {
	result Result
	err    error
}

// Do returns the result of a request, or an error as soon as ctx ends.
func (b *Batcher[Request, Result]) Do(ctx context.Context, request Request) (result Result, _ error) {
	if err := ctx.Err(); err != nil {
		return result, err
	}
	answered := make(chan answer[Result], 1)
	b.mu.Lock()
	if b.pending, b.answers = append(b.pending, request), append(b.answers, answered); !b.busy {
		b.busy = true
		go b.run()
	}
	b.mu.Unlock()

	select {
	case a := <-answered:
		return a.result, a.err
	case <-ctx.Done():
		return result, ctx.Err()
	}
}

func (b *Batcher[Request, Result]) run() {
	for requests, answers := b.take(); len(requests) > 0; requests, answers = b.take() {
		for len(requests) > 0 {
			results, err := b.Call(requests)
			if err != nil {
				results = make([]Result, len(requests))
			}
			for i, result := range results {
				answers[i] <- answer[Result]{result, err}
			}
			requests, answers = requests[len(results):], answers[len(results):]
		}
	}
}

// take returns the pending requests. If there are none, the goroutine must end.
func (b *Batcher[Request, Result]) take() (requests []Request, answers []chan<- answer[Result]) {
	b.mu.Lock()
	defer b.mu.Unlock()
	requests, answers = b.pending, b.answers
	b.pending, b.answers, b.busy = nil, nil, len(requests) > 0
	return requests, answers
}
