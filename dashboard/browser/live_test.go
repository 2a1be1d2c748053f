package browser_test

import (
	"net/http"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
)

func TestARefreshKeepsFocusAndTypedText(t *testing.T) {
	b := newTab(t)
	b.refreshQuickly()
	b.enqueue(dueq.Task{Type: "email", ID: "first"})
	b.open("tasks")
	b.fill("error", "half a wo")
	b.enqueue(dueq.Task{Type: "a-type-before", ID: "second"})
	b.eventuallySays("table", "second")
	expect.Equal(t, "the field in focus", evaluate[string](b, `document.activeElement.name + "=" + document.activeElement.value`), "error=half a wo")

	b.do(chromedp.Focus(control("first")))
	b.ok(b.Delete(b.ctx, dueq.Ref{Type: "a-type-before", ID: "second"}))
	b.enqueue(dueq.Task{Type: "b", ID: "third"}, dueq.Task{Type: "c", ID: "fourth"})
	b.eventuallySays("table", "fourth")
	expect.Equal(t, "the link in focus", evaluate[string](b, `document.activeElement.textContent`), "first")
}

func TestASelectionHoldsThePageStill(t *testing.T) {
	b := newTab(t)
	b.refreshQuickly()
	b.enqueue(dueq.Task{Type: "email", ID: "first"})
	b.open("tasks")
	b.do(chromedp.Click(chromedp.CSS("#every")))
	b.says("#selected", "(1)")
	b.says("#live", "Held")
	b.enqueue(dueq.Task{Type: "email", ID: "second"})
	// The second of two refreshes begins once the first has been dealt with.
	const refreshes = `performance.getEntriesByType("resource").filter((entry) => entry.initiatorType === "fetch").length`
	before := evaluate[int](b, refreshes)
	b.until("it has asked twice", func() bool { return evaluate[int](b, refreshes) >= before+2 })
	expect.Equal(t, "the boxes", evaluate[string](b, `[...document.querySelectorAll("[name=ref]")].map((box) => box.checked).join()`), "true")

	b.do(chromedp.Click(chromedp.CSS("#every")))
	b.eventuallySays("table", "second")
}

func TestTheOverviewSaysWhenItIsStaleAndRecovers(t *testing.T) {
	b := newTab(t)
	b.refreshQuickly()
	b.allowStatus(http.StatusServiceUnavailable)
	b.enqueue(dueq.Task{Type: "email"})
	b.open("")
	b.redis.Cut()
	b.eventuallySays("#outage", "Redis is unavailable.")
	b.says(".tile.waiting b", "1")
	b.redis.Restore()
	b.enqueue(dueq.Task{Type: "email"})
	b.eventuallySays(".tile.waiting b", "2")
	b.says("#live", "Live")
}
