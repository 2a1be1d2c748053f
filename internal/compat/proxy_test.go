package compat

import (
	"regexp"
	"slices"
	"sync"
	"testing"

	"github.com/dueq/dueq/internal/redistest"
)

// This file stops a process at a chosen command, by means of a proxy.

// A match selects commands by their arguments.
type match func(args []string) bool

// hasArgument matches the commands that have at least one of the given arguments.
func hasArgument(some ...string) match {
	return func(args []string) bool {
		return slices.ContainsFunc(some, func(arg string) bool { return slices.Contains(args, arg) })
	}
}

// hold holds matching commands at the proxy until resume is called. arrived is closed when the first
// command arrives.
func hold(t *testing.T, proxy *redistest.Proxy, matches match) (arrived <-chan struct{}, resume func()) {
	first, resumed := make(chan struct{}), make(chan struct{})
	arrive := sync.OnceFunc(func() { close(first) })
	resume = sync.OnceFunc(func() { close(resumed) })
	t.Cleanup(resume)
	proxy.Watch(func(args []string) {
		if matches(args) {
			arrive()
			<-resumed
		}
	})
	return first, resume
}

// answered returns a channel that is closed once Redis has run a matching command.
func answered(proxy *redistest.Proxy, matches func(args, reply []string) bool) <-chan struct{} {
	done := make(chan struct{})
	finish := sync.OnceFunc(func() { close(done) })
	proxy.WatchReplies(func(args, reply []string) {
		if matches(args, reply) {
			finish()
		}
	})
	return done
}

// messagesLeft matches the answer of a script that has left messages for its caller to relay.
var messagesLeft = regexp.MustCompile(`^,[^;]+;`)

// crashBeforeRelaying calls a method on a new replica, and kills the replica after the script that stores
// messages for another partition. The messages stay in the mailbox until another process relays them.
func (n *namespace) crashBeforeRelaying(v version, method string, args ...any) {
	n.t.Helper()
	proxy := n.server.Proxy(n.t)
	p := n.joinAt(proxy.URL(), v)
	stored := answered(proxy, func(_, reply []string) bool {
		left := len(reply) > 0 && messagesLeft.MatchString(reply[0])
		if left {
			proxy.Cut()
		}
		return left
	})
	p.send(method, args...)
	receive(n.t, "the messages of "+method, stored)
	p.kill()
}
