// Package store keeps dueq's data in Redis. It is the only package that knows
// keys and calls scripts. docs/architecture.md has the layout.
package store

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/dueq/dueq/internal/connect"
)

// Format is the version of the stored data in a new namespace. This code also works on earlier ones.
const Format = 2

// MaxPartitions is the most partitions that a namespace may have.
const MaxPartitions = 1024

const clusterPartitions = 16

var (
	// ErrClosed is the error of every call after Close.
	ErrClosed = errors.New("the queue is closed")
	// ErrNoNamespace says that a namespace which must exist does not.
	ErrNoNamespace = errors.New("it does not exist, and MustExist is set")
	// ErrConflict says that a namespace cannot be opened as configured.
	ErrConflict = errors.New("it cannot be opened")
)

// Config says which namespace to open, and how.
type Config struct {
	Namespace    string
	MustExist    bool
	Partitions   int // 0 adopts what is stored, or the server's default
	WaitReplicas int
	// RelayFailed hears that messages could not be carried between two partitions for now.
	RelayFailed func(from, to int, err error)
}

// Store is one namespace.
type Store struct {
	// shared is the application's client. reserved has a pool of its own, for the
	// calls that must get through when the application has exhausted shared's.
	shared, reserved redis.UniversalClient
	ownsReserved     bool

	waitReplicas int
	prefix       string
	id           string
	format       atomic.Int64 // as last read
	partitions   []*partition
	wake         *feed
	ended        *feed
	relays       relays

	life    context.Context
	end     context.CancelCauseFunc
	closing sync.Once
}

type partition struct {
	prefix  string
	senders senders
	batcher batcher
}

// Open opens a namespace, and creates it if it is new.
func Open(ctx context.Context, rdb redis.UniversalClient, cfg Config) (*Store, error) {
	s := &Store{shared: rdb, reserved: rdb, waitReplicas: cfg.WaitReplicas, prefix: escape(cfg.Namespace) + ":"}
	stored, err := Detach(ctx, func() (meta, error) { return s.loadMeta(ctx, cfg) })
	if err != nil {
		return nil, err
	}
	s.id = stored.id
	s.format.Store(int64(stored.format))
	for _, prefix := range partitionPrefixes(s.prefix, stored.partitions) {
		s.partitions = append(s.partitions, &partition{prefix: prefix})
	}
	if reserved, ok := connect.Reserve(rdb); ok {
		s.reserved, s.ownsReserved = reserved, true
	}
	s.relays.failed, s.relays.again = cfg.RelayFailed, map[hop]bool{}
	s.life, s.end = context.WithCancelCause(context.Background())
	s.wake = &feed{store: s, channel: s.prefix + "wake"}
	s.ended = &feed{store: s, channel: s.prefix + "ended"}
	return s, nil
}

// Close ends the store's own connections. It leaves the application's client open.
func (s *Store) Close() (err error) {
	s.closing.Do(func() {
		s.end(ErrClosed)
		if s.ownsReserved {
			err = s.reserved.Close()
		}
	})
	return err
}

// Life is a context that ends when the store is closed.
func (s *Store) Life() context.Context { return s.life }

// ID tells this namespace from every other, even one of the same name elsewhere.
func (s *Store) ID() string { return s.id }

// Partitions returns how many partitions the namespace has.
func (s *Store) Partitions() int { return len(s.partitions) }

// EvictionPolicy returns the maxmemory-policy under which Redis may evict keys,
// or "" if it will not, or does not say.
func (s *Store) EvictionPolicy(ctx context.Context) string {
	info, _ := Detach(ctx, func() (map[string]map[string]string, error) {
		return s.shared.InfoMap(ctx, "memory").Result()
	})
	memory := info["Memory"]
	if policy := memory["maxmemory_policy"]; policy != "noeviction" && memory["maxmemory"] != "0" {
		return policy
	}
	return ""
}

// RandomID returns up to 26 random letters and digits, of five bits each.
func RandomID(length int) string { return strings.ToLower(rand.Text()[:length]) }
