package store

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// PinSpan is how long a pin lasts if whoever set it never takes it off.
const PinSpan = time.Hour

// Dependency is a task that another waits for.
type Dependency struct {
	Ref
	IfExists, AnyOutcome bool
	// Expected says that it is being registered too, so that its absence at first means nothing.
	Expected bool
}

// The bits of a need's class, as lua/lib/edge.lua has them.
const (
	anyOutcomeBit = 1
	ifExistsBit   = 2
)

func (s *Store) encodeDependencies(dependencies []Dependency) string {
	var text strings.Builder
	for _, d := range dependencies {
		class, absent := 0, '-'
		if d.AnyOutcome {
			class |= anyOutcomeBit
		}
		if d.IfExists {
			class |= ifExistsBit
		}
		if d.IfExists && !d.Expected {
			absent = '+'
		}
		fmt.Fprintf(&text, "%d %c%d%s\n", s.PartitionOf(d.Ref), absent, class, d.key())
	}
	return text.String()
}

func parseNeed(need string) (d Dependency, ok bool) {
	if need == "" {
		return d, false
	}
	class := need[0] - '0'
	d.AnyOutcome, d.IfExists = class&anyOutcomeBit != 0, class&ifExistsBit != 0
	d.Ref, ok = parseKey(need[1:])
	return d, ok
}

func parseNeeds(needs []string) (dependencies []Dependency) {
	for _, need := range needs {
		if d, ok := parseNeed(need); ok {
			dependencies = append(dependencies, d)
		}
	}
	return dependencies
}

// DependsOn returns the dependencies with which the task was registered.
func (t *Task) DependsOn() []Dependency {
	var needs []string
	for line := range strings.Lines(t.Attachment(Dependencies)) {
		if _, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " "); rest != "" {
			needs = append(needs, rest[1:])
		}
	}
	return parseNeeds(needs)
}

// DependsOnIsReadable says whether DependsOn has left nothing out.
func (t *Task) DependsOnIsReadable() bool {
	list := t.Attachment(Dependencies)
	return list == "" || strings.HasSuffix(list, "\n") && len(t.DependsOn()) == strings.Count(list, "\n")
}

// FirstUnmet returns the first few dependencies that block the task, and how many there are.
func (t *Task) FirstUnmet() (first []Dependency, total int) {
	lines := strings.Split(t.Attachment(Needs), "\n")
	total, _ = strconv.Atoi(lines[0])
	return parseNeeds(lines[1:]), total
}

// Unmet returns all the dependencies that block a task now.
func (s *Store) Unmet(ctx context.Context, t *Task) ([]Dependency, error) {
	return Call(ctx, s, func() ([]Dependency, error) {
		needs, err := s.reader.ZRange(ctx, s.partitions[t.Partition].prefix+"needs:"+t.Seq, 0, -1).Result()
		return parseNeeds(needs), err
	}, nil)
}

// PinMessage lets a task's pin last for span from its arrival. Zero takes it off.
func (s *Store) PinMessage(ref Ref, span time.Duration) Message {
	return Message{s.PartitionOf(ref), "p" + formatMillis(span) + "\n" + ref.key()}
}

// Unpin lets the pins of targets run out now, once the partitions in path, one after
// the other, have delivered all that they had to: the dependants' questions are then
// answered or stored as edges. If it fails, they run out later. A pin that lasts
// Forever is a schedule's, and stays.
func (s *Store) Unpin(ctx context.Context, targets []Ref, path []int) error {
	if len(targets) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	for _, partition := range path {
		if err := s.DrainMailbox(ctx, partition); err != nil {
			return err
		}
	}
	messages := make([]Message, len(targets))
	for i, ref := range targets {
		messages[i] = Message{s.PartitionOf(ref), "u" + ref.key()}
	}
	return s.deliverOwn(ctx, messages)
}

// StartBatch lets the tasks that Rerun has put off under a batch's name ask for their dependencies.
func (s *Store) StartBatch(ctx context.Context, batch string, partitions []int) error {
	messages := make([]Message, len(partitions))
	for i, partition := range partitions {
		messages[i] = Message{partition, "b" + batch}
	}
	return s.deliverOwn(ctx, messages)
}
