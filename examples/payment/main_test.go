package main

import (
	"log"
	"strings"
	"sync"
	"testing"

	"github.com/dueq/dueq/internal/redistest"
)

func TestMain(m *testing.M) { redistest.Main(m) }

const testOrders = 6

func checkRun(t *testing.T, url string) {
	var out strings.Builder
	err := run(t.Context(), url, "test", newOrders(testOrders), log.New(&out, "", 0))
	if err != nil || !strings.Contains(out.String(), "all 6 orders are settled, each charged once") {
		t.Errorf("got error %v after:\n%s", err, &out)
	}
}

func TestNeedsNoSetUp(t *testing.T) {
	t.Parallel()
	checkRun(t, "")
}

func TestReplicasShareABatch(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	var replicas sync.WaitGroup
	for range 2 {
		replicas.Go(func() { checkRun(t, server.URL()) })
	}
	replicas.Wait()
	if n, err := server.Client(t).HLen(t.Context(), "ledger-test").Result(); n != testOrders {
		t.Errorf("the ledger has %d charges (%v), want %d", n, err, testOrders)
	}
}
