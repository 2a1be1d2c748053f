module github.com/dueq/dueq

go 1.26.0

require (
	github.com/alicebob/miniredis/v2 v2.41.0
	github.com/bsm/redislock v0.10.0
	github.com/cespare/xxhash/v2 v2.3.0
	github.com/netresearch/go-cron v0.19.0
	github.com/redis/go-redis/v9 v9.24.1
	github.com/standard-webhooks/standard-webhooks/libraries v1.3.0
	github.com/vmihailenco/msgpack/v5 v5.4.1
	go.uber.org/goleak v1.3.0
	pgregory.net/rapid v1.3.0
)

require (
	github.com/vmihailenco/tagparser/v2 v2.0.0 // indirect
	github.com/yuin/gopher-lua v1.1.1 // indirect
	go.uber.org/atomic v1.12.0 // indirect
	golang.org/x/sys v0.50.0 // indirect
)
