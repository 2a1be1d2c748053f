package embedded_test

import (
	"context"
	"fmt"
	"log"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/dueq/dueq/embedded"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func start(t *testing.T) (*embedded.Server, *redis.Client) {
	t.Helper()
	server, err := embedded.Start()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { server.Close() })
	opt, err := redis.ParseURL(server.URL())
	if err != nil {
		t.Fatal(err)
	}
	opt.MaxRetries = -1
	rdb := redis.NewClient(opt)
	t.Cleanup(func() { rdb.Close() })
	return server, rdb
}

func TestTimeRunsOnTopOfAdvances(t *testing.T) {
	t.Parallel()
	server, rdb := start(t)
	ctx := t.Context()
	readers := map[string]func() (time.Time, error){
		"command": func() (time.Time, error) { return rdb.Time(ctx).Result() },
		"script": func() (time.Time, error) {
			parts, err := rdb.Eval(ctx, "return redis.call('time')", nil).Int64Slice()
			if err != nil {
				return time.Time{}, err
			}
			return time.Unix(parts[0], parts[1]*1000), nil
		},
		"transaction": func() (time.Time, error) {
			tx := rdb.TxPipeline()
			now := tx.Time(ctx)
			_, err := tx.Exec(ctx)
			return now.Val(), err
		},
	}
	var offset time.Duration
	for _, step := range []time.Duration{0, time.Hour, 1500 * time.Microsecond} {
		server.Advance(step)
		offset += step
		for name, read := range readers {
			earliest := time.Now().Add(offset).Truncate(time.Microsecond)
			got, err := read()
			latest := time.Now().Add(offset)
			if err != nil || got.Before(earliest) || got.After(latest) {
				t.Errorf("TIME in a %s = %v, %v; want %v to %v", name, got, err, earliest, latest)
			}
		}
	}
}

func TestKeysExpireByThemselves(t *testing.T) {
	t.Parallel()
	_, rdb := start(t)
	ctx := t.Context()
	if err := rdb.Set(ctx, "key", 1, 30*time.Millisecond).Err(); err != nil {
		t.Fatal(err)
	}
	time.Sleep(60 * time.Millisecond) // the passing of time is what is under test
	if n, err := rdb.Exists(ctx, "key").Result(); n != 0 || err != nil {
		t.Errorf("EXISTS after the key's lifetime = %d, %v", n, err)
	}
}

func TestAdvanceExpiresKeys(t *testing.T) {
	t.Parallel()
	server, rdb := start(t)
	ctx := t.Context()
	server.Advance(24 * time.Hour)
	rdb.Set(ctx, "relative", 1, time.Hour)
	rdb.Set(ctx, "absolute", 1, 0)
	rdb.PExpireAt(ctx, "absolute", rdb.Time(ctx).Val().Add(time.Hour))
	for _, want := range []int64{2, 0} {
		server.Advance(40 * time.Minute)
		if n, err := rdb.DBSize(ctx).Result(); n != want || err != nil {
			t.Errorf("DBSIZE = %d, %v; want %d", n, err, want)
		}
	}
}

func TestAKeyLivesAsLongAsTheScriptThatWroteItExpects(t *testing.T) {
	t.Parallel()
	// Keys age in steps, so one may expire this much early.
	const ttl, tolerance = time.Hour, 100 * time.Millisecond
	const slowWrite = `
		for _ = 1, 1e7 do end
		local now = redis.call('time')
		redis.call('set', KEYS[1], 1, 'px', ARGV[1])
		return now`
	_, rdb := start(t)
	ctx := t.Context()
	written, err := rdb.WithTimeout(time.Minute).Eval(ctx, slowWrite, []string{"key"}, ttl.Milliseconds()).Int64Slice()
	if err != nil {
		t.Fatal(err)
	}
	left := rdb.PTTL(ctx, "key").Val()
	expires := rdb.Time(ctx).Val().Add(left)
	if early := time.Unix(written[0], written[1]*1000).Add(ttl).Sub(expires); early > tolerance {
		t.Errorf("the key expires %v early", early)
	}
}

func TestCloseEndsCallsInFlight(t *testing.T) {
	t.Parallel()
	server, rdb := start(t)
	ctx := t.Context()
	var running, done sync.WaitGroup
	done.Go(func() {
		if rdb.BLPop(ctx, 0, "never").Err() == nil {
			t.Error("BLPOP of a missing list succeeded")
		}
	})
	for range 4 {
		running.Add(1)
		done.Go(func() {
			script := func() error { return rdb.Eval(ctx, "return redis.call('time')", nil).Err() }
			if err := script(); err != nil {
				t.Error(err)
			}
			running.Done()
			for script() == nil {
				server.Advance(time.Second)
			}
		})
	}
	running.Wait()
	for range 2 {
		if err := server.Close(); err != nil {
			t.Error(err)
		}
	}
	done.Wait()
}

func Example() {
	server, err := embedded.Start()
	if err != nil {
		log.Panic(err)
	}
	defer server.Close()

	opt, err := redis.ParseURL(server.URL())
	if err != nil {
		log.Panic(err)
	}
	rdb := redis.NewClient(opt)
	defer rdb.Close()

	ctx := context.Background()
	rdb.Set(ctx, "offer", "10% off", time.Hour)
	fmt.Println("keys now:", rdb.DBSize(ctx).Val())
	server.Advance(2 * time.Hour)
	fmt.Println("keys two hours on:", rdb.DBSize(ctx).Val())
	// Output:
	// keys now: 1
	// keys two hours on: 0
}
