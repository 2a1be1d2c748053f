package dashboard_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
)

func TestAGroupOfAnyNameIsPausedResumedAndCanceledOnItsPage(t *testing.T) {
	each(t, func(s *site) {
		s.enqueue(dueq.Task{Type: "email"})
		groups := []string{"a/b", "..", "<x>", "{a} *", " ", "a&group=+%"}
		for _, group := range groups {
			s.enqueue(dueq.Task{Type: "email", Group: group})
			s.attempt(s.enqueue(dueq.Task{Type: "export", Group: group}), succeed)
		}
		for i, group := range groups {
			p := s.get("group", "name", group).says("email 1 0 0 0 0 0 0 export 0 0 0 1 0 0 0").submit("Pause").says("is paused.")
			expect.Equal(s.t, "the paused groups", fmt.Sprintf("%q", s.pausedGroups()), fmt.Sprintf("[%q]", group))
			p = p.submit("Resume").says("is resumed.")
			expect.Equal(s.t, "the number of paused groups", len(s.pausedGroups()), 0)

			p.follow("Its tasks").says("All 2 that match", "waiting 1")
			p.follow("Cancel its tasks…").says("Cancel 1 task?").submit("Cancel the task").settled().says("1 task canceled.")
			expect.Equal(s.t, "the group's canceled tasks", s.count(dueq.Filter{Group: group, State: dueq.Canceled}), 1)
			expect.Equal(s.t, "all canceled tasks", s.count(dueq.Filter{State: dueq.Canceled}), i+1)
		}
		s.get("group", "name", "nobody").says("This group has no tasks").omits("Cancel its tasks")
		s.get("group", "name", "a\nb").is(http.StatusBadRequest).says(`Group: "a\nb" has a control character`)
		s.get("tasks", "group", "a\nb").is(http.StatusBadRequest).says(`Group: "a\nb" has a control character`)
	})
}

func (s *site) pausedGroups() []string {
	s.t.Helper()
	stats, err := s.Stats(s.ctx)
	s.ok(err)
	return stats.PausedGroups
}

func TestAnEmptyGroupNeverMeansEveryGroup(t *testing.T) {
	each(t, func(s *site) {
		s.seed()
		before := s.contents()
		for _, action := range [][]string{
			{"pause-group"}, {"resume-group"}, {"confirm", "verb", "cancel", "scope", "all"},
			{"act", "verb", "cancel", "scope", "all"}, {"act", "verb", "delete", "scope", "all"},
			{"set-quota", "name", "tenant", "each_group", "on", "running", "1", "replace", "1"}, {"delete-quota", "name", "tenant"},
		} {
			s.post(action[0], append(action[1:], "group", "")...).is(http.StatusBadRequest).says("Group")
		}
		s.post("pause-group").is(http.StatusBadRequest)
		s.get("delete-quota", "name", "tenant", "group", "").is(http.StatusBadRequest)
		s.get("group", "name", "").says("Open any other by its name").omits("Cancel")
		expect.Equal(s.t, "the contents", s.contents(), before)

		// The filter's form sends its blank fields, and those are no condition.
		s.get("tasks").submit("Filter").submit("Delete…", "scope", "all").says("Delete 2 tasks?")
	})
}

func TestTheOverviewLeadsToEveryPausedGroup(t *testing.T) {
	each(t, func(s *site) {
		for i := range 51 {
			s.ok(s.PauseGroup(s.ctx, fmt.Sprintf("g%02d", i)))
		}
		overview := s.get("").says("Paused: group “g00”.").omits("g03")
		overview.follow("48 more groups").says("g49").follow("Next").submit("Resume").says("Group “g50” is resumed.")
		expect.Equal(s.t, "the number of paused groups", len(s.pausedGroups()), 50)
	})
}

func TestAGroupIsGivenFilteredAndEditedInTheForms(t *testing.T) {
	each(t, func(s *site) {
		s.enqueue(dueq.Task{Type: "email", ID: "other", Group: "acme2"})
		ref := dueq.Ref{Type: "email", ID: "own"}
		task := s.get("group", "name", "acme").follow("Enqueue a task").submit("Enqueue", "type", ref.Type, "id", ref.ID).says("Group acme")
		s.get("tasks").says("group acme2").submit("Filter", "group", "acme").says("own").omits("other")
		s.get("tasks", "group", "acme", "id", "o").submit("Edit…", "scope", "all").says("Edit 1 task?", "Group acme").
			submit("Edit", "set_group", "acorn").settled().says("1 task edited.")
		expect.Equal(s.t, "the group", s.stored(ref).Task.Group, "acorn")
		task.follow("Edit…").submit("Save", "group", "").says("The task was edited: group.")
		expect.Equal(s.t, "the group", s.stored(ref).Task.Group, "")
	})
}

func TestAHeldTaskLeadsToItsGroupsQuotas(t *testing.T) {
	each(t, func(s *site) {
		s.ok(s.SetQuota(s.ctx, dueq.Quota{Name: "tenant", EachGroup: true, Running: 1}))
		s.ok(s.SetQuota(s.ctx, dueq.Quota{Name: "bank", Types: []string{"charge"}, Running: 5}))
		refs := s.enqueueN(2, dueq.Task{Type: "charge", Group: "acme"})
		s.attempt(refs[0], func(context.Context, *dueq.Attempt) error {
			w, err := dueq.NewWorker(s.Queue, dueq.WorkerConfig{})
			s.ok(err)
			w.Handle("charge", func(context.Context, *dueq.Attempt) error { return nil })
			_, err = w.ExecuteNext(s.ctx)
			expect.Equal(s.t, "the error of a worker that finds the second task held back", errors.Is(err, dueq.ErrNotFound), true)
			s.get("quotas").says("5 at a time 1 of 5", "1 at a time 1 without an override full for a group")
			s.get("group", "name", "other").says("1 of 5", "0 of 1").omits("full")
			group := s.open(refs[1]).says("waiting for quota \"tenant\"", refs[0].ID, "It has a share of the quota tenant.").follow("acme")
			group.says("1 of 1 full").follow("Override…").submit("Set the override", "running", "4").says("4 at a time 1 of 4").omits("full")
			return nil
		})
	})
}
