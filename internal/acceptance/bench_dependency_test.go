package acceptance

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/dueq/dueq"
)

// BenchmarkRelease runs a chain, and reports the median time from one handler's
// return to the next one's start.
func BenchmarkRelease(b *testing.B) {
	for _, partitions := range []int{1, 8} {
		b.Run(fmt.Sprintf("partitions=%d", partitions), func(b *testing.B) {
			bn := newBench(b, dueq.Config{Partitions: partitions})
			link := func(i int) dueq.Ref { return dueq.Ref{Type: "bench", ID: "link", ShardKey: strconv.Itoa(i)} }
			bn.fill(b.N+1, func(i int) dueq.Task {
				t := dueq.Task{Type: "bench", ID: "link", ShardKey: link(i).ShardKey}
				if i > 0 {
					t.DependsOn = dueq.Needs(link(i - 1))
				}
				return t
			})
			starts := make(chan time.Time, b.N+1)
			b.ResetTimer()
			bn.work(b.N+1, 20, func(context.Context, *dueq.Attempt) error {
				starts <- time.Now()
				return nil
			})
			gaps, last := make([]time.Duration, b.N), <-starts
			for i := range gaps {
				next := <-starts
				gaps[i], last = next.Sub(last), next
			}
			slices.Sort(gaps)
			b.ReportMetric(float64(gaps[b.N/2].Microseconds()), "median-µs")
		})
	}
}

// BenchmarkFan registers and runs one task with many dependants, and one with many
// dependencies. It reports the time for each edge, and the slowest script.
func BenchmarkFan(b *testing.B) {
	hub := dueq.Ref{Type: "bench", ID: "hub"}
	out := func(b *bench, edges int) {
		b.fill(edges, func(i int) dueq.Task {
			return dueq.Task{Type: "bench", ShardKey: strconv.Itoa(i % 64), DependsOn: dueq.Needs(hub)}
		})
		b.fill(1, func(int) dueq.Task { return dueq.Task{Type: hub.Type, ID: hub.ID} })
	}
	in := func(b *bench, edges int) {
		spokes := make([]dueq.Ref, edges)
		for i := range spokes {
			spokes[i] = dueq.Ref{Type: "bench", ID: strconv.Itoa(i), ShardKey: strconv.Itoa(i % 64)}
		}
		b.fill(1, func(int) dueq.Task { return dueq.Task{Type: hub.Type, ID: hub.ID, DependsOn: dueq.Needs(spokes...)} })
		b.fill(edges, func(i int) dueq.Task { return dueq.Task{Type: "bench", ID: spokes[i].ID, ShardKey: spokes[i].ShardKey} })
	}
	for _, c := range []struct {
		name     string
		register func(*bench, int)
		edges    int
	}{{"out", out, 10_000}, {"out", out, 100_000}, {"in", in, 1000}, {"in", in, 10_000}} {
		for _, partitions := range []int{1, 8} {
			b.Run(fmt.Sprintf("%s=%d/partitions=%d", c.name, c.edges, partitions), func(b *testing.B) {
				var slowest time.Duration
				for range b.N {
					b.StopTimer()
					bn := newBench(b, dueq.Config{Partitions: partitions})
					b.StartTimer()
					c.register(bn, c.edges)
					bn.drain(c.edges+1, 200)
					slowest = max(slowest, bn.slowest())
				}
				b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*c.edges), "µs/edge")
				b.ReportMetric(float64(slowest.Microseconds())/1000, "slowest-ms")
			})
		}
	}
}

// BenchmarkIdle reports how many commands per second an idle worker causes, including the commands
// inside scripts.
func BenchmarkIdle(b *testing.B) {
	for _, schedules := range []int{0, 10_000} {
		b.Run(fmt.Sprintf("schedules=%d", schedules), func(b *testing.B) {
			bn := newBench(b, dueq.Config{})
			for i := range schedules {
				s := dueq.Schedule{Name: strconv.Itoa(i), Cron: "0 0 0 1 1 ? 2199", Tasks: []dueq.Task{benchTask}}
				if err := bn.q.SetSchedule(b.Context(), s); err != nil {
					b.Fatal(err)
				}
			}
			const period = 5 * time.Second
			bn.fill(1, func(int) dueq.Task { return dueq.Task{Type: "bench", Delay: period} })
			before := bn.commands()
			bn.drain(1, 20)
			b.ReportMetric((bn.commands()-before)/period.Seconds(), "commands/s")
		})
	}
}
