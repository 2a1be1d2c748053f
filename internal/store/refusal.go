package store

import (
	"errors"
	"io"
	"net"
	"slices"

	"github.com/redis/go-redis/v9"
)

// These lists hold the beginnings of errors, without the code ERR. docs/architecture.md has
// a table of them, with those that belong in no list.
var (
	// slotMoving are the answers of a Cluster while a slot moves.
	slotMoving = []string{"TRYAGAIN", "ASK ", "MOVED "}

	// serverUnavailable are the answers of a server that cannot run scripts, or take their
	// writes, for now. It gives each of them before a script has written anything.
	serverUnavailable = []string{
		"LOADING", "BUSY ", "max number of clients", "Script killed by user",
		"READONLY", "MASTERDOWN", "REDIRECT ", "UNBLOCKED", "NOREPLICAS", "MISCONF",
		"CLUSTERDOWN", "TRYAGAIN", "Script attempted to execute", "Script attempted to access a non local key",
		"Script attempted to access a slot not served",
	}

	// badData are the errors of a script that has met a value which it cannot use, and of an
	// argument that is larger than the server allows.
	badData = []string{
		"WRONGTYPE", "user_script:", "value is not", "hash value is not", "increment or decrement would overflow",
		"string exceeds maximum", "Protocol error",
		// miniredis words every error of a script this way.
		"Error compiling script",
	}
)

// IsOutage reports whether err means that Redis cannot answer, or cannot write, for now.
func IsOutage(err error) bool {
	_, network := errors.AsType[net.Error](err)
	return network || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, redis.ErrPoolTimeout) || errors.Is(err, redis.ErrPoolExhausted) ||
		errors.Is(err, redis.ErrClusterTopologyUnhealthy) || hasPrefix(err, serverUnavailable...)
}

// IsBadData reports whether err is known to be about the call's own data, so that sending
// the call again will not help. An unknown error is not.
func IsBadData(err error) bool { return hasPrefix(err, badData...) }

func hasPrefix(err error, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return redis.HasErrorPrefix(err, prefix) })
}
