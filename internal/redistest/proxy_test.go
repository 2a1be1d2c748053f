package redistest_test

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/dueq/dueq/internal/redistest"
)

// connect returns a client of the proxy that never resends.
func connect(t *testing.T, p *redistest.Proxy, protocol int) *redis.Client {
	t.Helper()
	rdb := redis.NewClient(&redis.Options{Addr: p.Addr(), Protocol: protocol, MaxRetries: -1})
	t.Cleanup(func() { rdb.Close() })
	must(t, rdb.Ping(t.Context()).Err())
	return rdb
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantValue(t *testing.T, rdb *redis.Client, key, want string) {
	t.Helper()
	if got, err := rdb.Get(t.Context(), key).Result(); got != want || err != nil {
		t.Errorf("GET %s = %.40q, %v; want %.40q", key, got, err, want)
	}
}

func TestDropReplySkipsNoScriptAndHappensOnce(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		p := redistest.NewProxy(t, s)
		rdb := connect(t, p, 3)
		incr := redis.NewScript("return redis.call('incr', 'n')")
		dropped := p.DropReply(func(args []string) bool { return strings.HasPrefix(args[0], "eval") })
		if incr.Run(t.Context(), rdb, nil).Err() == nil {
			t.Fatal("the reply arrived")
		}
		<-dropped
		wantValue(t, rdb, "n", "1")
		must(t, incr.Run(t.Context(), rdb, nil).Err())
		wantValue(t, rdb, "n", "2")
	})
}

func TestDropReplyFindsItsCommandInAPipeline(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		ctx := t.Context()
		p := redistest.NewProxy(t, s)
		for _, protocol := range []int{2, 3} {
			dropped := p.DropReply(func(args []string) bool { return args[0] == "incr" })
			rdb := connect(t, p, protocol)
			pipe := rdb.Pipeline()
			pipe.HSet(ctx, "hash", "a", "\r\n*2\r\n", "b", "")
			pipe.MGet(ctx, "missing")
			hash := pipe.HGetAll(ctx, "hash")
			incr := pipe.Incr(ctx, "n")
			if _, err := pipe.Exec(ctx); err == nil || incr.Val() != 0 {
				t.Errorf("RESP%d: INCR was answered: %v", protocol, incr)
			}
			<-dropped
			if got := hash.Val()["a"]; got != "\r\n*2\r\n" {
				t.Errorf("RESP%d: the reply before the dropped one = %q", protocol, got)
			}
		}
		wantValue(t, s.Client(t), "n", "2")
	})
}

func TestCutAndRestore(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		p := redistest.NewProxy(t, s)
		rdb := connect(t, p, 3)
		p.Cut()
		for _, connection := range []string{"old", "new"} {
			if rdb.Incr(t.Context(), "n").Err() == nil {
				t.Errorf("the %s connection works", connection)
			}
		}
		p.Restore()
		must(t, rdb.Incr(t.Context(), "n").Err())
		wantValue(t, rdb, "n", "1")
	})
}

func TestSwallowAndRestore(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		p := redistest.NewProxy(t, s)
		rdb := connect(t, p, 3)
		p.Swallow()
		impatient := rdb.WithTimeout(50 * time.Millisecond)
		for _, connection := range []string{"old", "new"} {
			if err := impatient.Incr(t.Context(), "n").Err(); !errors.Is(err, os.ErrDeadlineExceeded) {
				t.Errorf("on the %s connection: %v; want a timeout", connection, err)
			}
		}
		p.Restore()
		must(t, rdb.Incr(t.Context(), "n").Err())
		wantValue(t, rdb, "n", "1")
	})
}

func TestDropMessages(t *testing.T) {
	t.Parallel()
	for _, protocol := range []int{2, 3} {
		t.Run(fmt.Sprint("RESP", protocol), func(t *testing.T) {
			t.Parallel()
			ctx := t.Context()
			// Only a real server puts a message before the answer to a later PING.
			p := redistest.NewProxy(t, redistest.Real(t))
			rdb := connect(t, p, protocol)
			p.DropMessages(true)
			sub := rdb.Subscribe(ctx, "a", "b")
			defer sub.Close()
			expect := func(want string) {
				t.Helper()
				if got, err := sub.ReceiveTimeout(ctx, time.Minute); fmt.Sprint(got) != want {
					t.Fatalf("received %v, %v; want %s", got, err, want)
				}
			}
			expect("subscribe: a")
			expect("subscribe: b")
			must(t, rdb.Publish(ctx, "a", "lost").Err())
			must(t, sub.Ping(ctx, "alive"))
			expect("Pong<alive>")

			rdb.RPush(ctx, "list", "message", "a", "lookalike")
			if got := rdb.LRange(ctx, "list", 0, -1).Val(); len(got) != 3 {
				t.Errorf("a reply that resembles a message = %q", got)
			}

			p.DropMessages(false)
			must(t, rdb.Publish(ctx, "a", "kept").Err())
			expect("Message<a: kept>")
		})
	}
}

func TestWatchSeesCommandsAsSent(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		p := redistest.NewProxy(t, s)
		rdb := connect(t, p, 3)
		seen := make(chan []string, 2)
		p.Watch(func(args []string) { seen <- args })
		value := strings.Repeat("\x00\r\n$", 1<<18)
		must(t, rdb.Set(t.Context(), "key", value, 0).Err())
		if got := <-seen; !slices.Equal(got, []string{"set", "key", value}) {
			t.Errorf("saw %.40q", got)
		}
		wantValue(t, rdb, "key", value)
	})
}

func TestWatchRepliesSeesAlsoThoseThatAreDropped(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		p := redistest.NewProxy(t, s)
		rdb := connect(t, p, 3)
		seen := make(chan string, 1)
		p.WatchReplies(func(args, reply []string) { seen <- fmt.Sprint(args, reply) })
		p.DropReply(func([]string) bool { return true })
		if rdb.Echo(t.Context(), "hello").Err() == nil {
			t.Fatal("the reply arrived")
		}
		if got, want := <-seen, "[echo hello] [hello]"; got != want {
			t.Errorf("saw %s, want %s", got, want)
		}
	})
}
