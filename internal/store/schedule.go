package store

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

var (
	scheduleScript  = guarded("schedule")
	schedulesScript = idempotent("schedules")
)

// Schedule is a stored schedule. Its definition and its state are opaque to scripts.
type Schedule struct {
	Name              string
	Revision          string // empty if there is no such schedule
	State, Definition string
	ReadAt            time.Time // by Redis's clock
}

// SchedulePartition returns the partition that holds a schedule.
func (s *Store) SchedulePartition(name string) int { return s.PartitionOf(Ref{Type: name}) }

// Schedule reads a schedule.
func (s *Store) Schedule(ctx context.Context, name string) (Schedule, error) {
	found, now, err := s.readSchedules(ctx, s.SchedulePartition(name), "["+name, "["+name)
	if len(found) == 0 {
		return Schedule{Name: name, ReadAt: now}, err
	}
	return found[0], nil
}

// Schedules reads all schedules, in the order of their names.
func (s *Store) Schedules(ctx context.Context) ([]Schedule, error) {
	var all []Schedule
	for partition := range s.partitions {
		for from := "-"; ; from = "(" + all[len(all)-1].Name {
			found, _, err := s.readSchedules(ctx, partition, from, "+")
			if err != nil {
				return nil, err
			}
			if len(found) == 0 {
				break
			}
			all = append(all, found...)
		}
	}
	slices.SortFunc(all, func(a, b Schedule) int { return strings.Compare(a.Name, b.Name) })
	return all, nil
}

func (s *Store) readSchedules(ctx context.Context, partition int, from, to string) (found []Schedule, now time.Time, err error) {
	reply, err := s.send(ctx, call{script: schedulesScript, partition: partition, args: []any{from, to}, reserved: true})
	if err != nil {
		return nil, now, err
	}
	for now = reply.time(); reply.more(); {
		row := reply.list()
		found = append(found, Schedule{row.text(), row.text(), row.text(), row.text(), now})
	}
	return found, now, nil
}

// ScheduleChange is a change to a schedule, and the messages that go with it.
type ScheduleChange struct {
	Delete            bool
	State, Definition []byte    // a nil Definition stays as it is
	Timer             time.Time // zero for none
	Messages          []Message
	// Repeatable is true if the change would be made again should a failover lose it. Such a change
	// does not wait for replicas.
	Repeatable bool
}

// ChangeSchedule applies a change unless the schedule's revision is no longer that of seen. It reports
// whether the change was applied.
func (s *Store) ChangeSchedule(ctx context.Context, seen *Schedule, change *ScheduleChange) (bool, error) {
	revision := RandomID(13)
	if change.Delete {
		revision = ""
	}
	args := []any{seen.Name, seen.Revision, revision, change.Definition, change.State, timeArg(change.Timer)}
	for _, m := range change.Messages {
		args = append(args, m.to, m.text)
	}
	c := call{script: scheduleScript, partition: s.SchedulePartition(seen.Name), args: args, reserved: true, durable: !change.Repeatable}
	reply, err := s.send(ctx, c)
	return err == nil && Answer(reply.text()) == OK, err
}

// RegisterMessage returns a registration as a message, to be sent through the mailbox.
func (s *Store) RegisterMessage(r *Registration) Message {
	text := []byte("r")
	for _, field := range []string{r.Ref.key(), r.Settings.encode(), r.timing(), s.extras(r), string(r.Content)} {
		text = fmt.Appendf(text, "%d:%s", len(field), field)
	}
	return Message{s.PartitionOf(r.Ref), string(text)}
}

// Full reports whether a change has as many messages as one script should take.
func (c *ScheduleChange) Full() bool {
	bytes := 0
	for _, m := range c.Messages {
		bytes += len(m.text)
	}
	return len(c.Messages) >= batchTasks || bytes >= batchBytes
}
