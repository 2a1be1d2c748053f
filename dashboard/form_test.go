package dashboard_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
)

func (s *site) pauses() string {
	s.t.Helper()
	stats, err := s.Stats(s.ctx)
	s.ok(err)
	return fmt.Sprintf("%q", stats.Paused)
}

func TestFormsTrimWhatIsPasted(t *testing.T) {
	each(t, func(s *site) {
		s.enqueue(dueq.Task{Type: "load", ID: "l-1"})
		s.get("enqueue").submit("Enqueue", "type", "report ", "id", "\u00a0r-1\u200b", "group", " acme", "depends_on", " load = l-1 \r\n\r\nload=l-1\t").omits("spelling")
		got := s.stored(dueq.Ref{Type: "report", ID: "r-1"}).Task
		expect.Equal(s.t, "the group", got.Group, "acme")
		expect.Equal(s.t, "the dependency", got.DependsOn[0], dueq.Dependency{Type: "load", ID: "l-1"})

		found := s.get("tasks").submit("Filter", "id", "r-1 ").says("exact match")
		expect.Equal(s.t, "the search's address", found.url.RawQuery, "id=r-1")
		s.get("pause").submit("Pause", "type", "report ").omits("spelling")
		expect.Equal(s.t, "the pauses", s.pauses(), `[{"report" ""}]`)
		s.get("set-schedule").submit("Set the schedule", "name", " nightly ", "cron", "@daily ", "tasks", `{"type": "a"}`)
		expect.Equal(s.t, "the schedule", s.schedule().Name, "nightly")
		s.get("set-quota").submit("Set the quota", "name", "bank ", "running", "1", "types", "a \r\n b")
		s.hasQuotas(`bank ["a" "b"] false "" 1 0 0s`)
	})
}

func TestNamesThatHaveSpacesStayReachable(t *testing.T) {
	each(t, func(s *site) {
		ref := s.enqueue(dueq.Task{Type: "report ", ID: " r-1 ", Group: "acme "})
		s.enqueue(dueq.Task{Type: "report", ID: "r-1", Group: "acme"})
		s.open(ref).follow("Edit…").submit("Save", "priority", "1").says("The task was edited: priority.")
		list := s.get("tasks", "type", ref.Type, "group", "acme ").submit("Filter")
		expect.Equal(s.t, "the list", strings.Join(list.ids(), ","), ref.ID)
		list.follow("Enqueue a task").submit("Enqueue", "priority", "7").is(http.StatusBadRequest).submit("Enqueue", "priority", "1")
		list.submit("Cancel…", "scope", "all").submit("Cancel the tasks").settled().says("2 tasks canceled.")
		expect.Equal(s.t, "its state", s.stateLabel(ref), "canceled")

		paused := s.get("tasks").submit("Filter", "type", ref.Type).follow("Pause…").submit("Pause")
		expect.Equal(s.t, "the pauses", s.pauses(), `[{"report " ""}]`)
		paused.submit("Resume")
		expect.Equal(s.t, "the pauses", s.pauses(), "[]")
		s.get("group", "name", "acme ").submit("Pause")
		expect.Equal(s.t, "the paused groups", strings.Join(s.pausedGroups(), ","), "acme ")

		s.ok(s.SetSchedule(s.ctx, dueq.Schedule{Name: "n ", Cron: "@daily", Tasks: []dueq.Task{{Type: "a"}}}))
		s.get("schedule", "name", "n ").follow("Edit…").submit("Set the schedule", "cron", "@hourly")
		expect.Equal(s.t, "the schedule", s.schedule().Name+s.schedule().Cron, "n @hourly")
		s.ok(s.SetQuota(s.ctx, dueq.Quota{Name: "q ", Types: []string{"a", "b "}, Running: 1}))
		s.get("set-quota", "name", "q ").submit("Set the quota", "running", "2")
		s.hasQuotas(`q  ["a" "b "] false "" 2 0 0s`)
	})
}

func TestAnErrorHasTheFormsWordsAndNamesTheTypo(t *testing.T) {
	each(t, func(s *site) {
		form := s.get("enqueue")
		for complaint, fields := range map[string][]string{
			`Depends on: the dependency "load:7" has no ID; write it as TYPE=ID`: {"depends_on", "load=6\r\nload:7"},
			`Depends on “{"typ": "load"}”: unknown field "typ"`:                  {"depends_on", `{"typ": "load"}`},
			"Max attempts: -1 is negative":                                       {"max_attempts", "-1"},
			"Shard key: too large":                                               {"shard_key", strings.Repeat("k", 600)},
			"Delay: Run at is set too":                                           {"delay", "1h 30m", "run_at", "2100-01-31 02:00:00 UTC"},
			"On failure: Priority: 9 is not between":                             {"on_failure", `{"type": "page", "priority": 9}`},
		} {
			form.submit("Enqueue", append(fields, "type", "report")...).is(http.StatusBadRequest).says(complaint).omits("invalid")
		}
		form.submit("Enqueue", "type", "report", "depends_on", "laod=7").says(`It depends on task "laod" "7", which is not registered`)
		s.get("tasks", "id", "a\x01").says(`ID: "a\x01" has a control character`)

		form = s.get("set-schedule")
		for complaint, second := range map[string]string{
			`"laod" names no task of this schedule`:   `{"type": "report", "depends_on": [{"type": "laod"}]}`,
			"in task 2, max_attempts: -1 is negative": `{"type": "report", "max_attempts": -1}`,
		} {
			form.submit("Set the schedule", "name", "n", "cron", "@daily", "tasks", `{"type": "load"}`+"\r\n"+second).is(http.StatusBadRequest).says(complaint)
		}
	})
}

func TestPausingWhatNobodyKnowsWarns(t *testing.T) {
	each(t, func(s *site) {
		s.enqueue(dueq.Task{Type: "report"})
		s.get("pause").submit("Pause", "type", "reprot").says("Paused type “reprot”.", "no worker handles it")
		s.get("pause").submit("Resume", "type", "report").says("Nothing was resumed")
		bad := s.get("pause").submit("Pause", "type", "report", "executor", "e\x01u").is(http.StatusBadRequest).says("Executor: ")
		expect.Equal(s.t, "the type after an error", bad.value("type"), "report")
	})
}

func TestResumingEverythingAsksAboutTheNarrowerPauses(t *testing.T) {
	each(t, func(s *site) {
		for _, taskType := range []string{"", "a", "b"} {
			s.ok(s.Pause(s.ctx, dueq.Scope{Type: taskType}))
		}
		question := s.get("pause").submit("Resume").says("Resume everything?", "Resume type “a”", "Resume type “b”")
		expect.Equal(s.t, "before the answer", s.pauses(), `[{"" ""} {"a" ""} {"b" ""}]`)
		s.ok(s.Pause(s.ctx, dueq.Scope{Type: "later"}))
		question.submit("Resume", "also", "type=b").says("Resumed everything, type “b”.")
		expect.Equal(s.t, "after it", s.pauses(), `[{"a" ""} {"later" ""}]`)
		s.post("resume").says("Resumed type “a”, type “later”.")
		expect.Equal(s.t, "after a request without a token", s.pauses(), "[]")
	})
}

func TestTwoEditsOfAScheduleConflict(t *testing.T) {
	eachWithReplicas(t, func(a, b *site) {
		a.ok(a.SetSchedule(a.ctx, dueq.Schedule{Name: "n", Cron: "@daily", Tasks: []dueq.Task{{Type: "a"}}}))
		mine, theirs := a.get("set-schedule", "name", "n"), b.get("set-schedule", "name", "n")
		a.ok(a.PauseSchedule(a.ctx, "n"))
		theirs.submit("Set the schedule", "cron", "@hourly").says("The schedule is set.")
		mine = mine.submit("Set the schedule", "cron", "@weekly").is(http.StatusConflict).says("someone else has changed", "Their cron @hourly")
		expect.Equal(a.t, "the stored cron", a.schedule().Cron, "@hourly")

		a.ok(a.DeleteSchedule(a.ctx, "n"))
		mine = mine.submit("Set the schedule").is(http.StatusConflict).says("someone else has deleted")
		a.get("schedules").says("No schedules yet")
		mine.submit("Set the schedule").says("The schedule is set.")
		expect.Equal(a.t, "the stored cron", a.schedule().Cron, "@weekly")
	})
}

func TestAChangeJustBeforeAScheduleIsStoredIsAConflictToo(t *testing.T) {
	t.Parallel()
	server := redistest.Target(t)
	other := newSite(t, server.URL())
	schedule := dueq.Schedule{Name: "n", Cron: "@daily", Tasks: []dueq.Task{{Type: "a"}}}
	other.ok(other.SetSchedule(other.ctx, schedule))
	s, held := heldReplica(t, server, "schedule", func() bool { return true })
	schedule.Cron = "@hourly"
	changed := make(chan error, 1)
	go func() {
		<-held.reached
		changed <- other.SetSchedule(other.ctx, schedule)
		held.release()
	}()
	s.get("set-schedule", "name", "n").submit("Set the schedule", "cron", "@weekly").is(http.StatusConflict).says("Their cron @hourly")
	s.ok(<-changed)
}

func TestTwoEditsOfAQuotaConflict(t *testing.T) {
	each(t, func(s *site) {
		s.ok(s.SetQuota(s.ctx, dueq.Quota{Name: "q", Running: 1}))
		mine := s.get("set-quota", "name", "q")
		s.ok(s.SetQuota(s.ctx, dueq.Quota{Name: "q", Running: 2}))
		mine = mine.submit("Set the quota", "running", "3").is(http.StatusConflict).says("which now allows 2 at a time")
		s.ok(s.DeleteQuota(s.ctx, "q", ""))
		mine = mine.submit("Set the quota").is(http.StatusConflict).says("has deleted")
		s.hasQuotas()
		mine.submit("Set the quota")
		s.hasQuotas(`q [] false "" 3 0 0s`)
	})
}

func TestFillingAGapCountsOnlyWhatItRegisters(t *testing.T) {
	each(t, func(s *site) {
		s.ok(s.SetSchedule(s.ctx, dueq.Schedule{Name: "n", Cron: "30 2,14 * * *", Tasks: []dueq.Task{{Type: "a"}, {Type: "b"}}}))
		fire := func(from, to string) *page {
			return s.get("schedule", "name", "n").submit("Fire the ticks…", "from", from, "to", to)
		}
		fire("2025-03-01", "2025-03-01").says("Fire 2 ticks?").submit("Fire").settled().says("2 ticks fired.")
		fire("2025-03-01", "2025-03-01").submit("Fire").settled().says("0 ticks fired, and 2 had all their tasks already.")
		s.ok(s.Delete(s.ctx, dueq.Ref{Type: "b", ID: "n@2025-03-01T14:30:00Z"}))
		fire("2025-03-01", "2025-03-02").submit("Fire").settled().says("3 ticks fired, and 1 had all its tasks already.")
		expect.Equal(s.t, "tasks", s.count(dueq.Filter{}), 8)

		fire("2d", time.Now().UTC().Format(time.DateOnly)).is(http.StatusOK).says("ticks?")
		question := fire("last week", "2025-03-03").is(http.StatusBadRequest).says("From: ").submit("Fire the ticks…", "from", "2025-03-03").says("Fire 2 ticks?")
		s.ok(s.SetSchedule(s.ctx, dueq.Schedule{Name: "n", Cron: "30 * * * *", Tasks: []dueq.Task{{Type: "a"}}}))
		question.submit("Fire").is(http.StatusConflict).says("Fire 13 ticks?", "Nothing was fired")
	})
}

func TestASearchFindsAnIDWithAShardKeyAtOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t, redistest.Target(t).URL())
	var tasks []dueq.Task
	for i := range 1100 {
		n := fmt.Sprint(i)
		tasks = append(tasks, dueq.Task{Type: "by-tenant", ID: "t-" + n, ShardKey: fmt.Sprint(i % 3)}, dueq.Task{Type: "by-user", ID: "u-" + n, ShardKey: n})
	}
	_, err := s.EnqueueMany(s.ctx, tasks)
	s.ok(err)
	for _, ref := range []dueq.Ref{{Type: "by-tenant", ID: "needle", ShardKey: "2"}, {Type: "by-user", ID: "pin", ShardKey: "rare"}} {
		s.enqueue(dueq.Task{Type: ref.Type, ID: ref.ID, ShardKey: ref.ShardKey, Delay: time.Hour})
		s.get("tasks", "id", ref.ID).says(ref.ID+" exact match", "shard key "+ref.ShardKey)
	}
}
