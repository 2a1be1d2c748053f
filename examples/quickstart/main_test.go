package main

import (
	"strings"
	"testing"

	"github.com/dueq/dueq/internal/redistest"
)

func TestMain(m *testing.M) { redistest.Main(m) }

func checkRun(t *testing.T, url string) {
	t.Helper()
	const want = `ada: registered
bob: registered
ada: refused as a duplicate
ada: complete at attempt 1
bob: attempt 1 failed: the mail server is busy
bob: complete at attempt 2
`
	var out strings.Builder
	if err := run(t.Context(), url, &out); err != nil {
		t.Fatal(err)
	}
	if out.String() != want {
		t.Fatalf("got:\n%swant:\n%s", &out, want)
	}
}

func TestNeedsNoSetUp(t *testing.T) { checkRun(t, "") }

func TestRunsTwiceOnOneRedis(t *testing.T) {
	url := redistest.Real(t).URL()
	checkRun(t, url)
	checkRun(t, url)
}
