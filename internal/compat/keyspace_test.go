package compat

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// transient matches the keys that a fenced process may still write. They expire, and hold no task data.
var transient = regexp.MustCompile(`\}:((guard|handles|worker|activity):.*|workers|lock)$`)

// A snapshot has every key's type and content as text, except for the transient keys.
type snapshot map[string]string

func (n *namespace) keys(pattern string) (all []string) {
	n.t.Helper()
	for _, master := range n.server.Masters() {
		rdb := master.Client(n.t)
		keys, err := rdb.Keys(n.t.Context(), pattern).Result()
		must(n.t, errors.Join(err, rdb.Close()))
		all = append(all, keys...)
	}
	return all
}

// snapshot reads the whole key space. Nothing may be writing to it.
func (n *namespace) snapshot() snapshot {
	n.t.Helper()
	s := snapshot{}
	for _, key := range n.keys("*") {
		if !transient.MatchString(key) {
			s[key] = n.read(key)
		} else if n.rdb.TTL(n.t.Context(), key).Val() == -1 {
			n.t.Fatalf("%q does not expire", key)
		}
	}
	return s
}

func (n *namespace) read(key string) string {
	n.t.Helper()
	ctx := n.t.Context()
	kind, err := n.rdb.Type(ctx, key).Result()
	must(n.t, err)
	var content any
	switch kind {
	case "string":
		content, err = n.rdb.Get(ctx, key).Result()
	case "hash":
		var fields map[string]string
		fields, err = n.rdb.HGetAll(ctx, key).Result()
		// The current code stamps a partition at its first call there, even if that call fails.
		if content = fields; strings.HasSuffix(key, "}:counters") {
			delete(fields, "stamp")
		}
	case "set":
		content, err = n.rdb.SMembersMap(ctx, key).Result()
	case "zset":
		content, err = n.rdb.ZRangeWithScores(ctx, key, 0, -1).Result()
	case "list":
		content, err = n.rdb.LRange(ctx, key, 0, -1).Result()
	default:
		err = fmt.Errorf("%q has the type %s", key, kind)
	}
	must(n.t, err)
	// Package fmt sorts the keys of a map.
	return fmt.Sprint(kind, " ", content)
}

// expectUnchanged fails the test if the key space differs from an earlier snapshot.
func (n *namespace) expectUnchanged(what string, before snapshot) {
	n.t.Helper()
	now := n.snapshot()
	all := maps.Clone(before)
	maps.Copy(all, now)
	var changes []string
	for _, key := range slices.Sorted(maps.Keys(all)) {
		if before[key] != now[key] {
			changes = append(changes, fmt.Sprintf("%q\n\twas %.500q\n\tis  %.500q", key, before[key], now[key]))
		}
	}
	if len(changes) > 0 {
		n.t.Fatalf("%s changed these keys:\n%s", what, strings.Join(changes, "\n"))
	}
}

// expirePresences removes every worker from Workers, as 15 seconds of silence would.
func (n *namespace) expirePresences() {
	n.t.Helper()
	for _, key := range n.keys("*}:worker:*") {
		must(n.t, n.rdb.Del(n.t.Context(), key).Err())
	}
}

// expireLeases makes every lease run out now. A test can thus use leases that are too long to
// run out by accident on a busy machine.
func (n *namespace) expireLeases() {
	n.t.Helper()
	ctx := n.t.Context()
	for _, key := range n.keys("*}:claims") {
		tokens, err := n.rdb.HKeys(ctx, key).Result()
		must(n.t, err)
		for _, token := range tokens {
			timers := strings.TrimSuffix(key, "claims") + "timers"
			must(n.t, n.rdb.ZAddXX(ctx, timers, redis.Z{Member: "C" + token, Score: 1}).Err())
		}
	}
}

// awaitTimers returns once every timer is due that was set for at most d from now.
func (n *namespace) awaitTimers(d time.Duration) {
	n.t.Helper()
	due := time.Now().Add(d)
	until(n.t, "the timers are due", func() bool { return n.rdb.Time(n.t.Context()).Val().After(due) })
}
