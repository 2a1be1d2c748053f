//go:build unix

package faults

import (
	"strings"
	"syscall"
	"time"
)

// An injector causes one kind of fault, and returns when it is over.
type injector struct {
	kind   string
	inject func(*suite)
}

var injectors = []injector{
	{"SIGKILL", (*suite).killWorker},
	{"SIGSTOP", (*suite).suspendWorker},
	{"dropped replies", (*suite).dropReplies},
	{"cut connections", (*suite).cutConnections},
	{"silent connections", (*suite).silenceConnections},
	{"lost messages", (*suite).loseMessages},
	{"SCRIPT FLUSH", (*suite).flushScripts},
	{"restart", (*suite).restartRedis},
	{"maxmemory", (*suite).fillMemory},
}

// injectNext deals the kinds from a shuffled deck, so that a short run has them all.
func (s *suite) injectNext() {
	if len(s.deck) == 0 {
		s.deck = s.random.Perm(len(injectors))
	}
	next := injectors[s.deck[0]]
	s.deck = s.deck[1:]
	s.pause(0, roundLength/2)
	from := now()
	next.inject(s)
	s.history.Faults = append(s.history.Faults, fault{next.kind, span{from, now()}})
}

func (s *suite) pause(least, most time.Duration) {
	time.Sleep(least + time.Duration(s.random.Int64N(int64(most-least))))
}

// aroundALease lets a fault last for a time that a lease may or may not survive.
func (s *suite) aroundALease() { s.pause(lease/2, 2*lease) }

func (s *suite) anyProcess() *process {
	i := s.random.IntN(workers + producers)
	if i < workers {
		return s.workers[i]
	}
	return s.producers[i-workers]
}

func (s *suite) killWorker() {
	i := s.random.IntN(workers)
	victim := s.workers[i]
	if !victim.kill() {
		s.t.Errorf("%s had already exited", victim.Name)
	}
	s.history.Beats = append(s.history.Beats, beat{victim.Name, now()})
	s.workers[i] = s.spawnWorker(victim.proxy)
}

func (s *suite) suspendWorker() {
	victim := s.workers[s.random.IntN(workers)].cmd.Process
	must(s.t, victim.Signal(syscall.SIGSTOP))
	s.aroundALease()
	must(s.t, victim.Signal(syscall.SIGCONT))
}

// dropReplies loses every process's next few replies to scripts. One that is idle
// loses them later, and resends at once.
func (s *suite) dropReplies() {
	for _, p := range append(s.workers[:], s.producers[:]...) {
		for range 1 + s.random.IntN(3) {
			p.proxy.DropReply(func(args []string) bool { return strings.HasPrefix(args[0], "eval") })
		}
	}
	time.Sleep(roundLength)
}

func (s *suite) cutConnections() {
	proxy := s.anyProcess().proxy
	proxy.Cut()
	s.aroundALease()
	proxy.Restore()
}

func (s *suite) silenceConnections() {
	proxy := s.anyProcess().proxy
	proxy.Swallow()
	s.aroundALease()
	proxy.Restore()
}

func (s *suite) loseMessages() {
	for _, w := range s.workers {
		w.proxy.DropMessages(true)
		defer w.proxy.DropMessages(false)
	}
	s.pause(lease/4, lease)
}

func (s *suite) flushScripts() { must(s.t, s.admin.ScriptFlush(s.t.Context()).Err()) }

func (s *suite) restartRedis() { s.server.Restart(s.t) }

func (s *suite) fillMemory() {
	must(s.t, s.admin.ConfigSet(s.t.Context(), "maxmemory", "1").Err())
	s.pause(lease/4, lease)
	must(s.t, s.admin.ConfigSet(s.t.Context(), "maxmemory", "0").Err())
}
