// Package store keeps dueq's data in Redis. It is the only package that knows
// keys and calls scripts. docs/architecture.md has the layout.
package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/dueq/dueq/internal/async"
	"github.com/dueq/dueq/internal/connect"
	"github.com/dueq/dueq/internal/errs"
)

// Format is the version of the stored data in a new namespace. This code also works on earlier ones.
const Format = 2

// MaxPartitions is the most partitions that a namespace may have.
const MaxPartitions = 1024

const clusterPartitions = 16

var (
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
	Log          *slog.Logger
	// RelayFailed hears that messages could not be carried between two partitions for now.
	RelayFailed func(from, to int, err error)
}

// Store is one namespace.
type Store struct {
	// shared is the application's client. reserved has a pool of its own, for the
	// calls that must get through when the application has exhausted shared's.
	shared, reserved redis.UniversalClient
	ownsReserved     bool
	// reader is for reading keys without a script. It is shared, unless that could answer
	// from a cache or a replica.
	reader redis.UniversalClient

	log          *slog.Logger
	mustExist    bool
	waitReplicas int
	prefix       string
	meta         atomic.Pointer[meta] // as last read
	partitions   []*partition
	wake         *feed
	ended        *feed
	relays       relayTracker
	restarts     chan struct{}

	life    context.Context
	end     context.CancelCauseFunc
	closing sync.Once
}

type partition struct {
	prefix  string
	senders senderPool
	batcher batcher
	health  health
	// stamped says that the last script to look has found the partition's stamp in place.
	stamped atomic.Bool
}

// Open opens a namespace, and creates it if it is new.
func Open(ctx context.Context, rdb redis.UniversalClient, cfg Config) (*Store, error) {
	s := &Store{
		shared: rdb, reserved: rdb, reader: rdb, prefix: escape(cfg.Namespace) + ":",
		log: cmp.Or(cfg.Log, slog.Default()), mustExist: cfg.MustExist, waitReplicas: cfg.WaitReplicas, restarts: make(chan struct{}, 1),
	}
	s.life, s.end = context.WithCancelCause(context.Background())
	if reserved, ok := connect.Reserve(rdb); ok {
		s.reserved, s.ownsReserved = reserved, true
	}
	if readsStaleData(rdb) {
		s.reader = s.reserved
	}
	stored, err := async.Detach(ctx, func() (*meta, error) { return s.openMeta(ctx, cfg.Partitions) }, nil)
	if err != nil {
		_ = s.Close()
		return nil, err
	}
	s.meta.Store(stored)
	for _, prefix := range partitionPrefixes(s.prefix, stored.partitions) {
		s.partitions = append(s.partitions, &partition{prefix: prefix})
	}
	s.relays.onError, s.relays.pending = cfg.RelayFailed, map[link]bool{}
	s.wake = &feed{store: s, channel: s.prefix + "wake"}
	s.ended = &feed{store: s, channel: s.prefix + "ended"}
	return s, nil
}

// readsStaleData reports whether a client may answer a read from its cache or from a replica.
func readsStaleData(rdb redis.UniversalClient) bool {
	switch rdb := rdb.(type) {
	case *redis.Client:
		return rdb.Options().ClientSideCache != nil || rdb.Options().ClientSideCacheConfig != nil
	case *redis.ClusterClient:
		// go-redis sets ReadOnly for RouteByLatency and RouteRandomly too.
		return rdb.Options().ReadOnly || rdb.Options().ClientSideCacheConfig != nil
	}
	return false
}

// Close ends the store's own connections. It leaves the application's client open.
func (s *Store) Close() (err error) {
	s.closing.Do(func() {
		s.end(errs.ErrClosed)
		if s.ownsReserved {
			err = s.reserved.Close()
		}
	})
	return err
}

// Lifetime is a context that ends when the store is closed.
func (s *Store) Lifetime() context.Context { return s.life }

// Err returns nil while the store is open, and then an error that matches ErrClosed and says why.
func (s *Store) Err() error { return context.Cause(s.life) }

// ID tells this namespace from every other, even one of the same name elsewhere.
func (s *Store) ID() string { return s.meta.Load().id }

// Partitions returns how many partitions the namespace has.
func (s *Store) Partitions() int { return len(s.partitions) }

// AllPartitions returns the numbers of the partitions.
func (s *Store) AllPartitions() []int {
	numbers := make([]int, len(s.partitions))
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

// RandomID returns up to 26 random letters and digits, of five bits each.
func RandomID(length int) string { return strings.ToLower(rand.Text()[:length]) }
