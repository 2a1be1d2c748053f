package store

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/dueq/dueq/internal/expect"
)

// The scripts have a fast path for plain tasks beside the general path. Here one store may take the
// fast path and the other may not, and both must answer and write the same.
func TestTheFastPathMatchesTheGeneralPath(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs miniredis, whose clock can stand still")
	}
	miniredis.DumpMaxLineLen = math.MaxInt
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			fast, general := newTwin(t, seed), newTwin(t, seed)
			withFastPath := []*script{registerScript, exchangeScript}
			generalOnly := []*script{
				patched(t, registerScript, "register_plainly(group)\n  outcomes", "''\n  outcomes"),
				patched(t, exchangeScript, "= finish_plainly(outcomes)", "= 0, ''", "and plan_claim(worker)", "and nil"),
			}
			use := func(scripts []*script) { registerScript, exchangeScript = scripts[0], scripts[1] }
			defer use(withFastPath)
			for step := range 120 {
				use(withFastPath)
				got := fast.step()
				use(generalOnly)
				expect.Equal(t, fmt.Sprint("the answer in step ", step), got, general.step())
				expect.Equal(t, fmt.Sprint("the data after step ", step, " that differs"), difference(fast.server.Dump(), general.server.Dump()), "")
			}
			if s, l := fast.server.CommandCount(), general.server.CommandCount(); s == l {
				t.Errorf("both stores sent %d commands, so they cannot have taken different paths", s)
			}
		})
	}
}

// patched returns a copy of a script with replacements, which are given as pairs of old and new code.
func patched(t *testing.T, s *script, pairs ...string) *script {
	source, _ := s.code()
	for pair := range slices.Chunk(pairs, 2) {
		expect.Equal(t, "places with "+pair[0], strings.Count(source, pair[0]), 1)
		source = strings.Replace(source, pair[0], pair[1], 1)
	}
	sha := redis.NewScript(source).Hash()
	return &script{guarded: true, code: func() (string, string) { return source, sha }}
}

func difference(a, b string) string {
	linesA, linesB := strings.Split(a, "\n"), strings.Split(b, "\n")
	for i := range min(len(linesA), len(linesB)) {
		if linesA[i] != linesB[i] {
			return fmt.Sprintf("%q, against %q", linesA[max(i-1, 0):i+1], linesB[i])
		}
	}
	return a[min(len(a), len(b)):] + b[min(len(a), len(b)):]
}

// A twin is one of the two stores, with a clock that stands still and a seeded series of calls.
type twin struct {
	*Store
	t       *testing.T
	server  *miniredis.Miniredis
	random  *rand.Rand
	now     time.Time
	running []*Task
}

func newTwin(t *testing.T, seed uint64) *twin {
	server := miniredis.RunT(t)
	client := redis.NewClient(&redis.Options{Addr: server.Addr()})
	t.Cleanup(func() { _ = client.Close() })
	_ = server.Set("twin:meta", fmt.Sprintf(metaLayout, Format, 1, "twin"))
	s, err := Open(t.Context(), client, Config{Namespace: "twin"})
	expect.Equal(t, "Open's error", err, nil)
	t.Cleanup(func() { _ = s.Close() })
	s.partitions[0].senders.put(&sender{id: "sender"})
	// Near a page's end.
	server.HSet(s.partitions[0].prefix+"counters", "seq", "950")
	return &twin{Store: s, t: t, server: server, random: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(1_800_000_000, 0)}
}

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (w *twin) step() (answer string) {
	w.now = w.now.Add(oneOf(w.random, 100*time.Microsecond, 3*time.Millisecond, time.Second))
	w.server.SetTime(w.now)
	if pauses := w.partitions[0].prefix + "pauses"; w.random.IntN(10) == 0 && !w.server.Del(pauses) {
		_, _ = w.server.SetAdd(pauses, oneOf(w.random, "a"+sep, sep+"x", "b"+sep+"x"))
	}
	if w.random.IntN(3) == 0 {
		return w.registerSome()
	}
	return w.exchange()
}

func (w *twin) registerSome() (answer string) {
	var batch []Registration
	for range 1 + w.random.IntN(2) {
		r := Registration{
			Settings: Settings{
				Type: oneOf(w.random, "a", "b"), Executor: oneOf(w.random, "", "", "", "x"), URL: w.random.IntN(20) == 0,
				Priority: oneOf(w.random, 0, 0, 2, -1), Generated: w.random.IntN(2) == 0,
				Retention:       oneOf(w.random, 0, 0, Discard, Forever, time.Second),
				FailedRetention: oneOf(w.random, 0, 0, Discard, Forever, time.Second),
				IgnoreAfter:     oneOf(w.random, 0, 0, 0, 0, 0, 0, 0, time.Hour),
			},
			Delay: oneOf(w.random, 0, 0, 0, 500*time.Millisecond, 2*time.Second),
			RunAt: oneOf(w.random, time.Time{}, time.Time{}, time.Time{}, w.now.Add(-time.Minute)),
		}
		for range oneOf(w.random, 1, 3, 10) {
			r.Ref = Ref{Type: r.Settings.Type, ID: fmt.Sprint(w.random.IntN(1000))}
			if r.Content = []byte("content"); w.random.IntN(60) == 0 {
				r.Content = make([]byte, 3000)
			}
			batch = append(batch, r)
		}
	}
	expect.Equal(w.t, "RegisterAll's error", w.RegisterAll(w.t.Context(), batch), nil)
	for _, r := range batch {
		answer += string(r.Outcome)
	}
	return answer
}

func (w *twin) exchange() string {
	x := &Exchange{Lease: time.Hour, Executor: oneOf(w.random, "", "", "x"), URLs: w.random.IntN(10) == 0}
	// Both paths are fair with the slots that a first round leaves, but they may differ by one.
	x.Types = oneOf(w.random, []string{"a"}, []string{"b"}, []string{"a", "b"})
	if x.Slots = oneOf(w.random, 0, 1, 2, MaxClaim); len(x.Types) == 1 && x.Slots == 2 {
		x.Slots = 7
	}
	x.FastTypes = JoinNames(oneOf(w.random, nil, []string{"a"}, []string{"a", "b"}))
	x.RetrySlots, x.TypesDigest = oneOf(w.random, 0, x.Slots), strings.Join(x.Types, "")
	withResults := w.random.IntN(4) == 0
	w.running = slices.DeleteFunc(w.running, func(t *Task) bool {
		ends := w.random.IntN(5) > 0
		if ends {
			outcome := Outcome{Task: t, Verdict: Succeed}
			switch luck := w.random.IntN(60); {
			case luck == 0:
				outcome.Verdict = Retry
			case luck == 1:
				outcome.Result = make([]byte, 3000)
			case luck == 2 || withResults:
				outcome.Result = []byte("the result of " + t.Seq)
			}
			x.Outcomes = append(x.Outcomes, outcome)
		}
		return ends
	})
	answer, err := w.Exchange(w.t.Context(), x)
	expect.Equal(w.t, "Exchange's error", err, nil)
	text := fmt.Sprint(string(answer.States), answer.NextTask, answer.NextTimer, answer.HasTypes)
	for i, t := range answer.Claimed {
		w.running = append(w.running, &answer.Claimed[i])
		text += fmt.Sprint(t.Seq, t.Ref, t.text, t.Created, len(t.Content))
	}
	return text
}
