package store

import (
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/dueq/dueq/lua"
)

// ClassRenewal is how often a worker must renew its class in each partition.
const ClassRenewal = lua.ClassTTL * 2 / 3

// Class says which tasks a worker takes. Workers of one class can stand in for each other.
type Class struct {
	Executor    string
	URLs        bool   // they take tasks with a URL
	TypesDigest string // identifies the set of types that they handle
}

// className returns a class's name, as lua/lib/fleet/classes.lua reads it.
func (s *Store) className(c Class) string {
	traits := make([]byte, 0, 3)
	if c.URLs {
		traits = append(traits, 'u')
	}
	if len(s.partitions) > 1 {
		traits = append(traits, 'p')
	}
	if _, sharded := s.shared.(*redis.ClusterClient); !sharded {
		traits = append(traits, 's')
	}
	return string(traits) + " " + c.TypesDigest + " " + c.Executor
}

func (s *Store) idleListKey(partition int, c Class) string {
	return s.partitions[partition].prefix + "workers:idle:" + s.className(c)
}

// NewWorkerName returns a name by which scripts can summon a worker of this process. It begins
// with the end of the name of the process's own channel.
func (s *Store) NewWorkerName() string { return s.channelID + "." + RandomID(6) }

// Urgency is a priority as a number from 1 to MaxUrgency, so that 0 can mean none or unknown.
type Urgency int

// MaxUrgency is that of the highest priority.
const MaxUrgency Urgency = 5

// band converts an Urgency to the scripts' form, in which 0 is the highest. No urgency becomes the lowest.
func (u Urgency) band() int { return int(MaxUrgency - max(u, 1)) }

func urgencyOf(band int) Urgency {
	if band < 0 || band >= int(MaxUrgency) {
		return 0
	}
	return MaxUrgency - Urgency(band)
}

// ReadyQueue describes the tasks of one ready queue.
type ReadyQueue struct {
	Type, Executor string
	URL            bool
	Urgency        Urgency
}

// parseReadyQueue reads an id of lua/lib/index/names.lua. A damaged one gives the zero value.
func parseReadyQueue(id string) ReadyQueue {
	name, taskType, _ := strings.Cut(id, sep)
	if len(name) < len("W00e") {
		return ReadyQueue{}
	}
	return ReadyQueue{Type: taskType, Executor: name[4:], URL: name[3] == 'u', Urgency: urgencyOf(int(name[1]) - '0')}
}
