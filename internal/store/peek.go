package store

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/dueq/dueq/internal/async"
	"github.com/dueq/dueq/internal/convert"
	"github.com/dueq/dueq/lua"
)

// A peek is how a worker finds the work that no notice has brought to it or to another. It reads a few
// keys without a script and writes nothing, so that every worker can afford one each PollInterval.
// It only says whether an exchange is worth making.

const (
	// peekedQueues is how many entries of a ready index one command reads.
	peekedQueues = 16
	// alarmGrace is how long the keeper of an alarm has to make its call, before others step in.
	alarmGrace = 200 * time.Millisecond
)

// Peeker is the worker that peeks.
type Peeker struct {
	Name  string
	Class Class
	Takes func(ReadyQueue) bool
}

// Sighting is what a peek has found in one partition. Work is unattended if it
// may be due before the next peek, and no worker has an alarm for it.
type Sighting struct {
	// Idle is set if the worker is in the idle list, and so can be summoned.
	Idle                             bool
	UnattendedTasks, UnattendedTimer bool
	// Urgency is that of the most urgent due task that the worker takes.
	Urgency Urgency
}

// Peek returns a Sighting for each of some partitions, which must have one master.
func (s *Store) Peek(ctx context.Context, partitions []int, w Peeker) ([]Sighting, error) {
	ctx, cancel := context.WithTimeout(ctx, outageTimeout)
	defer cancel()
	sightings, err := async.Detach(ctx, func() ([]Sighting, error) { return s.peek(ctx, partitions, w) }, nil)
	s.refreshSlotMap(s.life, err)
	return sightings, err
}

func (s *Store) peek(ctx context.Context, partitions []int, w Peeker) ([]Sighting, error) {
	master, err := masterOf(ctx, s.reserved, s.partitions[partitions[0]].prefix)
	if err != nil {
		return nil, err
	}
	pipe := master.Pipeline()
	clock, peeks := pipe.Time(ctx), make([]*partitionPeek, len(partitions))
	for i, partition := range partitions {
		peeks[i] = s.beginPeek(ctx, pipe, partition, w)
	}
	for pipe.Len() > 0 {
		if err := execIgnoring(ctx, pipe, isAbsent); err != nil {
			return nil, err
		}
		for _, p := range peeks {
			p.readPages(ctx, pipe, clock.Val(), w.Takes)
		}
	}
	return convert.Slice(peeks, func(p *partitionPeek) Sighting { return p.sighting(clock.Val()) }), nil
}

// A partitionPeek is a peek's commands for one partition, and what its ready indexes have shown so far.
type partitionPeek struct {
	idleSince  *redis.FloatCmd
	firstTimer *redis.ZSliceCmd
	alarms     *redis.SliceCmd // for the class's tasks, and for the timers
	// pages has the latest page of each ready index that is not read to its end, by key.
	pages map[string]*redis.ZSliceCmd

	hasTasks bool
	urgency  Urgency
}

func (s *Store) beginPeek(ctx context.Context, pipe redis.Pipeliner, partition int, w Peeker) *partitionPeek {
	prefix := s.partitions[partition].prefix
	p := &partitionPeek{
		idleSince:  pipe.ZScore(ctx, s.idleListKey(partition, w.Class), w.Name),
		firstTimer: firstMembers(ctx, pipe, prefix+"timers", 0, 1),
		alarms:     pipe.MGet(ctx, prefix+"worker:alarm:"+s.className(w.Class), prefix+"worker:alarm"),
		pages:      map[string]*redis.ZSliceCmd{},
	}
	p.requestPage(ctx, pipe, prefix+"heads:e"+w.Class.Executor, 0)
	if w.Class.URLs {
		p.requestPage(ctx, pipe, prefix+"heads:u", 0)
	}
	return p
}

func firstMembers(ctx context.Context, pipe redis.Pipeliner, key string, minScore, count int64) *redis.ZSliceCmd {
	return pipe.ZRangeByScoreWithScores(ctx, key, &redis.ZRangeBy{Min: strconv.FormatInt(minScore, 10), Max: "+inf", Count: count})
}

func (p *partitionPeek) requestPage(ctx context.Context, pipe redis.Pipeliner, key string, band int64) {
	p.pages[key] = firstMembers(ctx, pipe, key, band*lua.Band, peekedQueues)
}

// readPages reads the pages that have arrived. After a full one, it requests the first page of the next priority.
func (p *partitionPeek) readPages(ctx context.Context, pipe redis.Pipeliner, now time.Time, takes func(ReadyQueue) bool) {
	pages := p.pages
	p.pages = map[string]*redis.ZSliceCmd{}
	for key, page := range pages {
		for i, entry := range page.Val() {
			// Within its band, a score is a time in units of 10 µs.
			band, due := int64(entry.Score)/lua.Band, time.UnixMicro(int64(entry.Score)%lua.Band*10)
			queue, endsPage := parseReadyQueue(newReply(entry.Member).text()), i == peekedQueues-1
			// Behind the last entry of a page there may be others that are as near.
			p.hasTasks = p.hasTasks || due.Before(now.Add(lua.Soon)) && (endsPage || takes(queue))
			if !due.After(now) && takes(queue) {
				p.urgency = max(p.urgency, queue.Urgency)
			}
			if endsPage && urgencyOf(int(band)) > 1 {
				p.requestPage(ctx, pipe, key, band+1)
			}
		}
	}
}

func (p *partitionPeek) sighting(now time.Time) Sighting {
	soon := float64(now.Add(lua.Soon).UnixMilli())
	hasTimer := slices.ContainsFunc(p.firstTimer.Val(), func(timer redis.Z) bool { return timer.Score <= soon })
	alarms := newReply(p.alarms.Val())
	tasksAreKept, timersAreKept := isKept(alarms.words().time(), now), isKept(alarms.words().time(), now)
	return Sighting{
		Idle: p.idleSince.Err() == nil, Urgency: p.urgency,
		UnattendedTasks: p.hasTasks && !tasksAreKept, UnattendedTimer: hasTimer && !timersAreKept,
	}
}

// isKept reports whether an alarm can be relied on. One that is far ahead was set before Redis's clock went back.
func isKept(alarm, now time.Time) bool {
	return now.Before(alarm.Add(alarmGrace)) && alarm.Before(now.Add(lua.Soon+alarmGrace))
}
