package redistest_test

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/dueq/dueq/internal/redistest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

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
