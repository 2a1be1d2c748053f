package redistest_test

import (
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
)

func TestMain(m *testing.M) { redistest.Main(m) }

func TestRealTakesArguments(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t, "--requirepass", "s3cret", "--maxmemory", "20mb")
	config, err := s.Client(t).ConfigGet(t.Context(), "maxmemory").Result()
	if err != nil || config["maxmemory"] != "20971520" {
		t.Errorf("CONFIG GET = %v, %v", config, err)
	}
	if want := "redis://:s3cret@" + s.Addr(); s.URL() != want || !s.Real() {
		t.Errorf("URL, Real = %q, %v; want %q, true", s.URL(), s.Real(), want)
	}
}

func TestNoClientBypassesAClustersProxyAndTheNextTestFindsItEmpty(t *testing.T) {
	t.Setenv("DUEQ_TEST_CLUSTER", "1")
	const keys = 30
	for _, name := range []string{"first", "next"} {
		t.Run(name, func(t *testing.T) {
			s := redistest.Target(t)
			proxy := s.Proxy(t)
			var seen atomic.Int64
			proxy.Watch(func(args []string) {
				if args[0] == "incr" {
					seen.Add(1)
				}
			})
			rdb, masters := proxy.Universal(t), map[*redistest.Server]bool{}
			for i := range keys {
				key := strconv.Itoa(i)
				master := s.MasterOf(t, key)
				masters[master] = true
				expect.Equal(t, "error", rdb.Incr(t.Context(), key).Err(), nil)
				expect.Equal(t, "value on its master", master.Client(t).Get(t.Context(), key).Val(), "1")
			}
			expect.Equal(t, "masters", len(masters), 3)
			expect.Equal(t, "commands seen", seen.Load(), keys)
		})
	}
}
