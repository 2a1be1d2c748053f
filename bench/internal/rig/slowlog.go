package rig

import (
	"strconv"
	"time"
)

// SlowThreshold is the shortest duration that Slowest can detect.
const SlowThreshold = time.Millisecond

// Slowest returns the duration of the slowest command during an action, according to
// the server's SLOWLOG, or 0 if no command reached SlowThreshold.
func (s *Server) Slowest(action func()) (longest time.Duration) {
	ctx := s.run.ctx
	s.run.Check(s.ConfigSet(ctx, "slowlog-log-slower-than", strconv.FormatInt(SlowThreshold.Microseconds(), 10)).Err())
	s.run.Check(s.ConfigSet(ctx, "slowlog-max-len", "1000000").Err())
	action()
	s.run.Check(s.ConfigSet(ctx, "slowlog-log-slower-than", "-1").Err())
	entries, err := s.SlowLogGet(ctx, -1).Result()
	s.run.Check(err)
	s.run.Check(s.SlowLogReset(ctx).Err())
	for _, entry := range entries {
		longest = max(longest, entry.Duration)
	}
	return longest
}
