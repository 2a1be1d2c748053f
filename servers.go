package dueq

import (
	"cmp"
	"context"
	"strconv"

	"github.com/dueq/dueq/internal/errs"
)

// ServerStatus is what a Redis master says of itself. What it does not tell is zero.
type ServerStatus struct {
	// Addr is empty under Sentinel.
	Addr    string
	Version string
	// UsedMemory is in bytes.
	UsedMemory int64
	// Replicas is how many are connected to it.
	Replicas int
	// Settings are those that decide whether it keeps tasks, as CONFIG GET gives them:
	// maxmemory, maxmemory-policy, appendonly, appendfsync and save. The last two are
	// absent where CONFIG is not allowed.
	Settings map[string]string
}

// Servers returns the masters: one, except on a Cluster.
func (q *Queue) Servers(ctx context.Context) ([]ServerStatus, error) {
	servers, err := q.store.Servers(ctx, "appendfsync", "save")
	if err != nil {
		return nil, errs.Wrap("servers", err)
	}
	statuses := make([]ServerStatus, len(servers))
	for i, s := range servers {
		status := ServerStatus{Addr: s.Addr, Version: cmp.Or(s.Info["valkey_version"], s.Info["redis_version"]), Settings: s.Config}
		status.UsedMemory, _ = strconv.ParseInt(s.Info["used_memory"], 10, 64)
		status.Replicas, _ = strconv.Atoi(s.Info["connected_slaves"])
		for name, value := range map[string]string{
			"maxmemory":        s.Info["maxmemory"],
			"maxmemory-policy": s.Info["maxmemory_policy"],
			"appendonly":       map[string]string{"0": "no", "1": "yes"}[s.Info["aof_enabled"]],
		} {
			if value != "" {
				status.Settings[name] = value
			}
		}
		statuses[i] = status
	}
	return statuses, nil
}
