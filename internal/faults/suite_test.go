//go:build unix

package faults

import (
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/redistest"
)

var (
	seed       = flag.Uint64("seed", 1, "decides the tasks and the faults")
	taskCount  = flag.Int("tasks", 6720, "how many tasks to register, at least")
	faultCount = flag.Int("faults", 14, "how many faults to inject")
)

const (
	workers   = 3
	producers = 2
	// patience only turns a hang into a failure.
	patience = 2 * time.Minute
)

func TestPromisesHoldUnderFaults(t *testing.T) {
	if *taskCount < 1 || *faultCount < 1 {
		t.Fatal("-tasks and -faults must be at least 1")
	}
	s := newSuite(t)
	began := time.Now()
	s.startSchedule()
	batches := 1 + (*taskCount-1)/(*faultCount*producers*batchSize)
	for range *faultCount {
		s.round(batches)
	}
	s.stopSchedule()
	s.drain()
	took := time.Since(began)
	s.readFinals()
	s.checkData()
	s.findLeftovers()
	for _, p := range append(s.workers[:], s.producers[:]...) {
		p.stop(t)
	}
	for _, w := range s.workers {
		s.history.Beats = append(s.history.Beats, beat{w.Name, now()})
	}
	must(t, readJournals(s.dir, &s.history))

	t.Logf("seed %d: %s", *seed, totals(&s.history, took))
	counts := map[promise]int{}
	for _, v := range check(&s.history) {
		if counts[v.promise]++; counts[v.promise] <= 10 {
			t.Errorf("%s: %s", v.promise, v.detail)
		}
	}
	if len(counts) > 0 {
		t.Errorf("violations: %v", counts)
	}
}

// A suite is one run. Its own clients reach Redis without a proxy.
type suite struct {
	t         *testing.T
	dir       string
	random    *rand.Rand
	deck      []int
	server    *redistest.Durable
	admin     *redis.Client
	queue     *dueq.Queue
	emptyKeys []string
	workers   [workers]*process
	producers [producers]*process
	spawned   int
	history   history
}

func newSuite(t *testing.T) *suite {
	s := &suite{t: t, dir: t.TempDir(), random: rand.New(rand.NewPCG(*seed, 0)), server: redistest.NewDurable(t)}
	s.admin = redis.NewClient(&redis.Options{Addr: s.server.Addr(), ReadTimeout: patience})
	t.Cleanup(func() { s.admin.Close() })
	var err error
	s.queue, err = dueq.New(t.Context(), s.admin, dueq.Config{Partitions: 4, Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	t.Cleanup(func() { s.queue.Close() })
	s.emptyKeys = s.lastingKeys()
	for i := range s.workers {
		s.workers[i] = s.spawnWorker(redistest.NewProxy(t, s.server.Server))
	}
	for i := range s.producers {
		r := role{Name: fmt.Sprint("producer", i), Dir: s.dir, Producer: true, Index: i, Seed: *seed}
		s.producers[i] = spawn(t, r, redistest.NewProxy(t, s.server.Server))
	}
	return s
}

func (s *suite) spawnWorker(proxy *redistest.Proxy) *process {
	s.spawned++
	return spawn(s.t, role{Name: fmt.Sprint("worker", s.spawned), Dir: s.dir}, proxy)
}

// round injects one fault while each producer registers some batches.
func (s *suite) round(batches int) {
	for _, p := range s.producers {
		_, err := fmt.Fprintln(p.stdin, batches)
		must(s.t, err)
	}
	s.injectNext()
	for _, p := range s.producers {
		p.awaitReady(s.t)
	}
}

var everySecond = dueq.Schedule{Name: "every-second", Cron: "* * * * * *", CatchUp: dueq.CatchUpAll, Tasks: []dueq.Task{
	lasting(dueq.Task{Type: ticked, Payload: job{}}),
	lasting(dueq.Task{Type: echoed, Payload: job{}, Mode: dueq.Merge(time.Millisecond)}),
}}

func (s *suite) startSchedule() {
	must(s.t, s.queue.SetSchedule(s.t.Context(), everySecond))
	s.history.Ticking.From = instantOf(time.Now().Truncate(time.Second).Add(time.Second))
}

func (s *suite) stopSchedule() {
	last := time.Now().Truncate(time.Second)
	s.history.Ticking.To = instantOf(last)
	s.settle(func() int {
		_, err := s.queue.Get(s.t.Context(), everySecond.Ref(ticked, last))
		if errors.Is(err, dueq.ErrNotFound) && s.history.Ticking.From <= s.history.Ticking.To {
			return 1
		}
		return 0
	})
	must(s.t, s.queue.DeleteSchedule(s.t.Context(), everySecond.Name))
}

// settle waits until nothing is left, or that has stopped changing, for the checker to report.
func (s *suite) settle(left func() int) {
	for last, changed := 0, time.Now(); time.Since(changed) < patience; time.Sleep(100 * time.Millisecond) {
		switch n := left(); {
		case n == 0:
			return
		case n != last:
			last, changed = n, time.Now()
		}
	}
}

// drain waits for every task to end.
func (s *suite) drain() {
	s.settle(func() int {
		stats, err := s.queue.Stats(s.t.Context())
		must(s.t, err)
		return stats.Waiting + stats.Blocked + stats.Running
	})
}

func (s *suite) readFinals() {
	for status, err := range s.queue.List(s.t.Context(), dueq.Filter{}) {
		must(s.t, err)
		f := final{Ref: status.Ref, State: status.State, Cause: status.Cause}
		if err := status.DecodeResult(&f.Result); !errors.Is(err, dueq.ErrNotFound) {
			must(s.t, err)
		}
		for _, failed := range status.Failures {
			f.Failures = append(f.Failures, failure{failed.Attempt, failed.Error, span{instantOf(failed.StartedAt), instantOf(failed.EndedAt)}})
		}
		s.history.Finals = append(s.history.Finals, f)
	}
}

func (s *suite) checkData() {
	problems, err := s.queue.Check(s.t.Context())
	must(s.t, err)
	for _, p := range problems {
		s.history.Problems = append(s.history.Problems, p.String())
	}
}

// findLeftovers deletes the tasks that were kept for the checker, leaves the fleeting
// ones to their retention, and waits for the keys to be those of an empty namespace.
func (s *suite) findLeftovers() {
	s.settle(func() int {
		// Each time, since the last tick's tasks may still have been in the outbox.
		for _, taskType := range taskTypes {
			if taskType != fleeting {
				_, err := s.queue.DeleteMany(s.t.Context(), dueq.Filter{Type: taskType})
				must(s.t, err)
			}
		}
		s.history.Leftovers = slices.DeleteFunc(s.lastingKeys(), func(key string) bool { return slices.Contains(s.emptyKeys, key) })
		return len(s.history.Leftovers)
	})
}

// lastingKeys returns the keys that do not expire.
func (s *suite) lastingKeys() []string {
	keys, err := s.admin.Keys(s.t.Context(), "*").Result()
	must(s.t, err)
	return slices.DeleteFunc(keys, func(key string) bool {
		ttl, err := s.admin.PTTL(s.t.Context(), key).Result()
		must(s.t, err)
		return ttl != -1
	})
}

func totals(h *history, took time.Duration) string {
	outcomes, kinds, lost := map[dueq.Outcome]int{}, map[string]int{}, 0
	for _, r := range h.Registrations {
		outcomes[r.Outcome]++
	}
	for _, f := range h.Faults {
		kinds[f.Kind]++
	}
	for _, f := range h.Finals {
		for _, failed := range f.Failures {
			if !strings.Contains(failed.Error, plannedFailure) {
				lost++
			}
		}
	}
	tasks := len(h.Registrations) - outcomes[0]
	return fmt.Sprintf("%d tasks in %v (%.0f a second)\nregistrations: %v\n%d attempts, %d lost leases, %d ticks\n%d faults: %v",
		tasks, took.Round(time.Millisecond), float64(tasks)/took.Seconds(), outcomes,
		len(h.Starts), lost, (h.Ticking.To-h.Ticking.From)/instant(0).add(time.Second), len(h.Faults), kinds)
}
