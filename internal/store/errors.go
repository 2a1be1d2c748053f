package store

import (
	"errors"
	"fmt"
	"io"
	"net"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/dueq/dueq/lua"
)

// The answers of a server that lacks a function, and of one that lacks a command, without the code ERR.
const (
	functionMissing = "Function not found"
	unknownCommand  = "unknown command"
)

// These lists hold prefixes of error messages, without the code ERR. docs/architecture.md has a table
// of them, which also covers the errors that are in no list.
var (
	// slotMoving are the answers of a Cluster while a slot moves.
	slotMoving = []string{"TRYAGAIN", "ASK ", "MOVED "}

	// serverUnavailable are the answers of a server that temporarily cannot run scripts or accept
	// their writes. Redis gives each of these before a script has written anything.
	serverUnavailable = []string{
		"LOADING", "BUSY ", "max number of clients", "Script killed by user",
		"READONLY", "MASTERDOWN", "REDIRECT ", "UNBLOCKED", "NOREPLICAS", "MISCONF",
		"CLUSTERDOWN", "TRYAGAIN", "Script attempted to execute", "Script attempted to access a non local key",
		"Script attempted to access a slot not served",
	}

	// badData are the errors of a script that has met a value which it cannot use, and of an
	// argument that is larger than the server allows.
	badData = []string{
		"WRONGTYPE", "user_script:", "user_function:", "value is not", "hash value is not", "increment or decrement would overflow",
		"string exceeds maximum", "Protocol error",
		// miniredis begins every script error with this text.
		"Error compiling script",
	}
)

// IsOutage reports whether err means that Redis is temporarily unable to answer or to write.
func IsOutage(err error) bool {
	_, network := errors.AsType[net.Error](err)
	return network || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, redis.ErrPoolTimeout) || errors.Is(err, redis.ErrPoolExhausted) ||
		errors.Is(err, redis.ErrClusterTopologyUnhealthy) || hasPrefix(err, serverUnavailable...)
}

// IsBadData reports whether err is known to be about the call's own data, so that sending
// the call again will not help. It reports false for an unknown error.
func IsBadData(err error) bool { return hasPrefix(err, badData...) }

func hasPrefix(err error, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return redis.HasErrorPrefix(err, prefix) })
}

// explainFull adds advice to the error with which Redis refuses a write at maxmemory.
func explainFull(err error) error {
	if err == nil || !hasPrefix(err, "OOM ") {
		return err
	}
	return fmt.Errorf("no memory is left in Redis: raise its maxmemory, let workers run the backlog, or delete ended tasks "+
		"with DeleteMany or `dueq delete --state failed`; a shorter Retention and FailedRetention keep fewer: %w", err)
}

// withOrigin adds the file and line of Lua to an error that a script has raised.
func withOrigin(s *script, err error) error {
	if err != nil {
		if origin := lua.Origin(s.name, err.Error()); origin != "" {
			return fmt.Errorf("%w (%s)", err, origin)
		}
	}
	return err
}
