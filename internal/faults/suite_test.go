//go:build unix

package faults

import (
	"cmp"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/redistest"
	"github.com/dueq/dueq/internal/store"
)

var (
	seed         = flag.Uint64("seed", 1, "decides the tasks and the faults")
	only         = flag.String("topology", "", "single, sentinel or cluster (default all three, or single with -short)")
	waitReplicas = flag.Int("wait-replicas", 1, "Config.WaitReplicas under Sentinel and on a Cluster: 0 or 1")
	long         = flag.Bool("long", false, "put 2,000,000 tasks through 1,000 faults")
	taskCount    = flag.Int("tasks", 0, "how many tasks to make at least, shared among the topologies")
	faultCount   = flag.Int("faults", 0, "how many faults to inject at least, shared among the topologies")
)

const (
	namespace = "dueq" // the default
	workers   = 3
	producers = 2
	// faultInterval is how long the producers take to register one fault's share of the tasks, when
	// nothing holds them up.
	faultInterval = 300 * time.Millisecond
	// waitTimeout bounds every wait. It is long, since it only turns a hang into a failure.
	waitTimeout = 2 * time.Minute
	// roundTasks and roundFaults are the most that one round is asked for. Redis and the checker hold only
	// the current round of each topology, so a longer run needs no more memory.
	roundTasks, roundFaults = 170_000, 200
)

func chosenTopologies(t *testing.T) []topology {
	switch {
	case slices.Contains(topologies, topology(*only)):
		return []topology{topology(*only)}
	case *only != "":
		t.Fatal("-topology must be single, sentinel or cluster")
	case testing.Short():
		return []topology{single}
	}
	return topologies
}

func TestPromisesHoldUnderFaults(t *testing.T) {
	chosen := chosenTopologies(t)
	if *taskCount < 0 || *faultCount < 0 || *waitReplicas < 0 || *waitReplicas > 1 {
		t.Fatal("-wait-replicas must be 0 or 1, and -tasks and -faults not negative")
	}
	tasks, faults := 1000*len(chosen), 0
	if *long {
		tasks, faults = 2_000_000, 1000
	}
	tasks, faults = cmp.Or(*taskCount, tasks), cmp.Or(*faultCount, faults)
	rounds := max(divideUp(tasks, len(chosen)*roundTasks), divideUp(faults, len(chosen)*roundFaults))
	each := round{tasks: divideUp(tasks, len(chosen)*rounds), faults: divideUp(faults, len(chosen)*rounds)}

	var total figures
	columns := make([]figures, len(chosen))
	// Short rounds spend much of their time waiting, so the topologies all run at once. t.Parallel would run
	// only as many as there are cores. Long rounds would stall each other, and stalls excuse too much.
	var runs sync.WaitGroup
	for i, topology := range chosen {
		runs.Go(func() {
			for n := range uint64(rounds) {
				r := round{topology, *seed + n, each.tasks, each.faults}
				t.Run(fmt.Sprint(topology, "/seed-", r.seed), func(t *testing.T) {
					s := newSuite(t, r)
					s.run()
					columns[i].add(s.checkHistory())
				})
			}
		})
		if each.isLong() {
			runs.Wait()
		}
	}
	runs.Wait()
	for i := range columns {
		total.add(&columns[i])
	}
	t.Logf("in all:\n%v\n\n%s", &total, summaryTable(chosen, columns))
	if *long && total.sum("tasks") < tasks {
		t.Errorf("the histories have %d tasks; want %d", total.sum("tasks"), tasks)
	}
}

func divideUp(n, by int) int { return (n + by - 1) / by }

// A round is a part of a run, with servers, processes and a history of its own.
type round struct {
	topology topology
	seed     uint64
	// faults is zero for one of each.
	tasks, faults int
}

// isLong reports whether the mix outweighs the opening faults and the work that goes by the clock.
func (r round) isLong() bool { return r.tasks >= 50_000 }

// A suite carries out one round. Its own clients reach Redis without a proxy. The test's
// goroutine owns it, and other goroutines end the faults that linger.
type suite struct {
	deployment
	outboxDeployment
	round
	t     *testing.T
	dir   string
	began time.Time

	access        access
	admins        map[*redistest.Server]*redis.Client
	rdb           redis.UniversalClient
	queue         *dueq.Queue
	partitionKeys []string
	emptyKeys     []string

	workers, producers []*process
	operator           *process

	random    *rand.Rand
	deck      []injector
	decks     int // how many have been begun
	lingering sync.WaitGroup
	recording sync.Mutex // guards history.Faults
	history   history
}

func newSuite(t *testing.T, r round) *suite {
	s := &suite{
		t: t, round: r, dir: t.TempDir(), began: time.Now(),
		admins: map[*redistest.Server]*redis.Client{}, random: rand.New(rand.NewPCG(r.seed, 0)),
	}
	s.deploy()
	// By default, the run injects each fault of one deck.
	s.faults = cmp.Or(r.faults, len(s.openingFaults)+len(s.fullDeck()))
	if r.topology != single {
		s.history.WaitReplicas = *waitReplicas
	}
	s.access = access{Topology: r.topology, Addrs: s.addrs, WaitReplicas: s.history.WaitReplicas}
	s.openQueue()
	layout, err := store.Open(t.Context(), s.rdb, store.Config{Namespace: namespace, MustExist: true})
	must(t, err)
	defer layout.Close()
	s.history.PartitionOf = func(ref dueq.Ref) int { return layout.PartitionOf(store.Ref(ref)) }
	s.emptyKeys = s.lastingKeys()
	s.deployOutbox()
	for p := range s.partitions {
		s.partitionKeys = append(s.partitionKeys, s.keys(fmt.Sprintf("*{%d.*}:counters", p))[0])
	}
	return s
}

// openQueue gives the suite a Queue that knows the masters as they are now.
func (s *suite) openQueue() {
	rdb := s.access.connect()
	s.t.Cleanup(func() { rdb.Close() })
	q, err := dueq.New(s.t.Context(), rdb, dueq.Config{Partitions: s.partitions, Logger: slog.New(slog.DiscardHandler)})
	must(s.t, err)
	s.t.Cleanup(func() { q.Close() })
	s.rdb, s.queue = rdb, q
}

func (s *suite) spawn(kind roleKind, index int, o *workload) *process {
	return spawn(s.t, role{
		access: s.access, Kind: kind, Name: fmt.Sprint(kind, index), Dir: s.dir,
		PartitionKeys: s.partitionKeys, Workload: o, Postgres: s.dsn, Traps: s.traps,
	}, s.servers)
}

// run starts the processes, injects the faults and records the history.
func (s *suite) run() {
	s.furnish()
	for i := range workers {
		s.workers = append(s.workers, s.spawn(workerRole, i, nil))
	}
	for i := range producers {
		s.producers = append(s.producers, s.spawn(producerRole, i, &workload{Seed: s.seed, Index: i, Bursts: s.bursts()}))
	}
	s.operator = s.spawn(operatorRole, 0, &workload{Seed: s.seed})
	s.spawnOutboxProcesses()
	s.t.Cleanup(s.lingering.Wait)

	reported := time.Now()
	for i := range s.faults {
		s.awaitRegistered((i + 1) * s.tasks / (s.faults + 1))
		s.injectNext()
		if time.Since(reported) > 10*time.Second {
			s.progress("%d of %d faults, %d of %d tasks", i+1, s.faults, s.registered(), s.tasks)
			reported = time.Now()
		}
	}
	s.lingering.Wait()
	s.awaitRegistered(s.tasks)
	s.awaitCases()
	for _, p := range slices.Concat(s.producers, s.sqlProducers) {
		p.stop(s.t)
	}
	s.operator.stop(s.t)
	s.wrapUp()
}

// furnish gives a new namespace its schedule and its quotas.
func (s *suite) furnish() {
	s.startSchedule()
	s.setQuotas()
}

// bursts returns how many bursts a batch needs for the round's ratio of tasks to faults.
func (r round) bursts() int {
	batchSize := r.tasks / r.faults * int(batchInterval.Milliseconds()) / int(faultInterval.Milliseconds()) / producers
	return min(max((batchSize-assortmentSize)/burstSize, fewestBursts), mostBursts)
}

func (s *suite) registered() (n int) {
	for _, p := range s.producers {
		n += int(p.made.tasks.Load())
	}
	return n
}

func (s *suite) awaitRegistered(n int) {
	if !settle(func() int { return max(0, n-s.registered()) }) {
		s.t.Fatalf("the producers are stuck at %d tasks", s.registered())
	}
}

// whileProducing waits for a condition that new tasks bring about, and reports whether it held. On a starved
// machine that can take longer than waitTimeout, so it waits on until the producers are stuck or have done plenty.
func (s *suite) whileProducing(holds func() bool) bool {
	const plentyOfBatches = 100
	plenty := s.registered() + plentyOfBatches*(assortmentSize+s.bursts()*burstSize)
	for last := s.registered(); !eventually(waitTimeout, holds); last = s.registered() {
		if n := s.registered(); n == last || n >= plenty {
			return false
		}
	}
	return true
}

func (s *suite) progress(format string, args ...any) {
	fmt.Fprintf(s.t.Output(), "%s, seed %d, %v: %s\n", s.topology, s.seed, time.Since(s.began).Round(time.Second), fmt.Sprintf(format, args...))
}

// settle polls until left returns zero. It reports false if the number has stopped changing before that.
func settle(left func() int) bool {
	for last, changed := 0, time.Now(); time.Since(changed) < waitTimeout; time.Sleep(retryPause) {
		switch n := left(); {
		case n == 0:
			return true
		case n != last:
			last, changed = n, time.Now()
		}
	}
	return false
}

// checkHistory checks the history, and returns its figures.
func (s *suite) checkHistory() *figures {
	found, losses := check(s.history)
	counts := map[promise]int{}
	for _, v := range found {
		if counts[v.promise]++; counts[v.promise] <= 10 {
			s.t.Error(s.history.explain(v))
		}
	}
	if len(counts) > 0 {
		s.t.Errorf("violations: %v\nfaults: %v\nrollbacks: %v", counts, s.history.Faults, s.history.Rollbacks)
	}
	own := figuresOf(&s.history, losses, found)
	s.progress("WaitReplicas %d:\n%v", s.history.WaitReplicas, own)
	if s.isLong() && s.bursts() == mostBursts {
		for _, shortfall := range own.shortfalls() {
			s.t.Error(shortfall)
		}
	}
	return own
}
