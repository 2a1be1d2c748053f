package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/dashboard"
	"github.com/dueq/dueq/internal/bridge"
	"github.com/dueq/dueq/internal/codec"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/operate"
	"github.com/dueq/dueq/internal/promtest"
	"github.com/dueq/dueq/internal/redistest"
	"github.com/dueq/dueq/internal/store"
	"github.com/dueq/dueq/metrics"
	"github.com/dueq/dueq/policy"
)

// A patient is a namespace that a test puts in trouble.
type patient struct {
	shell
	*dueq.Queue
}

func (p patient) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

// add registers n copies of a task, with the IDs <its ID>0 and so on.
func (p patient) add(n int, task dueq.Task) {
	p.t.Helper()
	tasks := slices.Repeat([]dueq.Task{task}, n)
	for i := range tasks {
		tasks[i].ID += fmt.Sprint(i)
	}
	_, err := p.EnqueueMany(p.ctx, tasks)
	p.must(err)
}

// staff runs a worker for URLs and some types until the test ends. Its handlers never return before that.
func (p patient) staff(cfg dueq.WorkerConfig, types ...string) {
	w, err := dueq.NewWorker(p.Queue, cfg)
	p.must(err)
	hang := func(context.Context, *dueq.Attempt) error {
		<-p.ctx.Done()
		return nil
	}
	w.HandleURLs(hang)
	for _, taskType := range types {
		w.Handle(taskType, hang)
	}
	stopped := make(chan error)
	go func() { stopped <- w.Run(p.ctx) }()
	p.t.Cleanup(func() { <-stopped })
}

// fire sets a yearly schedule whose ticks are half a year away, fires its last n ticks, and returns them, the latest first.
func (p patient) fire(n int, steps ...dueq.Task) (dueq.Schedule, []time.Time) {
	s := dueq.Schedule{Name: "yearly", Cron: fmt.Sprintf("0 0 1 %d *", (time.Now().Month()+5)%12+1), Tasks: steps}
	p.must(p.SetSchedule(p.ctx, s))
	ticks := operate.Ticks(s, time.Now(), n)
	for _, tick := range slices.Backward(ticks) {
		p.must(p.FireSchedule(p.ctx, s.Name, tick))
	}
	return s, ticks
}

var (
	longAgo     = time.Now().Add(-7 * time.Minute)
	retryLater  = policy.Fixed(time.Hour)
	failForNow  = failWith(errors.New("not now"))
	failForGood = failWith(dueq.Permanent(errors.New("never")))
	oneSlot     = dueq.WorkerConfig{Concurrency: 1, Lease: time.Hour}
	manySlots   = dueq.WorkerConfig{Lease: time.Hour}
)

var troubleCases = map[string]struct {
	arrange func(patient)
	// want has the kind, type, schedule and quota of each trouble, and says a part of the text that stats and the Overview share.
	want, says string
	// held is the count of held tasks to wait for.
	held int
}{
	"well": {held: 31, arrange: func(p patient) {
		p.must(errors.Join(p.Pause(p.ctx, dueq.Scope{Type: "paused"}), p.PauseGroup(p.ctx, "paused")))
		p.add(3, dueq.Task{Type: "paused", RunAt: longAgo, Policy: policy.Limit(1)})
		p.add(30, dueq.Task{Type: "job", ID: "old", RunAt: longAgo, Group: "paused", Policy: policy.Queue().Per("a")})
		p.add(3, dueq.Task{Type: "job", ID: "new", Policy: policy.Queue().Per("b")})
		p.add(1, dueq.Task{Type: "later", Delay: time.Hour})
		p.staff(manySlots, "job")
	}},
	"no-worker-at-all": {want: "no_worker,,, no_worker,job,,", says: "are due, but no worker is running", arrange: func(p patient) {
		p.add(1, dueq.Task{Type: "job"})
	}},
	"no-worker-for-some": {want: "no_worker,job,, no_worker,other,,", says: `handles "job", with the executor "gpu"`, arrange: func(p patient) {
		p.add(1, dueq.Task{Type: "job", Executor: "gpu", Group: "g"})
		p.add(1, dueq.Task{Type: "other", RunAt: longAgo})
		p.add(1, dueq.Task{Type: "hook", Executor: "gpu", URL: "http://127.0.0.1/never-called"})
		p.staff(manySlots, "job")
	}},
	"stalled": {want: "stalled_worker,,,", says: "its handlers hang", arrange: func(p patient) {
		p.add(2, dueq.Task{Type: "job", Timeout: time.Millisecond, MaxAttempts: 1})
		p.staff(dueq.WorkerConfig{Concurrency: 1, Lease: time.Second}, "job")
	}},
	"behind-a-policy": {want: "behind,job,,", says: "holds back 299 due tasks, the oldest for", held: 299, arrange: func(p patient) {
		p.add(300, dueq.Task{Type: "job", RunAt: longAgo, Policy: policy.Limit(1)})
		p.staff(manySlots, "job")
	}},
	"behind": {want: "behind,job,,", says: "Add workers or slots", arrange: func(p patient) {
		p.add(3, dueq.Task{Type: "job", RunAt: longAgo})
		p.staff(oneSlot, "job")
	}},
	"failing": {want: "failing,job,,", says: "1 task failed and will be retried", arrange: func(p patient) {
		p.add(1, dueq.Task{Type: "job", Backoff: retryLater})
		p.attempt(p.Queue, "job", "0", failForNow)
	}},
	"failing-often": {want: "failing,job,,", says: "3 of 4 attempts failed", arrange: func(p patient) {
		p.add(4, dueq.Task{Type: "job"})
		for i, h := range []dueq.Handler{failWith(nil), failForGood, failForGood, failForGood} {
			p.attempt(p.Queue, "job", fmt.Sprint(i), h)
		}
	}},
	"failing-without-records": {want: "failing,job,,", says: "3 of 3 attempts failed", arrange: func(p patient) {
		p.add(3, dueq.Task{Type: "job", FailedRetention: dueq.Discard})
		for i := range 3 {
			p.attempt(p.Queue, "job", fmt.Sprint(i), failForGood)
		}
	}},
	"stuck-lane": {want: "failing,job,, stuck_lane,job,,", says: `"short0" does not run again for`, held: 2 + 199, arrange: func(p patient) {
		p.add(100, dueq.Task{Type: "job", ID: "before", Policy: policy.Queue().Per("long")})
		p.add(3, dueq.Task{Type: "job", ID: "short", Policy: policy.Queue().Per("short"), Backoff: retryLater})
		p.add(100, dueq.Task{Type: "job", ID: "after", Policy: policy.Queue().Per("long")})
		p.attempt(p.Queue, "job", "short0", failForNow)
		p.ok("lanes").prints("short0 attempt 1 of 20 failed: not now")
		p.ok("lanes --key short --json").has("stuck", `"attempt 1 of 20 failed: not now"`)
		p.ok("lanes --key long --json").omits("stuck")
		p.staff(manySlots, "job")
	}},
	"full-quota": {want: "full_quota,,,bank", says: "is full (1 at a time)", arrange: func(p patient) {
		p.must(errors.Join(p.SetQuota(p.ctx, dueq.Quota{Name: "bank", Running: 1}), p.SetQuota(p.ctx, dueq.Quota{Name: "roomy", Running: 9})))
		p.add(2, dueq.Task{Type: "job"})
		p.staff(manySlots, "job")
	}},
	"eleventh-step": {want: "failed_step,last,yearly,", says: "has failed: never", arrange: func(p patient) {
		s, ticks := p.fire(1, append(numbered("job", 10), dueq.Task{Type: "last"})...)
		p.attempt(p.Queue, "last", s.Ref("last", ticks[0]).ID, failForGood)
		p.staff(manySlots, "job", "last")
	}},
	"retrying-step": {want: "failing,job,, failing,job,yearly,", says: "is being retried: not now", arrange: func(p patient) {
		s, ticks := p.fire(1, dueq.Task{Type: "job", Backoff: retryLater})
		p.attempt(p.Queue, "job", s.Ref("job", ticks[0]).ID, failForNow)
		p.staff(manySlots, "job")
	}},
	"stuck-batch": {want: "failed_step,job,yearly,", says: "blocks other tasks", arrange: func(p patient) {
		s, ticks := p.fire(4, dueq.Task{Type: "job", DependsOn: []dueq.Dependency{{Type: "job", PreviousTick: true}}})
		p.attempt(p.Queue, "job", s.Ref("job", ticks[3]).ID, failForGood)
		p.staff(manySlots, "job")
	}},
	"recovered-step": {arrange: func(p patient) {
		s, ticks := p.fire(2, dueq.Task{Type: "job"})
		p.attempt(p.Queue, "job", s.Ref("job", ticks[1]).ID, failForGood)
		p.attempt(p.Queue, "job", s.Ref("job", ticks[0]).ID, failWith(nil))
		p.staff(manySlots, "job")
	}},
	"late-tick": {want: "no_worker,,hourly, not_firing,,hourly,", says: "Workers fire the ticks", arrange: func(p patient) {
		p.must(p.SetSchedule(p.ctx, dueq.Schedule{Name: "hourly", Cron: "@hourly", Tasks: []dueq.Task{{Type: "job"}}}))
		// Redis's clock cannot be moved, so this puts the schedule's cursor back.
		cursor, err := codec.Append(nil, struct{ Next time.Time }{longAgo}, 1000)
		redis := p.server.Client(p.t)
		p.must(errors.Join(err, redis.HSet(p.ctx, redis.Keys(p.ctx, "late-tick:*:schedule:hourly").Val()[0], "state", cursor).Err()))
	}},
	"moving": {want: "moving,,,", says: "is being moved to elsewhere", arrange: func(p patient) {
		p.add(1, dueq.Task{Type: "job"})
		p.must(bridge.Open(p.Queue).Store.SetMove(p.ctx, store.Move{}, store.Move{Stage: store.MoveDraining, ID: "1", To: "elsewhere"}))
	}},
}

func TestStatsTheOverviewAndTheAlertsAgreeOnTrouble(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	var mu sync.Mutex
	var series []string
	t.Run("namespace", func(t *testing.T) {
		for name, c := range troubleCases {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				p := patient{shell: newShell(t, server)}
				var err error
				p.env["DUEQ_NAMESPACE"] = name
				p.Queue, err = dueq.Open(p.ctx, p.server.URL(), dueq.Config{Namespace: name, Logger: slog.New(slog.DiscardHandler)})
				p.must(err)
				t.Cleanup(func() { p.Close() })
				c.arrange(p)

				troubles := p.awaitStats(c.want, c.says, c.held)
				p.compareText(troubles, c.says)
				scraped := p.scrape(c.want, c.held)
				mu.Lock()
				defer mu.Unlock()
				series = append(series, scraped...)
			})
		}
	})

	cases := "rule_files: [rules.yml]\ntests:\n- interval: 1m\n  input_series:\n"
	for _, labels := range series {
		cases += "  - {series: 'dueq_trouble" + labels + "', values: 1x70}\n"
	}
	cases += "  promql_expr_test:\n  - eval_time: 70m\n" +
		`    expr: count by (dueq_namespace, kind, type, schedule, quota) (ALERTS{alertstate="firing"})` + "\n    exp_samples:\n"
	for _, labels := range series {
		cases += "    - {labels: '" + labels + "', value: 1}\n"
	}
	for _, kind := range operate.TroubleKinds {
		expect.Equal(t, "some case has "+string(kind), strings.Contains(cases, `kind="`+string(kind)+`"`), true)
	}
	promtest.Run(t, "../../docs/monitoring.md", []byte(cases))
}

func troubleNames(names []string) string {
	return strings.Join(slices.Sorted(slices.Values(names)), " ")
}

// eventually polls, since workers report themselves and their attempts in the background. The deadline only turns a hang into a failure.
func (p patient) eventually(read func() (got string), want string) {
	p.t.Helper()
	for deadline, got := time.Now().Add(time.Minute), read(); got != want; got = read() {
		if time.Now().After(deadline) {
			p.t.Fatalf("got %s, want %s", got, want)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func (p patient) awaitStats(want, says string, held int) (troubles []troubleJSON) {
	p.t.Helper()
	p.eventually(func() string {
		var stats statsJSON
		p.must(json.Unmarshal([]byte(p.ok("stats --json").stdout), &stats))
		troubles = stats.Trouble
		names := operate.Mapped(troubles, func(t troubleJSON) string { return fmt.Sprintf("%s,%s,%s,%s", t.Kind, t.Type, t.Schedule, t.Quota) })
		return fmt.Sprint(troubleNames(names), "; ", stats.Total.Held, " held; ", strings.Contains(fmt.Sprint(troubles), says))
	}, fmt.Sprint(want, "; ", held, " held; ", true))
	return troubles
}

var troubleBadge = regexp.MustCompile(`<li><span class="state \w+">([a-z ]+)</span>`)

// compareText expects the same list of troubles from stats and from the Overview, and their text from doctor too.
func (p patient) compareText(troubles []troubleJSON, says string) {
	p.t.Helper()
	pages, answer := dashboard.New(p.Queue, dashboard.Config{}), httptest.NewRecorder()
	defer pages.Close()
	pages.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/", nil))
	overview, stats, doctor := html.UnescapeString(answer.Body.String()), p.ok("stats"), p.ok("doctor").prints(says)
	expect.Equal(p.t, "the Overview says "+says, strings.Contains(overview, says), true)

	labels := func(pattern *regexp.Regexp, text string) string {
		return fmt.Sprint(operate.Mapped(pattern.FindAllStringSubmatch(text, -1), func(match []string) string { return match[1] }))
	}
	expect.Equal(p.t, "the Overview's list", labels(troubleBadge, overview), labels(regexp.MustCompile(`Trouble \((.+?)\)`), stats.prints(says).stdout))
	for _, t := range troubles {
		if t.Kind == operate.Moving {
			expect.Equal(p.t, "the notices of the move", strings.Count(doctor.stdout+doctor.stderr+stats.stdout+stats.stderr, says), 2)
		}
		if t.Type != "" && t.Schedule == "" {
			expect.Equal(p.t, "stats has a row for "+t.Type, strings.Contains(stats.stdout, "\n"+t.Type+" "), true)
			expect.Equal(p.t, "stats calls the namespace empty", strings.Contains(stats.stderr, "has no tasks"), false)
			expect.Equal(p.t, "the Overview has a row for "+t.Type, strings.Contains(overview, `<tr data-key="`+t.Type+`">`), true)
		}
		expect.Equal(p.t, "the Overview shows "+t.Kind.Label(), strings.Contains(overview, ">"+t.Kind.Label()+"</span>"), true)
	}
}

// scrape expects some troubles and held tasks in the metrics, and returns the labels of each series of dueq_trouble.
func (p patient) scrape(want string, held int) (series []string) {
	p.t.Helper()
	collector, registry := metrics.New(), prometheus.NewPedanticRegistry()
	collector.Watch(p.Queue)
	registry.MustRegister(collector)
	// A scrape gives up after a few seconds, so on a stalled machine it may need another try.
	p.eventually(func() string {
		families, err := registry.Gather()
		p.must(err)
		names, sums := []string{}, map[string]float64{}
		series = nil
		for _, family := range families {
			for _, m := range family.GetMetric() {
				if sums[family.GetName()] += m.GetGauge().GetValue(); family.GetName() != "dueq_trouble" {
					continue
				}
				values, pairs := map[string]string{}, []string{}
				for _, label := range m.GetLabel() {
					if values[label.GetName()] = label.GetValue(); label.GetValue() != "" {
						pairs = append(pairs, fmt.Sprintf("%s=%q", label.GetName(), label.GetValue()))
					}
				}
				names = append(names, strings.Join([]string{values["kind"], values["type"], values["schedule"], values["quota"]}, ","))
				series = append(series, "{"+strings.Join(pairs, ",")+"}")
			}
		}
		return fmt.Sprint("up ", sums["dueq_up"], "; ", troubleNames(names), "; ", sums["dueq_held_tasks"], " held")
	}, fmt.Sprint("up 1; ", want, "; ", held, " held"))
	return series
}
