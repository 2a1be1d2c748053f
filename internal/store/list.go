package store

import (
	"cmp"
	"context"
	"iter"
	"math"
	"slices"
	"strconv"
	"strings"
)

var listScript = idempotent("list")

const (
	pageLength = 200
	lastSeq    = "last"
)

// Position is a task's position among those of its type and state.
type Position struct {
	Score     float64
	Partition int
	Seq       string
}

func (p Position) compare(other Position) int {
	return cmp.Or(cmp.Compare(p.Score, other.Score), cmp.Compare(p.Partition, other.Partition), cmp.Compare(p.Seq, other.Seq))
}

// Listed is a task and where it was listed.
type Listed struct {
	*Task
	Position Position
}

// Listing asks for the tasks of one type in one state: waiting ones by due time,
// running ones by registration, and ended ones newest first.
type Listing struct {
	Type        string
	State       State
	Partitions  []int     // those that have such tasks
	After       *Position // nil for the beginning
	Attachments Attachment
}

// List yields pages of tasks. Each page is read at one instant, but not all at the same.
func (s *Store) List(ctx context.Context, l Listing) iter.Seq2[[]Listed, error] {
	return func(yield func([]Listed, error) bool) {
		for {
			places, err := s.nextPlaces(ctx, l)
			if err == nil && len(places) == 0 {
				return
			}
			for err == nil && len(places) > 0 {
				var page []Listed
				l.After = &places[len(places)-1]
				page, places, err = s.readPage(ctx, l, places)
				if err == nil && !yield(page, nil) {
					return
				}
			}
			if err != nil {
				yield(nil, err)
				return
			}
		}
	}
}

func (s *Store) nextPlaces(ctx context.Context, l Listing) ([]Position, error) {
	after := Position{Score: math.Inf(-1)}
	if l.State.Ended() {
		after = Position{Score: math.Inf(1), Partition: MaxPartitions}
	}
	if l.After != nil {
		after = *l.After
	}
	find := s.indexedPlaces
	if l.State == Running {
		find = s.claimedPlaces
	}
	var places []Position
	for _, p := range l.Partitions {
		found, err := find(ctx, l, p, after)
		if err != nil {
			return nil, err
		}
		places = append(places, found...)
	}
	slices.SortFunc(places, Position.compare)
	if l.State.Ended() {
		slices.Reverse(places)
	}
	if l.State != Running {
		// Beyond its first page, the merge may lack members that no index was asked for.
		places = places[:min(len(places), pageLength)]
	}
	return slices.Compact(places), nil
}

func (s *Store) indexedPlaces(ctx context.Context, l Listing, partition int, after Position) ([]Position, error) {
	seq := after.Seq
	if partition < after.Partition {
		seq = lastSeq
	} else if partition > after.Partition {
		seq = ""
	}
	states := string(l.State)
	if l.State == Waiting {
		states += string(Held)
	}
	args := []any{l.Type, states, pageLength, strconv.FormatFloat(after.Score, 'g', -1, 64), seq}
	reply, err := s.send(ctx, call{script: listScript, partition: partition, args: args})
	if err != nil {
		return nil, err
	}
	var places []Position
	for reply.more() {
		places = append(places, Position{Partition: partition, Seq: reply.text(), Score: reply.score()})
	}
	return places, nil
}

// claimedPlaces returns all running tasks after a place, of any type. There are
// only as many as there are slots.
func (s *Store) claimedPlaces(ctx context.Context, _ Listing, partition int, after Position) ([]Position, error) {
	return Call(ctx, s, func() ([]Position, error) {
		var places []Position
		scan := s.reader.HScan(ctx, s.partitions[partition].prefix+"claims", 0, "", 100).Iterator()
		isToken := false
		for text := range scan.Vals(ctx) {
			if isToken = !isToken; isToken {
				continue
			}
			for seq := range strings.FieldsSeq(text) {
				if place := (Position{Partition: partition, Seq: seq}); place.compare(after) > 0 {
					places = append(places, place)
				}
			}
		}
		return places, scan.Err()
	}, nil)
}

// readPage reads the tasks at the first places, and returns the places that it did not get to.
func (s *Store) readPage(ctx context.Context, l Listing, places []Position) (page []Listed, rest []Position, err error) {
	seqs := map[int][]string{}
	for _, place := range places[:min(len(places), pageLength)] {
		seqs[place.Partition] = append(seqs[place.Partition], place.Seq)
	}
	tasks := map[int][]*Task{}
	for p := range seqs {
		if tasks[p], err = s.Read(ctx, p, l.Type, seqs[p], l.Attachments); err != nil {
			return nil, nil, err
		}
	}
	for ; len(places) > 0 && len(tasks[places[0].Partition]) > 0; places = places[1:] {
		p := places[0].Partition
		if task := tasks[p][0]; task != nil && task.Type == l.Type && task.State.Public() == l.State {
			page = append(page, Listed{task, places[0]})
		}
		tasks[p] = tasks[p][1:]
	}
	return page, places, nil
}
