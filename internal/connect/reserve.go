package connect

import (
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	reservePoolSize = 32 // per node
	fallbackTimeout = 3 * time.Second
	// A burst of calls opens many connections. Closing them after maxIdleTime keeps a large fleet within Redis's maxclients.
	maxIdleTime = 3 * time.Second

	// failoverAddr is the Addr of every client made by redis.NewFailoverClient.
	failoverAddr = "FailoverClient"
)

// Reserve returns the reserved client: a second client to rdb's deployment with a small pool of its
// own, for calls that must go on while other calls exhaust rdb's pool. It reports false unless rdb is
// a *redis.Client or a *redis.ClusterClient.
//
// The reserved client connects at first use, with rdb's settings but none of its hooks. It talks only
// to masters, honors deadlines and always has timeouts. It does not resend commands, except on a
// Cluster, where go-redis ties resending to redirects.
//
// The caller must close the reserved client, which interrupts its reads and does not affect rdb. With
// Sentinel it finds the master through rdb, so rdb must stay open.
func Reserve(rdb redis.UniversalClient) (own redis.UniversalClient, ok bool) {
	switch rdb := rdb.(type) {
	case *redis.Client:
		return reserveClient(*rdb.Options()), true
	case *redis.ClusterClient:
		return reserveCluster(*rdb.Options()), true
	default:
		return nil, false
	}
}

// reserveClient builds a reserved client from options that go-redis has already filled in. In those, a
// disabled setting reads as 0, which would turn into the default if it were passed on unchanged.
func reserveClient(opt redis.Options) *redis.Client {
	opt.ContextTimeoutEnabled = true
	opt.ReadTimeout, opt.WriteTimeout = finite(opt.ReadTimeout), finite(opt.WriteTimeout)
	opt.MaxRetries, opt.DialerRetries = -1, 1
	opt.Limiter = nil

	opt.PoolSize, opt.MaxActiveConns, opt.MaxConcurrentDials = reservePoolSize, 0, 0
	opt.MinIdleConns, opt.MaxIdleConns = 0, 0
	opt.PoolTimeout, opt.PoolFIFO = 0, false
	opt.ConnMaxIdleTime, opt.ConnMaxLifetimeReapInterval = maxIdleTime, time.Second
	opt.PipelinePoolSize = -1 // pipelines share the one pool
	if opt.Addr == failoverAddr {
		opt.Dialer = watchMaster(opt.Dialer)
	}

	// Each of these options holds state of the original client, or starts goroutines.
	opt.PushNotificationProcessor = nil
	opt.MaintNotificationsConfig = noMaintenanceNotifications()
	opt.ClientSideCache, opt.ClientSideCacheConfig, opt.CommandMetadata = nil, nil, nil
	return redis.NewClient(&opt)
}

func reserveCluster(opt redis.ClusterOptions) *redis.ClusterClient {
	opt.ContextTimeoutEnabled = true
	opt.ReadTimeout, opt.WriteTimeout = finite(opt.ReadTimeout), finite(opt.WriteTimeout)
	opt.ReadOnly, opt.RouteByLatency, opt.RouteRandomly = false, false, false
	opt.MinIdleConns, opt.PipelineMinIdleConns = 0, 0

	opt.PushNotificationProcessor, opt.ShardPicker = nil, nil
	opt.MaintNotificationsConfig = noMaintenanceNotifications()
	opt.ClientSideCacheConfig, opt.CommandMetadata = nil, nil

	// The application's NewClient may supply a node's credentials, but also a Limiter or a tiny pool.
	// So its client serves only as a model for the options.
	newModel := opt.NewClient
	opt.NewClient = func(node *redis.Options) *redis.Client {
		model := newModel(node)
		defer model.Close()
		return reserveClient(*model.Options())
	}
	return redis.NewClusterClient(&opt)
}

// HonorsDeadlines reports whether rdb is known to interrupt a read or a write at its context's deadline.
func HonorsDeadlines(rdb redis.UniversalClient) bool {
	// With a negative timeout, go-redis sets no deadline on a connection at all.
	switch rdb := rdb.(type) {
	case *redis.Client:
		opt := rdb.Options()
		return opt.ContextTimeoutEnabled && opt.ReadTimeout >= 0 && opt.WriteTimeout >= 0
	case *redis.ClusterClient:
		opt := rdb.Options()
		return opt.ContextTimeoutEnabled && opt.ReadTimeout >= 0 && opt.WriteTimeout >= 0
	default:
		return false
	}
}

func finite(timeout time.Duration) time.Duration {
	if timeout > 0 {
		return timeout
	}
	return fallbackTimeout
}
