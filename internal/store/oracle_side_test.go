package store

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/dueq/dueq/internal/expect"
)

// A side is a Store in format 1 on a miniredis of its own. It is also its client's hook, which runs
// the side's scripts in place of the ones that the Store asks for. It makes one call at a time.
type side struct {
	*Store
	server *miniredis.Miniredis
	names  map[string]string // of the scripts, by the SHA-1 that the Store sends
	hashes map[string]string // of the side's scripts, by name
	// adapt, if set, stands between the Store and the scripts.
	adapt func(script string, args []any, run func(args []any) (any, error)) (any, error)

	resend    bool         // each script is sent twice, and its first reply is lost
	relaying  bool         // the Store may see the addresses in an answer
	unrelayed map[int]bool // the partitions that have asked for a relay
	cells     int          // the size of the last snapshot
	sent      [][]any      // the step's calls, each as a script's name and its arguments
}

func newSide(t *testing.T, sources scriptSources, partitions int) *side {
	s := &side{server: miniredis.RunT(t), names: map[string]string{}, hashes: map[string]string{}, unrelayed: map[int]bool{}}
	client := redis.NewClient(&redis.Options{Addr: s.server.Addr(), ReadTimeout: -1})
	t.Cleanup(func() { _ = client.Close() })
	client.AddHook(s)
	var err error
	for name, source := range sources {
		s.names[redis.NewScript(currentScripts()[name]).Hash()] = name
		s.hashes[name], err = client.ScriptLoad(t.Context(), source).Result()
		expect.Equal(t, "the error of loading "+name, err, nil)
	}
	record := newMeta(1, partitions, "oracle")
	expect.Equal(t, "Set's error", s.server.Set("oracle:meta", record.String()), nil)
	// Open cannot build a reserved pool, which would lack the hook, from a client of an unknown type.
	s.Store, err = Open(t.Context(), struct{ *redis.Client }{client}, Config{Namespace: "oracle"})
	expect.Equal(t, "Open's error", err, nil)
	t.Cleanup(func() { _ = s.Close() })
	for _, p := range s.partitions {
		p.senders.put(&sender{id: "sender"})
		s.server.HSet(p.prefix+"counters", "seq", "0", "stamp", fmt.Sprint(record.stamp))
	}
	return s
}

func (*side) DialHook(next redis.DialHook) redis.DialHook { return next }

func (*side) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (s *side) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if cmd.Name() != "evalsha" {
			return next(ctx, cmd)
		}
		// The command is EVALSHA, the SHA-1, the number of keys, two keys and the arguments.
		name, keys, args := s.names[fmt.Sprint(cmd.Args()[1])], cmd.Args()[2:5], cmd.Args()[5:]
		if name == "" {
			return fmt.Errorf("comparedScripts lacks the script of %v", cmd.Args())
		}
		s.sent = append(s.sent, slices.Concat([]any{name, keys[1]}, args))
		run := func(args []any) (any, error) {
			replaced := redis.NewCmd(ctx, slices.Concat([]any{"evalsha", s.hashes[name]}, keys, args)...)
			err := next(ctx, replaced)
			if err == nil && s.resend {
				err = next(ctx, replaced)
			}
			if err != nil {
				// Without its type, the error is one that the Store neither mends nor resends for.
				return nil, fmt.Errorf("script %s: %s", name, err.Error())
			}
			return replaced.Val(), nil
		}
		value, err := s.runAdapted(name, args, run)
		if err == nil && !s.relaying && args[0] == "sender" {
			value = s.withholdAddresses(s.partitionOfKey(fmt.Sprint(keys[1])), value)
		}
		cmd.(*redis.Cmd).SetVal(value)
		return err
	}
}

func (s *side) runAdapted(name string, args []any, run func([]any) (any, error)) (any, error) {
	if s.adapt == nil {
		return run(args)
	}
	return s.adapt(name, args, run)
}

// withholdAddresses takes the addresses out of a guarded script's reply. The Store would relay them in
// the background or against a real clock, so the comparison does that as a step of its own.
func (s *side) withholdAddresses(partition int, value any) any {
	values := newReply(value).values
	addresses, answer, _ := strings.Cut(fmt.Sprint(values[0]), ";")
	if addresses != "," {
		s.unrelayed[partition] = true
	}
	values[0] = ",;" + answer
	return values
}

// partitionOfKey returns the partition that a key is in, or -1.
func (s *side) partitionOfKey(key string) int {
	return slices.IndexFunc(s.partitions, func(p *partition) bool { return strings.HasPrefix(key, p.prefix) })
}

func (s *side) describeSent() string {
	var text strings.Builder
	for _, args := range s.sent {
		for _, arg := range args {
			switch value := arg.(type) {
			case *string:
				arg = *value
			case []byte:
				arg = string(value)
			}
			fmt.Fprintf(&text, " %.120q", fmt.Sprint(arg))
		}
		text.WriteString("\n")
	}
	return text.String()
}

// A cell is a place for one value in Redis: a field, a member, a position in a list or a whole string.
type cell struct {
	partition  int
	key, field string // the key is without its partition's prefix
}

// A snapshot is everything that a server stores, including the keys' times to live.
type snapshot map[cell]string

func (s *side) snapshot() snapshot {
	cells := make(snapshot, s.cells)
	for _, key := range s.server.Keys() {
		partition, name := s.partitionOfKey(key), key
		if partition >= 0 {
			name = key[len(s.partitions[partition].prefix):]
		}
		set := func(field, value string) { cells[cell{partition, name, field}] = value }
		if ttl := s.server.TTL(key); ttl != 0 {
			set("(time to live)", ttl.String())
		}
		// The reads below cannot fail, since the key exists and has their type.
		switch kind := s.server.Type(key); kind {
		case "string":
			value, _ := s.server.Get(key)
			set("(string)", value)
		case "hash":
			fields, _ := s.server.HKeys(key)
			for _, field := range fields {
				set(field, s.server.HGet(key, field))
			}
		case "list":
			items, _ := s.server.List(key)
			for i, item := range items {
				set(fmt.Sprintf("(item %d)", i), item)
			}
		case "set":
			members, _ := s.server.Members(key)
			for _, member := range members {
				set(member, "(member)")
			}
		case "zset":
			scores, _ := s.server.SortedSet(key)
			for member, score := range scores {
				set(member, "score "+strconv.FormatFloat(score, 'f', -1, 64))
			}
		default:
			set("(type)", kind)
		}
	}
	s.cells = len(cells)
	return cells
}
