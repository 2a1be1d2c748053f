package rig

import (
	"net"
	"strings"
)

const hashSlots = 16384

// StartCluster starts masters that share the hash slots evenly, and returns them with their URL.
func (r *Run) StartCluster(size int) (masters []*Server, url string) {
	var addrs []string
	for i := range size {
		bus := r.freePort()
		s := r.StartServer("--cluster-enabled", "yes", "--cluster-port", bus)
		r.Check(s.ClusterAddSlotsRange(r.ctx, i*hashSlots/size, (i+1)*hashSlots/size-1).Err())
		host, port, err := net.SplitHostPort(s.Options().Addr)
		r.Check(err)
		for _, earlier := range masters {
			r.Check(earlier.Do(r.ctx, "cluster", "meet", host, port, bus).Err())
		}
		masters, addrs = append(masters, s), append(addrs, s.Options().Addr)
	}
	for _, s := range masters {
		r.await("the Cluster to form", func() bool {
			return strings.Contains(s.ClusterInfo(r.ctx).Val(), "cluster_state:ok")
		})
	}
	return masters, "redis+cluster://" + strings.Join(addrs, ",")
}
