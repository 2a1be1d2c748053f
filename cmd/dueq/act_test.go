package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
)

func numbered(taskType string, n int) []dueq.Task {
	tasks := make([]dueq.Task, n)
	for i := range tasks {
		tasks[i] = dueq.Task{Type: taskType, ID: strconv.Itoa(i + 1)}
	}
	return tasks
}

func TestActionsOnOneTask(t *testing.T) {
	each(t, func(_ *testing.T, sh shell) {
		const task = " a 1 --shard-key eu"
		sh.ok("enqueue" + task)
		sh.fails(exitNotFound, "cancel a 1").notes("--shard-key")
		sh.fails(exitRefused, "rerun"+task).notes("it is waiting", "dueq run-now --shard-key eu a 1")

		for _, step := range []struct{ action, field, want string }{
			{"reschedule --at 2099-01-01T09:00:00+09:00", "due_at", `"2099-01-01T00:00:00Z"`},
			{"run-now", "cause", `"due"`},
			{"cancel", "state", `"canceled"`},
			{"rerun --at +1h", "cause", `"scheduled"`},
			{"complete", "cause", `"marked"`},
			{"rerun --even-if-complete", "cause", `"due"`},
			{"complete", "state", `"complete"`},
		} {
			sh.ok(step.action + task).prints(`task "a" "1" (shard key "eu") was `)
			sh.ok("show --json"+task).has(step.field, step.want)
		}
		sh.fails(exitRefused, "rerun"+task).notes("--even-if-complete")
		sh.fails(exitRefused, "cancel"+task).notes("it is complete")
		sh.ok("delete --json" + task).printsOnly(`{"action":"delete","matched":1,"changed":1}` + "\n")
		sh.fails(exitNotFound, "show"+task)
	})
}

func TestBulkActionsAskFirst(t *testing.T) {
	each(t, func(t *testing.T, sh shell) {
		sh.queue(append(numbered("a", 3), dueq.Task{Type: "b", ID: "other"})...)
		const plan = `3 tasks in the namespace "dueq" would be deleted.`

		sh.piping("y\n").fails(exitUsage, "delete --type a").notes(plan, "--yes")
		for _, answer := range []string{"", "\n", "n\n", "yesterday\n"} {
			sh.typing(answer).fails(exitRefused, "delete --type a").notes(plan+" By state: 3 waiting. Go ahead? [y/N]", "nothing was changed")
		}
		sh.ok("delete --type a --dry-run --yes").prints(plan)
		sh.ok("delete --type a --dry-run --json").has("matched", "3").has("changed", "0")
		expect.Equal(t, "the tasks", sh.listed(""), "1 2 3 other")

		sh.typing(" Y\r\n").ok("delete --type a").printsOnly("3 of 3 tasks deleted.\n").notes("(3/3)")
		expect.Equal(t, "the tasks", sh.listed(""), "other")
		sh.ok("cancel --type a").prints("No waiting, blocked or running task matches.").notes(`no task of type "a"`)
		sh.ok("delete --all --yes --json").has("changed", "1").notes("1 task in").omits("\r")
	})
}

func TestBulkActionsKeepToTheirFilters(t *testing.T) {
	each(t, func(t *testing.T, sh shell) {
		q := sh.queue(append(numbered("a", 4), dueq.Task{Type: "b", ID: "other", Delay: time.Hour})...)
		for id, text := range map[string]string{"1": "timeout", "2": "timeout", "3": "declined"} {
			sh.attempt(q, "a", id, failWith(dueq.Permanent(errors.New(text))))
		}
		sh.ok("rerun -y --error-contains timeout --at 2099-01-01T00:00:00Z --over 2h").prints("2 of 2 tasks rerun.")
		sh.ok("list --json --type a").prints(`"due_at":"2099-01-01T00:00:00Z"`, `"due_at":"2099-01-01T01:00:00Z"`)
		expect.Equal(t, "the failed", sh.listed("--state failed"), "3")

		sh.ok("run-now -y --type a").prints("3 of 3 tasks made due.")
		sh.ok("stats --json").has("total.due", "3")
		sh.ok("reschedule -y --id-prefix 4 --at +1d").prints("1 of 1 task rescheduled.")
		sh.ok("stats --json").has("total.due", "2")
		sh.ok("cancel -y --type a").prints("3 of 3 tasks canceled.")
		sh.ok("complete -y --state failed").prints("1 of 1 task marked complete.")
		sh.ok("delete -y --state canceled").prints("3 of 3 tasks deleted.")
		expect.Equal(t, "the tasks", sh.listed(""), "3 other")
		sh.ok("show b other --json").has("cause", `"scheduled"`)
	})
}

func TestRerunSpreadsTasksInOrderOfRegistration(t *testing.T) {
	each(t, func(t *testing.T, sh shell) {
		sh.queue(numbered("a", 3)...)
		sh.ok("cancel -y --all")
		sh.ok("rerun -y --all --at 2099-01-01T00:00:00Z --over 3h")
		expect.Equal(t, "the tasks by due time", sh.listed(""), "1 2 3")
		sh.ok("show a 3 --json").has("due_at", `"2099-01-01T02:00:00Z"`)
	})
}

func TestABulkActionSaysWhenTasksRefuse(t *testing.T) {
	each(t, func(_ *testing.T, sh shell) {
		sh.queue(dueq.Task{Type: "a", Delay: time.Hour}, dueq.Task{Type: "b", Delay: time.Hour})
		sh.ok("pause a")
		sh.run("run-now -y --type a").exits(exitRefused).prints("0 of 1 task")
		sh.ok("run-now -y --all").prints("1 of 2 tasks").notes("The others refused")
	})
}

// An interrupter is a stdin at which the operator presses Ctrl-C.
type interrupter struct {
	interrupt func()
	done      <-chan struct{}
}

func (i interrupter) Read([]byte) (int, error) {
	i.interrupt()
	<-i.done
	return 0, io.EOF
}

func TestAnInterruptedPromptChangesNothing(t *testing.T) {
	each(t, func(t *testing.T, sh shell) {
		sh.queue(numbered("a", 1)...)
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		asked := sh.typing("")
		asked.ctx, asked.process.stdin = ctx, interrupter{interrupt, t.Context().Done()}
		asked.fails(exitInterrupted, "delete --all")
		expect.Equal(t, "the tasks", sh.listed(""), "1")
	})
}

func TestAnInterruptedBulkActionCountsExactlyAndCanGoOn(t *testing.T) {
	t.Parallel()
	const total = 4000
	sh := newShell(t, redistest.Real(t))
	sh.queue(numbered("a", total)...)
	proxy := sh.server.Proxy(t)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var scripts atomic.Int32
	proxy.Watch(func(args []string) {
		if redistest.BeginsCall(args) && scripts.Add(1) == 15 {
			interrupt()
		}
	})
	interrupted := sh
	interrupted.ctx = ctx
	o := interrupted.run("cancel --type a --yes --json --url", proxy.URL()).exits(exitInterrupted).notes("The same command goes on")

	changed, _ := strconv.Atoi(jsonAt(t, o.stdout, "changed"))
	o.require(0 < changed && changed < total, "to stop", "halfway")
	sh.ok("stats --json").has("total.canceled", fmt.Sprint(changed))
	sh.ok("cancel --type a --yes --json").has("changed", fmt.Sprint(total-changed))
}

func TestPauseAndResume(t *testing.T) {
	each(t, func(_ *testing.T, sh shell) {
		sh.ok("enqueue a 1")
		sh.ok("pause a").printsOnly("Paused all tasks of type \"a\".\n")
		sh.ok("show a 1 --json").has("cause", `"paused"`)
		sh.ok("stats").prints(`Paused: all tasks of type "a".`)
		sh.ok("pause typo --executor gpu --json").has("paused.1", `{"type":"typo","executor":"gpu"}`).notes(`no task of type "typo"`)
		sh.ok("resume a").prints("Resumed")
		sh.ok("resume a").prints("There was no pause")
		sh.ok("show a 1 --json").has("cause", `"due"`)

		sh.ok("pause --all")
		sh.fails(exitRefused, "resume a").notes("a wider pause", "dueq resume --all")
		sh.ok("resume --all --json").has("paused", "[]")
		sh.ok("stats --json").has("paused", "[]")
	})
}

func TestUpgrade(t *testing.T) {
	each(t, func(t *testing.T, sh shell) {
		sh.fails(exitNotFound, "upgrade")
		rdb := sh.server.Universal(t)
		rdb.Set(sh.ctx, "dueq:meta", "format=1 partitions=1 id=released", 0)
		sh.queue(dueq.Task{Type: "email"})
		partition := strings.TrimSuffix(sh.server.MasterOf(t, "dueq:meta").Client(t).Keys(sh.ctx, "*:counters").Val()[0], "counters")
		rdb.ZAdd(sh.ctx, partition+"workers", redis.Z{Member: "old"})
		rdb.Set(sh.ctx, partition+"worker:old", `1 {"ID":"old","Host":"web-7","PID":42}`, 0)
		sh.fails(exitRefused, "upgrade").notes(`"web-7" (process 42)`)

		rdb.Del(sh.ctx, partition+"workers", partition+"worker:old")
		sh.ok("doctor").notes("has format 1", "dueq upgrade --help")
		sh.ok("upgrade").printsOnly("The namespace \"dueq\" has format 2.\n")
		sh.ok("upgrade --json").printsOnly(`{"namespace":"dueq","format":2}` + "\n")
		expect.Equal(t, "the format record", rdb.Get(sh.ctx, "dueq:meta").Val(), "format=2 partitions=1 id=released")
		sh.ok("doctor").omits("format 1")
	})
}
