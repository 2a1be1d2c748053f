package store

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

var tallyScript = guarded("tally")

// LongestActivity is how long Redis keeps activity.
const LongestActivity = 7 * 24 * time.Hour

// A resolution is the length of one step of time, and how long the counts of such a step are kept.
type resolution struct{ step, kept time.Duration }

var resolutions = []resolution{{10 * time.Second, 10 * time.Minute}, {time.Minute, 2 * time.Hour}, {time.Hour, LongestActivity}}

// Tally counts attempts by how they ended.
type Tally struct{ Completed, Retried, Failed int }

// counts returns the tally's counters, keyed by the letter that precedes the type in a stored field's
// name.
func (t *Tally) counts() map[byte]*int {
	return map[byte]*int{'c': &t.Completed, 'r': &t.Retried, 'f': &t.Failed}
}

// Tallies has a Tally for each type.
type Tallies map[string]*Tally

// Of returns a type's Tally, adding an empty one if there is none.
func (t Tallies) Of(taskType string) *Tally {
	tally := t[taskType]
	if tally == nil {
		tally = &Tally{}
		t[taskType] = tally
	}
	return tally
}

// AddActivity adds tallies to the current step of each resolution.
func (s *Store) AddActivity(ctx context.Context, tallies Tallies) error {
	for types := range slices.Chunk(slices.Collect(maps.Keys(tallies)), pageLength) {
		args := []any{len(resolutions)}
		for _, r := range resolutions {
			args = append(args, millis(r.step), millis(r.kept))
		}
		for _, taskType := range types {
			for letter, count := range tallies[taskType].counts() {
				if *count > 0 {
					args = append(args, string(letter)+taskType, *count)
				}
			}
		}
		if _, err := s.send(ctx, call{script: tallyScript, args: args, reserved: true}); err != nil {
			return err
		}
	}
	return nil
}

// Activity holds the tallies of consecutive steps of time.
type Activity struct {
	Start time.Time
	Step  time.Duration
	Steps []Tallies
}

// Activity returns the activity of the most recent period, at the finest resolution that covers it.
// The period is at most LongestActivity.
func (s *Store) Activity(ctx context.Context, period time.Duration) (Activity, error) {
	step := resolutions[slices.IndexFunc(resolutions, func(r resolution) bool { return r.kept >= period })].step
	if err := s.verify(ctx, 0); err != nil {
		return Activity{}, err
	}
	now, err := s.Now(ctx)
	if err != nil {
		return Activity{}, err
	}
	count := int64((period + step - 1) / step)
	first := now.UnixMilli()/millis(step) - count + 1
	keys := make([]string, count)
	for i := range count {
		keys[i] = s.partitions[0].prefix + "activity:" + strconv.FormatInt(millis(step), 10) + ":" + strconv.FormatInt(first+i, 10)
	}
	hashes, err := readEach(ctx, s, keys, func(pipe redis.Pipeliner, key string) *redis.MapStringStringCmd { return pipe.HGetAll(ctx, key) })
	if err != nil {
		return Activity{}, err
	}
	a := Activity{Start: time.UnixMilli(first * millis(step)), Step: step}
	for _, hash := range hashes {
		a.Steps = append(a.Steps, parseTallies(hash.Val()))
	}
	return a, nil
}

// parseTallies parses the hash of one step. It skips unknown fields, which a later version may add.
func parseTallies(fields map[string]string) Tallies {
	tallies := Tallies{}
	for field, text := range fields {
		if len(field) < 2 {
			continue
		}
		if count := tallies.Of(field[1:]).counts()[field[0]]; count != nil {
			*count, _ = strconv.Atoi(text)
		}
	}
	return tallies
}
