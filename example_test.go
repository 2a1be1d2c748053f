package dueq_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/embedded"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/policy"
)

func Example() {
	ctx, stop := context.WithCancel(context.Background())
	server := must(embedded.Start()) // or any redis:// URL
	defer server.Close()
	q := must(dueq.Open(ctx, server.URL(), dueq.Config{}))
	defer q.Close()

	greet := dueq.Define[string](dueq.Task{Type: "greet"})
	must(q.Enqueue(ctx, greet.Task("user-1", "Ada")))

	w := must(dueq.NewWorker(q, dueq.WorkerConfig{}))
	greet.Handle(w, func(_ context.Context, _ *dueq.Attempt, name string) error {
		fmt.Println("Hello,", name)
		stop() // A service would run until it gets a signal.
		return nil
	})
	if err := w.Run(ctx); err != nil {
		panic(err)
	}
	// Output: Hello, Ada
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestReadmeShowsExample(t *testing.T) {
	t.Parallel()
	between := func(file, from, to string) string {
		_, rest, _ := strings.Cut(string(must(os.ReadFile(file))), from)
		text, _, found := strings.Cut(rest, to)
		if !found {
			t.Fatalf("%s has nothing between %q and %q", file, from, to)
		}
		return text
	}
	expect.Equal(t, "main", between("README.md", "\nfunc main() {\n", "\n}\n"), between("example_test.go", "\nfunc Example() {\n", "\n\t// Output:"))
	expect.Equal(t, "must", between("README.md", "\nfunc must", "\n}\n"), between("example_test.go", "\nfunc must", "\n}\n"))
}

// exampleQueue opens a Queue on an embedded server, with a Worker that is not running.
func exampleQueue() (q *dueq.Queue, w *dueq.Worker, closeAll func()) {
	server := must(embedded.Start())
	q = must(dueq.Open(context.Background(), server.URL(), dueq.Config{}))
	return q, must(dueq.NewWorker(q, dueq.WorkerConfig{})), func() {
		q.Close()
		server.Close()
	}
}

func ExampleQueue_Enqueue() {
	ctx := context.Background()
	q, _, closeAll := exampleQueue()
	defer closeAll()

	reminder := dueq.Task{Type: "remind", ID: "invoice-7", Delay: 24 * time.Hour}
	receipt := must(q.Enqueue(ctx, reminder))
	status := must(q.Get(ctx, receipt.Ref))
	fmt.Println(receipt.Outcome, status.State, status.Cause)

	receipt, err := q.Enqueue(ctx, reminder)
	fmt.Println(receipt.Outcome, errors.Is(err, dueq.ErrDuplicate))
	// Output:
	// created waiting scheduled
	// duplicate true
}

func ExampleQueue_List() {
	ctx := context.Background()
	q, _, closeAll := exampleQueue()
	defer closeAll()

	must(q.EnqueueMany(ctx, []dueq.Task{
		{Type: "remind", ID: "eu/1", Delay: 2 * time.Hour},
		{Type: "remind", ID: "us/1", Delay: time.Hour},
		{Type: "remind", ID: "eu/2", Delay: time.Hour},
	}))
	for status, err := range q.List(ctx, dueq.Filter{Type: "remind", IDPrefix: "eu/"}) {
		if err != nil {
			panic(err)
		}
		fmt.Println(status.ID)
	}
	// Output:
	// eu/2
	// eu/1
}

func ExampleQueue_WithLock() {
	ctx := context.Background()
	q, _, closeAll := exampleQueue()
	defer closeAll()

	err := q.WithLock(ctx, "order-7", func(context.Context) error {
		// A caller that does not have the holder's context is kept out.
		return q.TryWithLock(ctx, "order-7", func(context.Context) error { return nil })
	})
	fmt.Println(err)
	// Output: dueq: lock "order-7": held by another
}

func ExampleWorker_Execute() {
	ctx := context.Background()
	q, w, closeAll := exampleQueue()
	defer closeAll()

	square := dueq.Define[int](dueq.Task{Type: "square", Delay: time.Minute})
	square.Handle(w, func(_ context.Context, a *dueq.Attempt, n int) error { return a.SetResult(n * n) })

	// Should this process die after Enqueue, any worker runs the task in a minute.
	receipt := must(q.Enqueue(ctx, square.Task("", 12)))
	status := must(w.Execute(ctx, receipt.Ref))
	fmt.Println(status.State, string(must(status.ResultJSON())))
	// Output: complete 144
}

func ExampleAttempt_Checkpoint() {
	ctx := context.Background()
	q, w, closeAll := exampleQueue()
	defer closeAll()

	w.Handle("export", func(ctx context.Context, a *dueq.Attempt) error {
		var done int
		if _, err := a.LastCheckpoint(&done); err != nil {
			return err
		}
		for page := done + 1; page <= 3; page++ {
			if page == 3 && a.Number == 1 {
				return errors.New("connection reset")
			}
			fmt.Printf("attempt %d exports page %d\n", a.Number, page)
			if err := a.Checkpoint(ctx, page); err != nil {
				return err
			}
		}
		return nil
	})

	receipt := must(q.Enqueue(ctx, dueq.Task{Type: "export", Backoff: policy.Fixed(time.Minute)}))
	status, _ := w.Execute(ctx, receipt.Ref)
	fmt.Println(status.Reason)
	fmt.Println(must(w.Execute(ctx, receipt.Ref)).State)
	// Output:
	// attempt 1 exports page 1
	// attempt 1 exports page 2
	// attempt 1 of 20 failed: connection reset
	// attempt 2 exports page 3
	// complete
}

func ExampleStep() {
	ctx := context.Background()
	q, w, closeAll := exampleQueue()
	defer closeAll()

	w.Handle("invoice", func(ctx context.Context, a *dueq.Attempt) error {
		number, err := dueq.Step(ctx, a, "number", func(context.Context) (int, error) {
			fmt.Printf("attempt %d draws a number\n", a.Number)
			return 7, nil
		})
		if err != nil {
			return err
		}
		fmt.Printf("attempt %d sends invoice %d\n", a.Number, number)
		if a.Number == 1 {
			return errors.New("connection reset")
		}
		return nil
	})

	receipt := must(q.Enqueue(ctx, dueq.Task{Type: "invoice"}))
	_, err := w.Execute(ctx, receipt.Ref)
	fmt.Println(err)
	fmt.Println(must(w.Execute(ctx, receipt.Ref)).State)
	// Output:
	// attempt 1 draws a number
	// attempt 1 sends invoice 7
	// connection reset
	// attempt 2 sends invoice 7
	// complete
}

func ExampleAttempt_Await() {
	ctx := context.Background()
	q, w, closeAll := exampleQueue()
	defer closeAll()

	approval := dueq.Ref{Type: "approval", ID: "expense-7"}
	w.Handle("expense", func(ctx context.Context, a *dueq.Attempt) error {
		if err := a.Await(ctx, "manager", 72*time.Hour, dueq.Needs(approval)...); err != nil {
			return err
		}
		for answer, err := range a.Dependencies(ctx, "manager") {
			if err != nil {
				return err
			}
			fmt.Println("approved by", string(must(answer.ResultJSON())))
		}
		return nil
	})

	receipt := must(q.Enqueue(ctx, dueq.Task{Type: "expense"}))
	status, err := w.Execute(ctx, receipt.Ref)
	fmt.Println(status.State, errors.Is(err, dueq.ErrAwaiting))

	if err := q.Resolve(ctx, approval, "Ada"); err != nil {
		panic(err)
	}
	fmt.Println(must(w.Execute(ctx, receipt.Ref)).State)
	// Output:
	// blocked true
	// approved by "Ada"
	// complete
}

func ExampleAttempt_AwaitTasks() {
	ctx, stop := context.WithCancel(context.Background())
	q, w, closeAll := exampleQueue()
	defer closeAll()

	square := dueq.Define[int](dueq.Task{Type: "square"})
	square.Handle(w, func(_ context.Context, a *dueq.Attempt, n int) error { return a.SetResult(n * n) })
	w.Handle("table", func(ctx context.Context, a *dueq.Attempt) error {
		err := a.AwaitTasks(ctx, "squares", time.Hour, func(context.Context) ([]dueq.Task, error) {
			return []dueq.Task{square.Task("", 2), square.Task("", 3)}, nil
		})
		if err != nil {
			return err
		}
		defer stop()
		for child, err := range a.Dependencies(ctx, "squares") {
			if err != nil {
				return err
			}
			fmt.Println(string(must(child.ResultJSON())))
		}
		return nil
	})

	must(q.Enqueue(ctx, dueq.Task{Type: "table"}))
	if err := w.Run(ctx); err != nil {
		panic(err)
	}
	// Output:
	// 4
	// 9
}

func ExampleFailedTask() {
	ctx, stop := context.WithCancel(context.Background())
	q, w, closeAll := exampleQueue()
	defer closeAll()

	w.Handle("export", func(context.Context, *dueq.Attempt) error { return dueq.Permanent(errors.New("no such table")) })
	dueq.Define[dueq.FailedTask](dueq.Task{Type: "alert"}).Handle(w, func(_ context.Context, _ *dueq.Attempt, f dueq.FailedTask) error {
		fmt.Printf("%s %s has failed (%s): %s\n", f.Type, f.ID, f.Cause, f.Error)
		stop()
		return nil
	})

	must(q.Enqueue(ctx, dueq.Task{Type: "export", ID: "2040-01", OnFailure: &dueq.Task{Type: "alert"}}))
	if err := w.Run(ctx); err != nil {
		panic(err)
	}
	// Output: export 2040-01 has failed (permanent): no such table
}

func ExampleQueue_Edit() {
	ctx := context.Background()
	q, _, closeAll := exampleQueue()
	defer closeAll()

	receipt := must(q.Enqueue(ctx, dueq.Task{Type: "remind", Payload: "ada@example,com", Delay: time.Hour}))
	err := q.Edit(ctx, receipt.Ref, func(old *dueq.Status, t *dueq.Task) error {
		var address string
		if err := old.DecodePayload(&address); err != nil {
			return err
		}
		t.Payload = strings.ReplaceAll(address, ",", ".")
		return nil
	})
	if err != nil {
		panic(err)
	}
	status := must(q.Get(ctx, receipt.Ref))
	fmt.Println(status.Cause, string(must(status.PayloadJSON())))
	// Output: scheduled "ada@example.com"
}
