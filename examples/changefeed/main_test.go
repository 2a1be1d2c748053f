package main

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/dueq/dueq/internal/redistest"
)

func TestMain(m *testing.M) { redistest.Main(m) }

func checkRun(t *testing.T, url string) {
	t.Helper()
	const want = `10000 changes to 50 records
search, by Executor: 10000 registrations became %d runs, and every record is the newest
partner, by URL: 10000 registrations became %d runs, and every record is the newest
`
	var out strings.Builder
	if err := run(t.Context(), url, &out); err != nil {
		t.Fatal(err)
	}
	var indexed, notified int
	if _, err := fmt.Sscanf(out.String(), want, &indexed, &notified); err != nil {
		t.Fatalf("%v in:\n%s", err, &out)
	}
	// How many changes share a run depends on the machine's speed.
	if min(indexed, notified) < records || max(indexed, notified) > changes/2 {
		t.Fatalf("want a run for each record, and most changes to share one:\n%s", &out)
	}
}

func TestNeedsNoSetUp(t *testing.T) {
	if testing.Short() {
		t.Skip("miniredis is slow with so many tasks")
	}
	checkRun(t, "")
}

func TestRunsTwiceOnOneRedis(t *testing.T) {
	url := redistest.Real(t).URL()
	checkRun(t, url)
	checkRun(t, url)
}

func TestReportsAStaleRecord(t *testing.T) {
	s := newSubsystem("search")
	s.store(record{ID: "product-1", Version: 2})
	s.store(record{ID: "product-1", Version: 1})
	if err := s.report(io.Discard, map[string]int{"product-1": 2}); err == nil {
		t.Fatal("an old version that arrived last went unnoticed")
	}
}
