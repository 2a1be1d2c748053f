package browser_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/dashboard"
	"github.com/dueq/dueq/internal/redistest"
)

// chromium is the one browser in which every test opens a tab. It is nil if there is none on PATH.
var chromium context.Context

// hang is a time limit that only turns a hang into a failure.
const hang = 3 * time.Minute

func TestMain(m *testing.M) {
	if err := runInChromium(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runInChromium(m *testing.M) error {
	path, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("CI") != "" {
		return err
	}
	if err == nil {
		allocator, release := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
			chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WSURLReadTimeout(hang),
			chromedp.Flag("no-sandbox", os.Getuid() == 0),
			chromedp.Flag("disable-background-networking", true),
			chromedp.Flag("disable-component-update", true),
			chromedp.Flag("no-proxy-server", true),
			// Chromium can reach no host but the tests' own servers.
			chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		)...)
		defer release()
		browser, quit := chromedp.NewContext(allocator)
		defer quit()
		if err := chromedp.Do(browser); err != nil {
			return fmt.Errorf("start %s: %w", path, err)
		}
		chromium = browser
	}
	m.Run()
	return nil
}

// A tab shows the dashboard of a queue, which is mounted under a prefix. It fails its test on an
// error in the console, such as a CSP violation, and on any request outside the dashboard.
//
// One test owns the tab. chromedp calls watch from its own goroutine, so mu guards allowedStatus
// and problems.
type tab struct {
	*dueq.Queue
	t     *testing.T
	ctx   context.Context
	root  string
	redis *redistest.Proxy

	mu sync.Mutex
	// allowedStatus is an HTTP status with which the test expects a request to fail.
	allowedStatus string
	problems      []string
}

func newTab(t *testing.T) *tab {
	t.Helper()
	if chromium == nil {
		t.Skip("chromium is not on PATH")
	}
	t.Parallel()
	b := &tab{t: t, redis: redistest.Real(t).Proxy(t)}
	var err error
	// A call that a test holds back must not time out.
	b.Queue, err = dueq.Open(t.Context(), b.redis.URL()+"?read_timeout="+hang.String(), dueq.Config{Logger: slog.New(slog.DiscardHandler)})
	b.ok(err)
	t.Cleanup(func() { b.Close() })

	pages, mux := dashboard.New(b.Queue, dashboard.Config{}), http.NewServeMux()
	t.Cleanup(func() { pages.Close() })
	mux.Handle("/admin/queue/", pages)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	b.root = server.URL + "/admin/queue/"

	ctx, closeTab := chromedp.NewContext(chromium, chromedp.WithNewBrowserContext(), chromedp.WithListener(b.watch))
	ctx, cancel := context.WithTimeout(ctx, hang)
	b.ctx = ctx
	t.Cleanup(func() {
		closeTab()
		cancel()
		b.mu.Lock()
		defer b.mu.Unlock()
		for _, problem := range b.problems {
			t.Error(problem)
		}
	})
	// Without focus emulation, only one tab at a time has the focus.
	_, err = chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
	b.ok(err)
	b.do(chromedp.EmulateViewport(wide, height))
	return b
}

const wide, narrow, height = 1280, 360, 800

func (b *tab) watch(event any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch e := event.(type) {
	case *runtime.EventExceptionThrown:
		b.problems = append(b.problems, "exception: "+e.ExceptionDetails.Text+" "+e.ExceptionDetails.Exception.Description)
	case *runtime.EventConsoleAPICalled:
		b.problems = append(b.problems, fmt.Sprintf("console.%s was called", e.Type))
	case *log.EventEntryAdded:
		if e.Entry.Level == log.EntryLevelError && !strings.Contains(e.Entry.Text, "status of "+b.allowedStatus+" ") {
			b.problems = append(b.problems, "console: "+e.Entry.Text+" "+e.Entry.URL)
		}
	case *network.EventRequestWillBeSent:
		if url := e.Request.URL; !strings.HasPrefix(url, b.root) && !strings.HasPrefix(url, "data:") {
			b.problems = append(b.problems, "a request left the dashboard: "+url)
		}
	}
}

func (b *tab) allowStatus(status int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.allowedStatus = fmt.Sprint(status)
}

func (b *tab) ok(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	b.ok(chromedp.Do(b.ctx, steps...))
}

func (b *tab) open(address string) {
	b.t.Helper()
	b.do(chromedp.Navigate(b.root + address))
}

// refreshQuickly makes the pages that are opened from now on refresh every 200 ms. Normally a
// page's interval grows with the machine's load.
func (b *tab) refreshQuickly() {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{
		Source: `{ const later = setTimeout; setTimeout = (wake) => later(wake, 200); }`,
	})
	b.ok(err)
}

// control is the XPath of the page's own link or button with a text.
func control(text string) string {
	return fmt.Sprintf(`(//main//*[self::a or self::button][normalize-space()=%q])[1]`, text)
}

// follow clicks on what a CSS selector or an XPath finds, and waits for the page that it leads to.
func (b *tab) follow(selector string) {
	b.t.Helper()
	if _, err := chromedp.RunResponse(b.ctx, chromedp.Click(selector)); err != nil {
		b.t.Fatalf("follow %s: %v", selector, err)
	}
}

func (b *tab) fill(field, text string) {
	b.t.Helper()
	b.do(chromedp.SendKeys(chromedp.CSS("main [name="+field+"]"), text))
}

func evaluate[T any](b *tab, expression string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression))
	b.ok(err)
	return value
}

// text returns an element's text, with each run of whitespace collapsed.
func (b *tab) text(selector string) string {
	b.t.Helper()
	return strings.Join(strings.Fields(evaluate[string](b, fmt.Sprintf(`document.querySelector(%q)?.innerText ?? ""`, selector))), " ")
}

func (b *tab) says(selector, want string) {
	b.t.Helper()
	if got := b.text(selector); !strings.Contains(got, want) {
		b.t.Fatalf("%s says %q, and not %q", selector, got, want)
	}
}

// eventuallySays waits until a refresh of the page makes an element contain a text.
func (b *tab) eventuallySays(selector, want string) {
	b.t.Helper()
	var got string
	defer func() {
		if !strings.Contains(got, want) {
			b.t.Logf("%s last said %q", selector, got)
		}
	}()
	b.until(selector+" says "+want, func() bool {
		got = b.text(selector)
		return strings.Contains(got, want)
	})
}

func (b *tab) until(what string, holds func() bool) {
	b.t.Helper()
	for !holds() {
		select {
		case <-b.ctx.Done():
			b.t.Fatalf("timed out waiting until %s", what)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func (b *tab) enqueue(tasks ...dueq.Task) {
	b.t.Helper()
	_, err := b.EnqueueMany(b.ctx, tasks)
	b.ok(err)
}

func (b *tab) count(f dueq.Filter) int {
	b.t.Helper()
	n, err := b.Count(b.ctx, f)
	b.ok(err)
	return n
}

// runInBackground runs a worker or a workload until the test ends.
func (b *tab) runInBackground(run func(context.Context) error) {
	stopped := make(chan error, 1)
	go func() { stopped <- run(b.t.Context()) }()
	b.t.Cleanup(func() { b.ok(<-stopped) })
}
