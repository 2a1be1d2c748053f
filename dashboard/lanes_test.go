package dashboard_test

import (
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/policy"
)

func TestEveryLaneIsFoundByPageAndByKey(t *testing.T) {
	each(t, func(s *site) {
		var tasks []dueq.Task
		for i := range 2 * 110 {
			tasks = append(tasks, dueq.Task{Type: "export", Policy: policy.Queue().Per("c" + strconv.Itoa(i/2))})
		}
		_, err := s.EnqueueMany(s.ctx, tasks)
		s.ok(err)

		first := s.get("lanes").follow("All lanes")
		second := first.follow("Next").omits("First Next")
		text := textOf(first.html) + textOf(second.html)
		for i := range 110 {
			lane := `per("c` + strconv.Itoa(i) + `")`
			expect.Equal(s.t, "rows of "+lane, strings.Count(text, lane), 1)
		}
		s.get("lanes").submit("Find", "key", "c109 ").says(`per("c109")`).omits(`per("c108")`)
		s.get("lanes").submit("Find", "type", "other", "key", "c109").says("No busy lane matches")
		s.get("lanes", "cursor", "nonsense").is(http.StatusBadRequest).says("Cursor")
	})
}
