package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
	"github.com/dueq/dueq/policy"
)

func TestAStuckBatchIsFoundAndRepaired(t *testing.T) {
	each(t, func(_ *testing.T, sh shell) {
		sh.ok("enqueue extract night --max-attempts 1")
		sh.ok("enqueue load night --depends-on extract=night")
		sh.ok("enqueue report night --depends-on load=night")
		sh.ok("explain report night").prints(`No worker can run it. Start one that handles "extract".`)
		q := sh.queue()
		sh.attempt(q, "extract", "night", failWith(errors.New("no such file")))

		sh.ok("stats").prints("extract 0 0 - 0 0 0 1 0 0", "(all) 0 0 - 2 0 0 1 0 0")
		sh.ok("list --state blocked").prints(`load night blocked 0/20`, `waiting for task "extract" "night"`).omits("no such file")
		sh.ok("explain report night").prints(
			`Root cause: task "extract" "night" is failed (attempt 1 of 1 failed: no such file)`,
			"report night -> load night -> extract night", "Run it again: dueq rerun extract night",
		)
		sh.ok("explain report night --json").has("task.state", `"blocked"`).has("roots.0.task.cause", `"exhausted"`).
			has("roots.0.path.1", `{"type":"load","id":"night","shard_key":""}`).has("roots.0.cycle", "false")
		sh.ok("show extract night").prints("State failed", "Attempts 1/1", "ATTEMPT STARTED RAN ERROR")
		sh.fails(exitIncomplete, "wait extract night").notes("no such file")
		sh.fails(exitTimedOut, "wait report night --timeout 0").notes("is still blocked")
		sh.run("wait report night --timeout 10ms --json").exits(exitTimedOut).has("state", `"blocked"`)

		sh.ok("rerun extract night").prints("was rerun, and is now waiting")
		sh.work(q, func(_ context.Context, a *dueq.Attempt) error { return a.SetResult([]int{7}) }, "extract", "load", "report")
		sh.ok("wait report night").printsOnly("task \"report\" \"night\" is complete\n[7]\n")
		sh.ok("doctor").prints("has no damage")
	})
}

func TestExplainNamesWhatIsMissingOrCircular(t *testing.T) {
	each(t, func(_ *testing.T, sh shell) {
		sh.ok("enqueue b 1 --depends-on", `{"type": "a", "id": "-it's", "shard_key": "eu"}`)
		sh.ok("explain b 1").prints("is not registered", `dueq complete --shard-key eu -- a '-it'\''s'`)
		sh.ok("explain b 1 --json").has("roots.0.task", "null")
		sh.ok("complete --shard-key eu -- a -it's")
		sh.ok("show b 1 --json").has("state", `"waiting"`)

		sh.ok("enqueue c 1 --depends-on c=2")
		sh.ok("enqueue c 2 --depends-on c=1")
		sh.ok("explain c 1").prints("closes a cycle")
		sh.run("doctor --json").exits(exitDamage).has("problems.0.kind", `"cycle"`)
	})
}

func TestExplainPutsWhatHasGoneWrongFirst(t *testing.T) {
	each(t, func(_ *testing.T, sh shell) {
		parts := numbered("part", shownRoots+5)
		whole := dueq.Task{Type: "whole", ID: "1"}
		for _, part := range parts {
			whole.DependsOn = append(whole.DependsOn, dueq.Dependency{Type: part.Type, ID: part.ID})
		}
		sh.queue(append(parts, whole)...)
		sh.ok("cancel part 23")
		sh.ok("delete part 24")
		o := sh.ok("explain whole 1").prints("And 5 more root causes")
		causes := strings.Split(o.stdout, "Root cause: ")
		o.require(strings.HasPrefix(causes[1], `task "part" "23" is canceled`), "first", "the canceled part")
		o.require(strings.HasPrefix(causes[2], `task "part" "24" is not registered`), "second", "the deleted part")
	})
}

func TestExplainShortensALongChain(t *testing.T) {
	each(t, func(_ *testing.T, sh shell) {
		nights := numbered("n", 10)
		for i, previous := range nights[:len(nights)-1] {
			nights[i+1].DependsOn = []dueq.Dependency{{Type: "n", ID: previous.ID}}
		}
		sh.queue(nights...)
		sh.ok("explain n 10").prints("Chain: n 10 -> n 9 -> n 8 -> (4 more tasks) -> n 3 -> n 2 -> n 1 ")
		sh.ok("explain n 7").prints("Chain: n 7 -> n 6 -> n 5 -> n 4 -> n 3 -> n 2 -> n 1 ")
		sh.ok("explain n 10 --json").has("roots.0.path.8.id", `"2"`)
	})
}

var timestamps = regexp.MustCompile(`"20\d\d-\d\d-\d\dT[\d:.]+Z"`)

func TestTheJSONOfTasksAndStats(t *testing.T) {
	each(t, func(t *testing.T, sh shell) {
		q := sh.queue()
		sh.ok("stats --json").has("types", "[]").has("paused", "[]")
		for line, none := range map[string]string{"list": "No task", "workers": "No worker", "lanes": "No lane", "schedule list": "no schedule"} {
			sh.ok(line + " --json").printsOnly("")
			sh.ok(line).printsOnly("").notes(none)
		}

		sh.ok("enqueue a 1 --json --payload [1] --max-attempts 1").printsOnly(`{"type":"a","id":"1","shard_key":"","outcome":"created"}` + "\n")
		sh.attempt(q, "a", "1", func(ctx context.Context, a *dueq.Attempt) error {
			return errors.Join(a.SetProgress(ctx, 2, 5), errors.New("<boom>"))
		})
		shown := sh.ok("show a 1 --json").stdout
		expect.Equal(t, "the task", timestamps.ReplaceAllString(shown, "T"),
			`{"type":"a","id":"1","shard_key":"","payload":[1],"timeout":"30m","max_attempts":1,"priority":0,`+
				`"state":"failed","cause":"exhausted","reason":"attempt 1 of 1 failed: <boom>","attempts":1,`+
				`"created_at":T,"due_at":T,"tick":null,"started_at":T,"ended_at":T,"progress":{"done":2,"total":5},`+
				`"failures":[{"attempt":1,"started_at":T,"ended_at":T,"error":"<boom>"}]}`+"\n")
		sh.ok("list --json").printsOnly(shown)

		counts := `"waiting":0,"blocked":0,"running":0,"complete":0,"failed":1,"canceled":0,"ignored":0,"due":0,"oldest_due_seconds":0`
		sh.ok("stats --json").printsOnly(`{"namespace":"dueq","total":{` + counts + `},"types":[{"type":"a",` + counts + `,"paused":false}],"paused":[]}` + "\n")
	})
}

func TestValuesAreExact(t *testing.T) {
	each(t, func(t *testing.T, sh shell) {
		q := sh.queue()
		for i, c := range []struct {
			value any
			want  string
		}{
			{int64(math.MaxInt64), "9223372036854775807"},
			{uint64(math.MaxUint64), "18446744073709551615"},
			{map[string]int64{"n": 1<<53 + 1}, `{"n":9007199254740993}`},
			{[]byte{0, 0xff, 0x1b}, `"AP8b"`},
			{[]string{}, "[]"},
			{map[int][]float64{1: {math.Inf(1)}}, `{"1":["+Inf"]}`},
		} {
			task := dueq.Task{Type: "a", ID: fmt.Sprint(i), Payload: c.value}
			_, err := q.Enqueue(t.Context(), task)
			expect.Equal(t, "Enqueue's error", err, nil)
			sh.attempt(q, "a", task.ID, func(_ context.Context, a *dueq.Attempt) error { return a.SetResult(c.value) })
			sh.ok("show a", task.ID).prints("Payload "+c.want, "Result "+c.want)
			sh.ok("wait --json a", task.ID).has("payload", c.want).has("result", c.want)
			sh.ok("list --json --id-prefix", task.ID).has("payload", c.want)

			err = q.SetSchedule(t.Context(), dueq.Schedule{Name: "s", Cron: "@daily", Tasks: []dueq.Task{task}})
			expect.Equal(t, "SetSchedule's error", err, nil)
			sh.ok("schedule list --json").has("tasks.0.payload", c.want)
		}
	})
}

func TestUsersTextStaysText(t *testing.T) {
	const (
		name = "Zoë\u202e\u2028"
		text = "\x1b]0;title\a\r\u009b\x7f\u2066"
	)
	each(t, func(_ *testing.T, sh shell) {
		task := dueq.Task{Type: name, ID: name, Payload: text, Headers: map[string]string{"h": text}, MaxAttempts: 1}
		q := sh.queue(task, dueq.Task{Type: "b", ID: "1", DependsOn: []dueq.Dependency{{Type: name, ID: name}}})
		sh.attempt(q, name, name, failWith(errors.New(text+"\xff\nforged")))
		sh.ok("schedule set --cron @daily --type", name, name)
		sh.ok("pause", name)

		for _, args := range [][]string{
			{"stats"}, {"list"}, {"show", name, name}, {"explain", "b", "1"}, {"wait", name, name}, {"cancel", name, name},
			{"schedule", "list"}, {"schedule", "show", name}, {"enqueue", name, name}, {"delete", "--type", name},
			{text}, {"list", "--" + text}, {"show", text, "\xff"}, {"enqueue", "--file", text}, {"stats", "-n", text},
		} {
			for _, format := range []string{"", "--json"} {
				o := sh.typing("n\n").run(format, args...)
				all := o.stdout + o.stderr
				o.require(all != "" && utf8.ValidString(all) && !strings.ContainsAny(all, "\x1b\a\r\u009b\x7f\u2066\u202e\u2028"), "plain", "text")
				o.omits("\nforged")
			}
		}
		sh.ok("explain b 1").prints(`\x1b]0;title\a\r\u009b\x7f\u2066`, `dueq rerun $'Zoë\u202e\u2028'`)
		sh.ok("show --json", name, name).has("payload", `"\u001b]0;title\u0007\r\u009b\u007f\u2066"`)
	})
}

func TestListFiltersAndLimits(t *testing.T) {
	each(t, func(t *testing.T, sh shell) {
		q := sh.queue(append(numbered("bulk", defaultRows+1),
			dueq.Task{Type: "a", ID: "x1", MaxAttempts: 1}, dueq.Task{Type: "a", ID: "y1", Executor: "gpu"})...)
		sh.attempt(q, "a", "x1", failWith(errors.New("boom"+strings.Repeat("!", 200))))
		for filter, want := range map[string]string{
			"--type a": "y1 x1", "--state FAILED": "x1", "--executor gpu": "y1", "--id-prefix y": "y1", "--limit 1": "y1",
			"--error-contains boom": "x1", "--ended-after -1h": "x1", "--ended-before -1h": "",
		} {
			expect.Equal(t, filter, sh.listed(filter), want)
		}
		expect.Equal(t, "the lines of JSON", strings.Count(sh.ok("list --json").stdout, "\n"), defaultRows+3)
		expect.Equal(t, "the lines of the table", strings.Count(sh.ok("list").notes("More tasks match").stdout, "\n"), defaultRows+1)
		sh.ok("list --limit 0").omits("More tasks")
		sh.ok("list --type a --limit 2").prints(strings.Repeat("!", 200)).omits("More tasks")
		sh.ok("list --type b").notes(`There is no task of type "b"`)

		sh.process.columns = 100
		_, row, _ := strings.Cut(sh.ok("list --state failed").prints("!…").stdout, "\n")
		expect.Equal(t, "the row's width", utf8.RuneCountInString(strings.TrimSpace(row)), 100)
	})
}

func TestColumnsLineUpWithWideCharacters(t *testing.T) {
	each(t, func(_ *testing.T, sh shell) {
		sh.queue(dueq.Task{Type: "a", ID: "注文番号"}, dueq.Task{Type: "b", ID: "e\u0301"})
		o := sh.ok("list")
		o.require(strings.Contains(o.stdout, "注文番号  waiting") && strings.Contains(o.stdout, "e\u0301         waiting"), "aligned", "cells")
	})
}

func TestWorkersAndLanes(t *testing.T) {
	each(t, func(t *testing.T, sh shell) {
		q := sh.queue(dueq.Task{Type: "a", ID: "1", Policy: policy.Queue()}, dueq.Task{Type: "a", ID: "2", Policy: policy.Queue()})
		started := make(chan struct{}, 2)
		sh.work(q, func(context.Context, *dueq.Attempt) error {
			started <- struct{}{}
			<-t.Context().Done()
			return nil
		}, "a")
		<-started
		// A worker appears in the list at about the time of its first claim, so poll for both.
		for sh.ok("workers --json").stdout == "" || sh.ok("lanes --json").stdout == "" {
			time.Sleep(5 * time.Millisecond)
		}
		sh.ok("workers --json").has("types", `["a"]`).has("concurrency", "3")
		sh.ok("workers").prints("RUNNING", "/3")
		sh.ok("lanes").prints("a queue() 1 1 2 1")
		sh.ok("lanes --json").has("next.id", `"2"`).has("holders.0.id", `"1"`).has("policy", `"queue()"`)
		sh.ok("explain a 2").prints("dueq lanes")
		sh.fails(exitRefused, "delete a 1").notes("busy", "dueq cancel a 1")
	})
}

func TestAnInterruptedWait(t *testing.T) {
	each(t, func(t *testing.T, sh shell) {
		sh.ok("enqueue a 1")
		proxy := sh.server.Proxy(t)
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		proxy.Watch(func(args []string) {
			if strings.HasSuffix(args[0], "subscribe") {
				interrupt()
			}
		})
		sh.ctx = ctx
		sh.fails(exitInterrupted, "wait a 1 --url", proxy.URL()).notes("interrupted")
	})
}

func TestDoctorWarnsOfSettingsAndFailsOnlyForDamage(t *testing.T) {
	t.Parallel()
	sh := newShell(t, redistest.Real(t, "--maxmemory-policy", "allkeys-lru"))
	sh.ok("enqueue a 1")
	sh.ok("doctor").prints("maxmemory-policy is allkeys-lru", "a restart of Redis loses every task", "no worker is running", "has no damage")
	sh.ok("doctor --json").has("problems", "[]").has("warnings.0.kind", `"eviction"`).has("warnings.1.kind", `"persistence"`).
		has("servers.0.settings.appendonly", `"no"`)

	rdb := sh.server.Client(t)
	for name, value := range map[string]string{"maxmemory-policy": "noeviction", "appendonly": "yes"} {
		expect.Equal(t, "CONFIG SET's error", rdb.ConfigSet(t.Context(), name, value).Err(), nil)
	}
	sh.ok("doctor --json").has("warnings.0.kind", `"workers"`)
	expect.Equal(t, "CONFIG SET's error", rdb.ConfigSet(t.Context(), "maxmemory-policy", "volatile-lru").Err(), nil)
	sh.ok("doctor").prints("maxmemory-policy is volatile-lru", "give one lock two holders")

	indexes, _, err := rdb.ScanType(t.Context(), 0, "*", 1000, "zset").Result()
	expect.Equal(t, "SCAN's error", err, nil)
	expect.Equal(t, "DEL's error", rdb.Del(t.Context(), indexes...).Err(), nil)
	sh.run("doctor").exits(exitDamage).prints("DAMAGE").notes("is damaged")
}
