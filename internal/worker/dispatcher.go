package worker

import "sync/atomic"

// A dispatcher starts the handlers of one claim, in order.
//
// A goroutine whose handler has returned takes the next execution, and a spare goroutine is always
// on its way in case a handler blocks. So no handler waits for another, and fast handlers do not
// each pay for a new stack. The goroutines share the dispatcher through its atomic fields.
type dispatcher struct {
	executions []*Execution
	handlers   *Handlers
	taken      atomic.Int32
	// hasSpare is set while a goroutine has been started and has not yet taken an execution.
	hasSpare   atomic.Bool
	allStarted chan struct{}
}

// dispatch starts executions, of which there must be at least one.
// The channel is closed once a goroutine has taken the last.
func dispatch(executions []*Execution, handlers *Handlers) (allStarted <-chan struct{}) {
	d := &dispatcher{executions: executions, handlers: handlers, allStarted: make(chan struct{})}
	go d.work()
	return d.allStarted
}

func (d *dispatcher) work() {
	d.hasSpare.Store(false)
	for {
		n := int(d.taken.Add(1))
		if n > len(d.executions) {
			return
		}
		if n == len(d.executions) {
			close(d.allStarted)
		} else if !d.hasSpare.Swap(true) {
			go d.work()
		}
		e := d.executions[n-1]
		// One long task must not keep the others' payloads in memory.
		d.executions[n-1] = nil
		e.run(d.handlers.of(&e.Task))
	}
}
