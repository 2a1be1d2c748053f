// Package replica is a process that uses dueq as a test tells it to. It reads Requests from its
// standard input and writes Responses to its standard output, both as JSON.
//
// It is also compiled in the first release's tree, so it may use only that release's public API.
package replica

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"reflect"
	"sync"

	"github.com/dueq/dueq"
)

// Request calls a method of Replica, or else of its Queue. Requests are served concurrently.
type Request struct {
	ID     int
	Method string
	// Args are the method's arguments after its context.
	Args []json.RawMessage
}

// Response answers the Request with the same ID.
type Response struct {
	ID int
	// Result is what the method returned before its error, if anything.
	Result json.RawMessage `json:",omitempty"`
	Err    *Error
}

// Error is an error from another process. It matches the same errors of dueq as the original.
type Error struct {
	Text string
	// Matches has the texts of the errors of dueq that the original matched.
	Matches map[string]bool
}

func (e *Error) Error() string { return e.Text }

// Is reports whether the original error matched target.
func (e *Error) Is(target error) bool { return e.Matches[target.Error()] }

var sentinels = []error{
	dueq.ErrDuplicate, dueq.ErrNotFound, dueq.ErrBusy, dueq.ErrBlocked, dueq.ErrWrongState, dueq.ErrLocked,
	dueq.ErrInvalid, dueq.ErrTooLarge, dueq.ErrClosed, dueq.ErrTimeout, dueq.ErrCanceled, dueq.ErrLeaseLost,
	dueq.ErrShutdown, dueq.ErrPermanent, dueq.ErrSnoozed,
}

func newError(err error) *Error {
	if err == nil {
		return nil
	}
	e := &Error{Text: err.Error(), Matches: map[string]bool{}}
	for _, sentinel := range sentinels {
		if errors.Is(err, sentinel) {
			e.Matches[sentinel.Error()] = true
		}
	}
	return e
}

// Main serves requests until the standard input ends. The process should then exit.
func Main() {
	r := newReplica()
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	var writing sync.Mutex
	for {
		var request Request
		if in.Decode(&request) != nil {
			return
		}
		go func() {
			response := r.serve(request)
			writing.Lock()
			defer writing.Unlock()
			must(out.Encode(response))
		}()
	}
}

func (r *Replica) serve(request Request) Response {
	method := reflect.ValueOf(r).MethodByName(request.Method)
	if !method.IsValid() {
		method = reflect.ValueOf(r.queue.Load()).MethodByName(request.Method)
	}
	if !method.IsValid() || method.Type().NumIn() != 1+len(request.Args) {
		must(fmt.Errorf("there is no method %s with a context and %d arguments", request.Method, len(request.Args)))
	}
	args := []reflect.Value{reflect.ValueOf(context.Background())}
	for _, text := range request.Args {
		arg := reflect.New(method.Type().In(len(args)))
		must(json.Unmarshal(text, arg.Interface()))
		args = append(args, arg.Elem())
	}

	results := method.Call(args)
	err, _ := results[len(results)-1].Interface().(error)
	response := Response{ID: request.ID, Err: newError(err)}
	if len(results) > 1 {
		response.Result, err = json.Marshal(results[0].Interface())
		must(err)
	}
	return response
}

// must ends the process after a mistake in a test, so that the mistake is not taken for an error of dueq.
func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
