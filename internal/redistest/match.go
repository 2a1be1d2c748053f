package redistest

import (
	"slices"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/dueq/dueq/lua"
)

// This file has the matchers with which a test picks out commands at a Proxy.
//
// A test must name the command that it means, and never take "the next one". When a call has had
// no answer for 250 ms, as happens under load, the store sends an outage probe, often on a new
// connection that begins with HELLO. A running worker also polls, sweeps, audits and reports
// its activity in the background.

// probeSource is the script of the store's outage probe.
const probeSource = "return 1"

// scripts caches a function that returns the script of each name, since lua.Source is slow.
var scripts sync.Map

type script struct{ source, sha string }

func scriptNamed(name string) script {
	build, _ := scripts.LoadOrStore(name, sync.OnceValue(func() script {
		source := lua.Source(name)
		return script{source, redis.NewScript(source).Hash()}
	}))
	return build.(func() script)()
}

// ScriptSource returns the text that the store sends for lua/<name>.lua.
func ScriptSource(name string) string { return scriptNamed(name).source }

// CallsScript returns a matcher for the commands that run lua/<name>.lua, as a script or as a function.
// The first call on a server matches more than once, since it is repeated when Redis lacks the code.
func CallsScript(name string) func(args []string) bool {
	s := scriptNamed(name)
	names := []string{s.sha, s.source}
	if function := lua.Function(name); function != "" {
		names = append(names, function)
	}
	if name == "exchange" {
		names = append(names, lua.RestartFunction())
	}
	return func(args []string) bool { return IsEval(args) && slices.Contains(names, args[1]) }
}

// IsEval reports whether a command runs any script or function, the outage probe included.
// It suits a test that imitates a server which runs no scripts at all.
func IsEval(args []string) bool {
	return args[0] == "eval" || args[0] == "evalsha" || args[0] == "fcall"
}

// BeginsCall reports whether a command is the one with which a call of a script begins, and not the
// one that repeats it after NOSCRIPT or a restart. A call begins twice on a server that lacks the library.
func BeginsCall(args []string) bool {
	return args[0] == "evalsha" || args[0] == "fcall" && args[1] != lua.RestartFunction()
}

// IsProbe reports whether a command is the store's outage probe.
func IsProbe(args []string) bool { return args[0] == "eval" && args[1] == probeSource }

// IsPeek reports whether a command is the one with which a worker begins its peek at a partition.
func IsPeek(args []string) bool {
	return args[0] == "zscore" && strings.Contains(args[1], ":workers:idle:")
}

// CallsAnyScript reports whether a command runs one of the scripts in lua/, which the outage probe does not.
func CallsAnyScript(args []string) bool { return IsEval(args) && !IsProbe(args) }
