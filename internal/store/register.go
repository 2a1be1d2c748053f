package store

import (
	"context"
	"slices"
	"strconv"
	"time"
)

var (
	registerScript      = guarded("register")
	registerPlainScript = guarded("register_plain")
)

// Registered is what became of a registration. Zero means that Redis has not confirmed it.
type Registered byte

// What register.lua answers.
const (
	Created   Registered = 'c'
	Duplicate Registered = 'd'
	Merged    Registered = 'm'
	Updated   Registered = 'u'
)

// Registration is a task to store, and afterwards what became of it.
type Registration struct {
	Ref      Ref
	Settings Settings
	RunAt    time.Time
	Delay    time.Duration
	Content  []byte
	Item     Item
	// Stamp orders the Updates of one process.
	Stamp     string
	DependsOn []Dependency
	// Pin keeps its record, whatever its retention, until Unpin or for that long.
	Pin time.Duration

	// Outcome is set by the registration, which for Merged and Updated also changes Ref.
	Outcome Registered
}

// Item is the payload at the end of a registration's content, for MergeBy to collect.
type Item struct {
	Digest string
	Bytes  int
	Limit  int // on the bytes of all that one task collects
}

// terms is the fourth value of a registration in lua/lib/registering.lua.
func (s *Store) terms(r *Registration) string {
	switch {
	case r.Item.Digest != "":
		return r.Item.Digest + " " + strconv.Itoa(r.Item.Bytes) + " " + strconv.Itoa(r.Item.Limit)
	case r.Pin != 0 || len(r.DependsOn) > 0:
		return pinSpan(r.Pin) + "\n" + s.encodeDependencies(r.DependsOn)
	}
	return r.Stamp
}

// special says whether register_plain.lua lacks something that the registration needs.
func (r *Registration) special() bool {
	return r.Settings.Mode != 0 || r.Settings.Lane != "" || r.Pin != 0 || len(r.DependsOn) > 0
}

// size is about how many bytes the registration sends.
func (r *Registration) size() int {
	n := len(r.Content)
	for _, d := range r.DependsOn {
		n += len(d.Type) + len(d.ID) + len(d.ShardKey) + 16
	}
	return n
}

// RegisterAll stores tasks in order. After an error their outcomes say which are confirmed.
func (s *Store) RegisterAll(ctx context.Context, registrations []Registration) error {
	waiting := make([][]*Registration, len(s.partitions))
	for i := range registrations {
		p := s.PartitionOf(registrations[i].Ref)
		waiting[p] = append(waiting[p], &registrations[i])
	}
	for p, rest := range waiting {
		for len(rest) > 0 {
			n := batchLength(rest, (*Registration).size)
			if err := s.register(ctx, p, rest[:n]); err != nil {
				return err
			}
			rest = rest[n:]
		}
	}
	return nil
}

// batchLength returns how many of items one script should take.
func batchLength[T any](items []T, size func(T) int) int {
	n, bytes := 0, 0
	for n < min(len(items), batchTasks) && bytes < batchBytes {
		bytes += size(items[n])
		n++
	}
	return n
}

func (s *Store) register(ctx context.Context, partition int, batch []*Registration) error {
	args := make([]any, 0, 5*len(batch))
	var settings, timing any
	for i, r := range batch {
		if i == 0 || r.Settings != batch[i-1].Settings {
			settings = r.Settings.encode()
		}
		if i == 0 || r.Delay != batch[i-1].Delay || !r.RunAt.Equal(batch[i-1].RunAt) {
			timing = r.timing()
		}
		args = append(args, r.Ref.key(), settings, timing, s.terms(r), r.Content)
	}
	c := call{script: registerPlainScript, partition: partition, args: args, durable: true}
	if slices.ContainsFunc(batch, (*Registration).special) {
		c.script = registerScript
	}
	reply, err := s.send(ctx, c)
	if err == nil && reply.values[0] == "awaited" {
		c.script = registerScript
		reply, err = s.send(ctx, c)
	}
	if err != nil {
		return err
	}
	words := reply.words()
	for i, outcome := range []Registered(words.text()) {
		if batch[i].Outcome = outcome; outcome == Merged || outcome == Updated {
			batch[i].Ref.ID = words.text()
		}
	}
	return nil
}

func (r *Registration) timing() (text string) {
	if r.Delay > 0 || r.RunAt.IsZero() {
		text = "+" + strconv.FormatInt(millis(r.Delay), 10)
	}
	if !r.RunAt.IsZero() {
		text += "@" + timeArg(r.RunAt)
	}
	return text
}
