package browser_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/demo"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/policy"
)

var screenshots = flag.String("screenshots", "", "a `directory` in which to save a picture of every page")

// startDemo runs the demo workload, and returns once its batch is stuck.
func (b *tab) startDemo() {
	b.t.Helper()
	b.runInBackground(func(ctx context.Context) error { return demo.Run(ctx, b.Queue) })
	b.until("the batch is stuck", func() bool {
		return b.count(dueq.Filter{Type: "books:bank", State: dueq.Failed}) == 1 &&
			b.count(dueq.Filter{Type: "books:reconcile", State: dueq.Complete}) >= 13 &&
			b.count(dueq.Filter{Type: "books:report", State: dueq.Blocked}) >= 4
	})
}

func (b *tab) first(f dueq.Filter) dueq.Ref {
	b.t.Helper()
	for status, err := range b.List(b.ctx, f) {
		b.ok(err)
		return status.Ref
	}
	b.t.Fatalf("no task matches %+v", f)
	return dueq.Ref{}
}

func query(ref dueq.Ref) string {
	return url.Values{"type": {ref.Type}, "id": {ref.ID}, "shard_key": {ref.ShardKey}}.Encode()
}

// inspect opens a page, wide and narrow, and fails if it is wider than the window.
func (b *tab) inspect(name, page, heading string) {
	b.t.Helper()
	b.open(page)
	b.says("main h1", heading)
	b.inspectShown(name)
}

// inspectShown is inspect for the page that is open.
func (b *tab) inspectShown(name string) {
	b.t.Helper()
	for _, width := range []int64{narrow, wide} {
		b.do(chromedp.EmulateViewport(width, height))
		// A card clips what it has no room for, which would pass for fitting.
		if over := evaluate[[]string](b, `[document.documentElement, ...document.querySelectorAll(".card")]
			.filter((box) => box.scrollWidth > box.clientWidth + 1).map((box) => box.tagName + "." + box.className)`); len(over) > 0 {
			b.t.Errorf("at a width of %d, %s overflows in %v", width, name, over)
		}
		if *screenshots == "" {
			continue
		}
		b.ok(os.MkdirAll(*screenshots, 0o755))
		for _, scheme := range []string{"dark", "light"} {
			b.prefer(scheme)
			png, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			b.ok(err)
			b.ok(os.WriteFile(filepath.Join(*screenshots, fmt.Sprintf("%s-%d-%s.png", name, width, scheme)), png, 0o644))
		}
	}
}

func (b *tab) prefer(scheme string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	b.ok(err)
}

func TestEveryPageOfTheDemoFitsItsWindow(t *testing.T) {
	b := newTab(t)
	b.startDemo()
	blocked := b.first(dueq.Filter{Type: "books:report", State: dueq.Blocked})
	failed := b.first(dueq.Filter{Type: "books:bank", State: dueq.Failed})
	b.until("a lane is stuck", func() bool {
		stuck, err := b.Get(b.ctx, dueq.Ref{Type: "farm:purchase", ID: "purchase-91"})
		return err == nil && stuck.Cause == dueq.CauseRetrying
	})
	b.inspect("overview", "", "Overview")
	b.follow(control("farm:purchase"))
	b.says("main", "has refused the login")
	b.inspect("lane", "lanes?type=farm:purchase&id=purchase-92", "farm:purchase")
	b.inspect("tasks", "tasks", "Tasks")
	b.inspect("blocked", "task?"+query(blocked), blocked.ID)
	b.inspect("failed", "task?"+query(failed), failed.ID)
	b.inspect("schedules", "schedules", "Schedules")
	b.inspect("schedule", "schedule?name=nightly", "nightly")
	b.inspect("set-schedule", "set-schedule?name=nightly", "Edit nightly")
	b.inspect("fire-schedule", "fire-schedule?name=nightly&from=-7d", "ticks?")
	b.inspect("workers", "workers", "Workers")
	b.inspect("lanes", "lanes", "Busy lanes")
	b.until("the partners have tasks", func() bool {
		return b.count(dueq.Filter{Group: "grand-hotel", State: dueq.Running}) > 0 && b.count(dueq.Filter{Group: "night-owl"}) > 0
	})
	b.inspect("quotas", "quotas", "Quotas")
	b.inspect("set-quota", "set-quota?name=marketplace", "Edit the quota")
	b.inspect("override", "set-quota?name=partner&override=1", "Override the quota")
	b.inspect("delete-quota", "delete-quota?name=partner", "Delete the quota")
	b.inspect("groups", "groups", "Groups")
	b.inspect("group", "group?name=grand-hotel", "grand-hotel")
	b.inspect("paused-group", "group?name=night-owl", "night-owl")
	b.inspect("enqueue", "enqueue?priority=1", "Enqueue a task")
	b.inspect("pause", "pause", "Pause tasks")
	b.inspect("confirm", "confirm?verb=rerun&scope=all&type=books:bank", "Rerun 1 task?")
	b.until("a sale waits, and one is undone", func() bool {
		return b.count(dueq.Filter{Type: "machine:release", State: dueq.Complete}) == 1 &&
			b.count(dueq.Filter{Type: "machine:sell", State: dueq.Blocked}) == 1
	})
	awaiting, undone := dueq.Ref{Type: "machine:sell", ID: "sale-72"}, dueq.Ref{Type: "machine:sell", ID: "sale-71"}
	followUp := b.first(dueq.Filter{Type: "machine:release"})
	b.inspect("awaiting", "task?"+query(awaiting), awaiting.ID)
	b.inspect("undone", "task?"+query(undone), undone.ID)
	b.inspect("follow-up", "task?"+query(followUp), followUp.ID)
	b.inspect("afresh", "confirm?verb=rerun&ref="+url.QueryEscape(query(undone)), "Rerun 1 task?")
	b.inspect("edit", "edit?"+query(awaiting), "Edit machine:sell")
	b.inspect("edit-many", "confirm?verb=edit&scope=all&type=machine:sell", "Edit 2 tasks?")
	b.inspect("resolve", "resolve?type=bank:transfer&id=sale-72", "Resolve a task")
	b.allowStatus(404)
	b.inspect("error", "nowhere", "Not found")
}

// contrastOfZero is a script for the contrast ratio, by WCAG 2, between a table's zero and its card.
const contrastOfZero = `{
	const zero = document.querySelector(".zero"), opacity = getComputedStyle(zero).opacity;
	const channels = (colour) => colour.match(/[\d.]+/g).slice(0, 3).map((n) => n / 255);
	const luminance = (rgb) => rgb.reduce((sum, c, i) => sum + [.2126, .7152, .0722][i] * (c <= .04045 ? c / 12.92 : ((c + .055) / 1.055) ** 2.4), .05);
	const card = channels(getComputedStyle(zero.closest(".card")).backgroundColor);
	const text = channels(getComputedStyle(zero).color).map((c, i) => c * opacity + card[i] * (1 - opacity));
	Math.max(luminance(text) / luminance(card), luminance(card) / luminance(text));
}`

func TestLongNamesAndLargeTextStayLegibleOnAPhone(t *testing.T) {
	b := newTab(t)
	const long = "warehouse:export-the-orders-of-the-last-day-for-"
	b.ok(b.SetSchedule(b.ctx, dueq.Schedule{Name: "nightly ", Cron: "@yearly", Tasks: []dueq.Task{{Type: long + "europe"}, {Type: long + "asia "}}}))
	b.inspect("long-steps", "schedules", "Schedules")
	b.do(chromedp.EmulateViewport(narrow, height))
	expect.Equal(t, "the names that are cut off", evaluate[int](b,
		`[...document.querySelectorAll(".grid tbody th a")].filter((name) => name.scrollWidth > name.clientWidth).length`), 0)
	expect.Equal(t, "the visible marks of spaces", evaluate[int](b,
		`[...document.querySelectorAll(".space")].filter((mark) => mark.offsetWidth > 4 && mark.offsetHeight > 2).length`), 2)
	expect.Equal(t, "the menu's items that leave the window", evaluate[int](b, `{
		const items = [...document.querySelectorAll(".bar nav a")];
		items.forEach((item) => item.style.fontSize = "200%");
		items.filter((item) => item.getBoundingClientRect().right > document.documentElement.clientWidth).length;
	}`), 0)
}

func TestTheColoursFollowTheSystem(t *testing.T) {
	b := newTab(t)
	b.enqueue(dueq.Task{Type: "job"})
	b.open("")
	for scheme, light := range map[string]bool{"light": true, "dark": false} {
		b.prefer(scheme)
		red := evaluate[int](b, `Number(getComputedStyle(document.body).backgroundColor.match(/\d+/)[0])`)
		expect.Equal(t, "the "+scheme+" background is light", red > 128, light)
		if contrast := evaluate[float64](b, contrastOfZero); contrast < 4.5 {
			t.Errorf("the contrast of a zero in the %s scheme is %.1f", scheme, contrast)
		}
	}
}

func TestUsersTextStaysTextAndFits(t *testing.T) {
	b := newTab(t)
	markup := `<img src=x onerror=console.log(1)>"'/../?&#` + "\u202e"
	name := markup + strings.Repeat("W", 128-len(markup))
	task := dueq.Task{
		Type: name, ID: " " + name + name, ShardKey: name, Group: name, Executor: name, Payload: map[string]string{name: "</pre>" + name},
		Headers: map[string]string{name: name}, Policy: policy.Queue().Per(name),
	}
	ref := dueq.Ref{Type: task.Type, ID: task.ID, ShardKey: task.ShardKey}
	b.enqueue(task, dueq.Task{Type: name, ID: "next", DependsOn: dueq.Needs(ref)})
	w, err := dueq.NewWorker(b.Queue, dueq.WorkerConfig{Executor: name})
	b.ok(err)
	const failure = "line one\nline two\x00\x1b"
	w.Handle(name, func(ctx context.Context, a *dueq.Attempt) error {
		_, err := dueq.Step(ctx, a, name, func(context.Context) (string, error) { return "</pre>" + name, nil })
		return cmp.Or(err, dueq.Permanent(errors.New(name+failure)))
	})
	b.runInBackground(w.Run)
	_, err = b.Wait(b.ctx, ref)
	b.ok(err)
	b.ok(b.Pause(b.ctx, dueq.Scope{Type: name, Executor: name}))
	b.ok(b.SetSchedule(b.ctx, dueq.Schedule{Name: name, Cron: "@yearly", Tasks: []dueq.Task{{Type: name, ID: name}}}))
	b.ok(b.PauseGroup(b.ctx, name))
	b.ok(b.SetQuota(b.ctx, dueq.Quota{Name: name, Types: []string{name}, EachGroup: true, Running: 1e9, Starts: 1e9, Period: time.Hour}))
	b.ok(b.SetQuota(b.ctx, dueq.Quota{Name: name, Group: name, Running: 1e9}))

	shown, escaped := strings.ReplaceAll(name, "\u202e", `\u202e`), url.QueryEscape(name)
	b.inspect("text-overview", "?type="+escaped, shown)
	b.inspect("text-task", "task?"+query(ref), shown)
	b.says("#steps", shown)
	b.inspect("text-edit", "edit?"+query(ref), shown)
	b.follow(control("Save"))
	b.says("#notice", "Nothing was changed.")
	b.inspect("text-blocked", "task?id=next&type="+escaped, "next")
	b.inspect("text-schedules", "schedules", "Schedules")
	b.inspect("text-schedule", "schedule?name="+escaped, shown)
	b.inspect("text-quotas", "quotas", "Quotas")
	b.inspect("text-group", "group?name="+escaped, shown)
	b.follow(control("Edit…"))
	b.follow(control("Set the override"))
	b.says("#notice", "for group “"+shown+"” is set.")
	b.inspect("text-workers", "workers", "Workers")
	b.inspect("text-tasks", "tasks?type="+escaped+"&error="+url.QueryEscape(failure), shown)

	// A form must send back the filter and the name unchanged.
	b.do(chromedp.Click(chromedp.CSS("[name=scope][value=all]")))
	b.follow(control("Rerun…"))
	b.follow(control("Rerun"))
	b.says("#notice", "1 task rerun.")
	b.do(chromedp.Click(chromedp.CSS("[name=ref]")))
	b.follow(control("Delete…"))
	b.follow(control("Delete"))
	if _, err := b.Get(b.ctx, ref); !errors.Is(err, dueq.ErrNotFound) {
		t.Errorf("after its deletion, Get gives %v", err)
	}
}
