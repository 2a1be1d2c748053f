package acceptance

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/policy"
)

// BenchmarkModes registers tasks in each mode, over few keys and over many. The
// plain tasks that it compares them with have IDs of the same shape as the keys.
func BenchmarkModes(b *testing.B) {
	type change struct {
		Record int
		Data   [90]byte
	}
	for _, keys := range []int{50, 10_000} {
		for _, mode := range []string{"plain", "merge", "mergeby", "update"} {
			task := func(i int) dueq.Task {
				t, key := dueq.Task{Type: "bench", Payload: change{Record: i % keys}}, "record-"+strconv.Itoa(i%keys)
				switch mode {
				case "plain":
					t.ID = "record-" + strconv.Itoa(i)
				case "merge":
					t.Mode = dueq.Merge(time.Hour)
				case "mergeby":
					t.Mode, t.Payload = dueq.MergeBy(key, time.Hour), change{Record: i}
				case "update":
					t.Mode = dueq.Update(key)
				}
				return t
			}
			for _, callers := range []string{"1", "50", "bulk"} {
				b.Run(fmt.Sprintf("keys=%d/callers=%s/%s", keys, callers, mode), func(b *testing.B) {
					bn := newBench(b, dueq.Config{})
					if mode != "plain" {
						bn.fill(keys, func(i int) dueq.Task { return task(i + keys*b.N) })
					}
					if n, err := strconv.Atoi(callers); err == nil {
						bn.measure(func() { bn.produce(n, task) })
					} else {
						bn.measure(func() { bn.fill(b.N, task) })
					}
				})
			}
		}
	}
}

// BenchmarkLanes drains tasks through ten Queue lanes, beside other lanes or a
// backlog that cannot start.
func BenchmarkLanes(b *testing.B) {
	inLane := func(key string, delay time.Duration) dueq.Task {
		t := benchTask
		t.Policy, t.Delay = policy.Queue().Per(key), delay
		return t
	}
	drain := func(b *bench, lanes int) {
		b.fill(b.N, func(i int) dueq.Task { return inLane(strconv.Itoa(i%lanes), 0) })
		b.measure(func() { b.drain(b.N, 10) })
	}
	for _, n := range []int{10, 100_000} {
		b.Run(fmt.Sprintf("lanes=%d", n), func(b *testing.B) {
			bn := newBench(b, dueq.Config{})
			bn.fill(n, func(i int) dueq.Task { return inLane(strconv.Itoa(i), time.Hour) })
			drain(bn, n)
		})
		b.Run(fmt.Sprintf("behind=%d", n), func(b *testing.B) {
			bn := newBench(b, dueq.Config{})
			bn.fill(1+n, func(int) dueq.Task { return inLane("held", 0) })
			bn.snoozeNext()
			drain(bn, 10)
		})
	}
}
