package redistest

import (
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"testing"

	"go.uber.org/goleak"
)

const (
	// parallelTests is the default of -parallel. It is more than a small machine's cores, since most
	// tests wait.
	parallelTests = 6
	// gcPercent trades memory for time: miniredis's Lua makes garbage fast.
	gcPercent = 400
)

// Main is the TestMain of a package that calls Target or Each. It sets the default of -parallel and runs the
// tests. It then stops the shared Clusters, calls each stop function, and fails if a goroutine is left.
func Main(m *testing.M, stop ...func()) { MainIgnoring(m, nil, stop...) }

// MainIgnoring is like Main, but ignores some goroutines. It is for tests of a library that leaves
// goroutines which nobody can end.
func MainIgnoring(m *testing.M, goroutines []goleak.Option, stop ...func()) {
	if err := flag.Set("test.parallel", fmt.Sprint(parallelTests)); err != nil {
		panic(err)
	}
	debug.SetGCPercent(gcPercent)
	goleak.VerifyTestMain(suite{m, append(stop, clusters.stop)}, goroutines...)
}

type suite struct {
	*testing.M
	stops []func()
}

func (s suite) Run() int {
	for _, stop := range s.stops {
		defer stop()
	}
	return s.M.Run()
}

// Each runs fn in parallel subtests, each with an empty server: on the Target,
// and on miniredis unless the tests are -short or on a Cluster.
func Each(t *testing.T, fn func(t *testing.T, s *Server)) {
	t.Helper()
	if !onCluster() && !testing.Short() {
		t.Run("miniredis", func(t *testing.T) {
			t.Parallel()
			fn(t, Mini(t))
		})
	}
	name := "redis"
	if onCluster() {
		name = "cluster"
	}
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		fn(t, Target(t))
	})
}

// Target returns the empty Redis that behaviour is tested on: a server as from Real, or a Cluster if
// $DUEQ_TEST_CLUSTER is set. The settings are pairs such as "--maxmemory", "20mb". A test that changes a
// setting in any other way must restore it, since Clusters without settings are reused by later tests.
func Target(t testing.TB, settings ...string) *Server {
	t.Helper()
	switch {
	case !onCluster():
		return Real(t, settings...)
	case len(settings) > 0:
		return steadyCluster(t, settings...)
	default:
		return clusters.lend(t)
	}
}

// NeedFunctions skips the test in a pass whose servers have no Functions.
func NeedFunctions(t testing.TB) {
	t.Helper()
	if evalOnly() {
		t.Skip("needs FCALL, which DUEQ_TEST_EVAL removes")
	}
}

func evalOnly() bool { return os.Getenv("DUEQ_TEST_EVAL") != "" }

func onCluster() bool { return os.Getenv("DUEQ_TEST_CLUSTER") != "" }
