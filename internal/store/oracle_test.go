package store

import (
	goflag "flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

const defaultOracleSeeds, defaultOracleSteps = 4, 200

var (
	oracleFirstSeed = goflag.Uint64("oracle.seed", 0, "the oracle test's first seed")
	oracleSeeds     = goflag.Uint64("oracle.seeds", defaultOracleSeeds, "how many seeds the oracle test runs")
	oracleSteps     = goflag.Int("oracle.steps", defaultOracleSteps, "how many steps the oracle test takes for each seed")
)

// TestAgainstRelease sends the same random calls to today's scripts and to those of the released
// commit, which are the oracle. Both must give the same answers and keys after every step, except as
// oracle_mended_test.go allows.
func TestAgainstRelease(t *testing.T) {
	today, released := oracleScripts(t)
	seen := &coverage{counts: map[string]int{}}
	t.Cleanup(func() { seen.check(t) })
	for i := range *oracleSeeds {
		seed := *oracleFirstSeed + i
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			c := newComparison(t, today, released, seen, seed)
			for c.skipToPageEnd(); c.steps < *oracleSteps; {
				c.move()
			}
		})
	}
}

// A comparison is one seed's series of steps. It belongs to the goroutine of its subtest.
type comparison struct {
	t             *testing.T
	today, oracle *side
	seen          *coverage
	random        *rand.Rand
	now           time.Time
	steps         int

	stored  []*Task              // every task in Redis after the last step
	claimed []*Task              // the tasks that have been claimed, and whose outcome has not been sent
	keyed   map[Ref]Registration // how the tasks with a lane or a mode were registered
	serial  int                  // the last number that next has returned
}

// oracleScripts returns today's scripts and the released ones, or skips a short test.
func oracleScripts(t *testing.T) (today, released scriptSources) {
	if testing.Short() {
		t.Skip("it needs miniredis, whose clock can stand still")
	}
	return currentScripts(), scriptsOfCommit(t, oracleCommit(t))
}

// newComparison starts both sides, with one partition for an even seed and two for an odd one.
func newComparison(t *testing.T, today, released scriptSources, seen *coverage, seed uint64) *comparison {
	partitions := 1 + int(seed%2)
	c := &comparison{
		t: t, seen: seen, random: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(1_800_000_000, 0),
		today: newSide(t, today, partitions), oracle: newSide(t, released, partitions), keyed: map[Ref]Registration{},
	}
	c.oracle.adapt = adaptToRelease
	c.advance(0)
	return c
}

// step makes a call on both sides, and ends the test if their answers or keys differ. The call
// returns its answer as lines, and must draw no random numbers. Today's side goes last, so the
// variables that the call sets have today's values afterwards.
func (c *comparison) step(name string, call func(*side) ([]string, error)) {
	c.steps++
	c.seen.add(stepKind)
	resend := c.oneIn(12)
	var answers [2][]string
	for i, s := range []*side{c.oracle, c.today} {
		s.sent, s.resend = nil, resend
		lines, err := call(s)
		if err != nil {
			c.t.Fatalf("step %d, %s, failed for %s: %v\nsent:\n%s", c.steps, name, []string{"the oracle", "today"}[i], err, s.describeSent())
		}
		answers[i] = append(lines, fmt.Sprint("to relay: ", slices.Sorted(maps.Keys(s.unrelayed))))
	}
	keys := c.today.snapshot()
	c.observe(keys)
	differences := slices.Concat(differingLines(answers[1], answers[0]), differingKeys(keys, c.oracle.snapshot()))
	if len(differences) > 0 {
		c.t.Fatalf("step %d, %s, at %d µs, resent: %v\nsent:\n%s\n%d differences:\n%s", c.steps, name, c.now.UnixMicro(), resend,
			c.today.describeSent(), len(differences), strings.Join(differences[:min(len(differences), 20)], "\n"))
	}
	if resend {
		c.seen.add("resent " + name)
	}
}

func differingLines(today, oracle []string) (differences []string) {
	for i := range max(len(today), len(oracle)) {
		a, b := today[min(i, len(today)):min(i+1, len(today))], oracle[min(i, len(oracle)):min(i+1, len(oracle))]
		if !slices.Equal(a, b) {
			differences = append(differences, fmt.Sprintf("answer, line %d\n  today:  %.400q\n  oracle: %.400q", i+1, a, b))
		}
	}
	return differences
}

func differingKeys(today, oracle snapshot) (differences []string) {
	for _, keys := range []snapshot{today, oracle} {
		sortClaims(keys)
		normalizeKeys(keys)
	}
	for at, value := range today {
		if other, found := oracle[at]; !found || other != value {
			differences = append(differences, describeDifference(at, today, oracle))
		}
	}
	for at := range oracle {
		if _, found := today[at]; !found {
			differences = append(differences, describeDifference(at, today, oracle))
		}
	}
	slices.Sort(differences)
	return differences
}

func describeDifference(at cell, today, oracle snapshot) string {
	show := func(keys snapshot) string {
		if value, found := keys[at]; found {
			return fmt.Sprintf("%.1000q", value)
		}
		return "absent"
	}
	return fmt.Sprintf("key %q of partition %d, %q\n  today:  %s\n  oracle: %s", at.key, at.partition, at.field, show(today), show(oracle))
}

// taskLines returns all that an answer says of its tasks. It ignores how the reply has grouped them.
func taskLines(tasks ...*Task) (lines []string) {
	for _, t := range tasks {
		if t == nil {
			lines = append(lines, "no task")
			continue
		}
		lines = append(lines, fmt.Sprintln(t.Seq, t.Ref, normalizeRecord(t.text), t.Created.UnixMilli(), t.Paused, t.attachments, t.Content))
	}
	return lines
}

// inSeqOrder sorts a claim's tasks. Which tasks a claim has is compared, but not their order, since the
// release interleaves a type's retries with its first attempts and today's scripts need not.
func inSeqOrder(tasks []Task) []*Task {
	pointers := make([]*Task, len(tasks))
	for i := range tasks {
		pointers[i] = &tasks[i]
	}
	slices.SortFunc(pointers, func(a, b *Task) int { return strings.Compare(a.Seq, b.Seq) })
	return pointers
}

// sortClaims does for the stored claims what inSeqOrder does for an answer.
func sortClaims(keys snapshot) {
	for at, seqs := range keys {
		if at.key == "claims" {
			keys[at] = strings.Join(slices.Sorted(strings.SplitSeq(seqs, " ")), " ")
		}
	}
}

func (c *comparison) oneIn(n int) bool { return c.random.IntN(n) == 0 }

func (c *comparison) next() int {
	c.serial++
	return c.serial
}

func oneOf[T any](c *comparison, choices ...T) T { return choices[c.random.IntN(len(choices))] }

// rarely returns one of the choices one time in n, and otherwise the zero value.
func rarely[T any](c *comparison, n int, choices ...T) (choice T) {
	if c.oneIn(n) {
		return oneOf(c, choices...)
	}
	return choice
}
