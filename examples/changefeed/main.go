// Changefeed passes a burst of 10,000 changes to 50 records on to two subsystems
// without flooding them: a search index by Executor, and a partner by URL.
//
// It runs on an embedded server, unless DUEQ_URL names a Redis.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/embedded"
	"github.com/dueq/dueq/policy"
)

const (
	records   = 50
	changes   = 10_000
	batchSize = 500
)

type record struct {
	ID      string `json:"id"`
	Version int    `json:"version"`
}

// debounce sends a record once it has been quiet for 200 ms, and at least once a
// second while it keeps changing.
func debounce(r record, t *dueq.Task) {
	t.Mode = dueq.Update(r.ID).Within(time.Second)
	t.Delay = 200 * time.Millisecond
}

var reindex = dueq.Define(dueq.Task{Type: "record:reindex", Executor: "search"}, debounce)

func notifyAt(url string) dueq.Definition[record] {
	// Without Per, the lane's key is the URL, so the partner gets at most four calls at a time.
	return dueq.Define(dueq.Task{Type: "record:notify", URL: url, Policy: policy.Limit(4)}, debounce)
}

func main() {
	if err := run(context.Background(), os.Getenv("DUEQ_URL"), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, url string, out io.Writer) error {
	if url == "" {
		server, err := embedded.Start()
		if err != nil {
			return err
		}
		defer server.Close()
		url = server.URL()
	}
	q, err := dueq.Open(ctx, url, dueq.Config{Namespace: "changefeed"})
	if err != nil {
		return err
	}
	defer q.Close()

	// An interrupted run leaves tasks behind, with stale data and the address of its own partner.
	if _, err := q.DeleteMany(ctx, dueq.Filter{}); err != nil {
		return err
	}

	search, partner := newSubsystem("search, by Executor"), newSubsystem("partner, by URL")
	secret := newSecret()
	endpoint := serve(partner, secret)
	defer endpoint.Close()
	indexer, err := newIndexer(q, search)
	if err != nil {
		return err
	}
	notifier, err := newNotifier(q, endpoint.URL, secret)
	if err != nil {
		return err
	}

	working, stop := context.WithCancel(ctx)
	stopped := make(chan error, 2)
	go func() { stopped <- indexer.Run(working) }()
	go func() { stopped <- notifier.Run(working) }()
	newest, err := burst(ctx, q, reindex, notifyAt(endpoint.URL+"/records"))
	stop()
	if err := errors.Join(err, <-stopped, <-stopped); err != nil {
		return err
	}

	fmt.Fprintf(out, "%d changes to %d records\n", changes, len(newest))
	return errors.Join(search.report(out, newest), partner.report(out, newest))
}

// burst registers every change with every feed, and waits for the resulting tasks. It returns each
// record's newest version.
func burst(ctx context.Context, q *dueq.Queue, feeds ...dueq.Definition[record]) (map[string]int, error) {
	newest := map[string]int{}
	refs := map[dueq.Ref]bool{}
	for range changes / batchSize {
		var tasks []dueq.Task
		for i := range batchSize {
			id := fmt.Sprintf("product-%d", i%records)
			newest[id]++
			for _, feed := range feeds {
				tasks = append(tasks, feed.Task("", record{ID: id, Version: newest[id]}))
			}
		}
		receipts, err := q.EnqueueMany(ctx, tasks)
		if err != nil {
			return nil, err
		}
		for _, receipt := range receipts {
			refs[receipt.Ref] = true
		}
	}
	for ref := range refs {
		if _, err := q.Wait(ctx, ref); err != nil {
			return nil, err
		}
	}
	return newest, nil
}
