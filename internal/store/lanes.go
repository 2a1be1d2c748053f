package store

import (
	"context"
	"slices"
)

var (
	busyScript      = idempotent("busy")
	drawLanesScript = idempotent("draw_lanes")
)

// BusyLane is a lane in which a policy holds a due task back.
type BusyLane struct {
	Partition        int
	Name             string // a digest
	Next             string // a seq
	Waiting, Running int
	Holders          []Ref // some of them
}

// ScanLanes takes one step through a partition's database, and returns the names of the lanes that
// it meets. A scan begins and ends with the cursor "", and may return a lane twice. No index
// lists the lanes, since the first release would not keep it current.
func (s *Store) ScanLanes(ctx context.Context, partition int, cursor string) (names []string, next string, err error) {
	return s.scanKeys(ctx, partition, "lane:", cursor, 4000)
}

// SampleLanes returns the names of the lanes of 200 held tasks of a type, drawn at random.
func (s *Store) SampleLanes(ctx context.Context, partition int, taskType string) (names []string, err error) {
	reply, err := s.send(ctx, call{script: drawLanesScript, partition: partition, args: []any{taskType, pageLength}})
	if err != nil {
		return nil, err
	}
	for reply.more() {
		names = append(names, reply.text())
	}
	return names, nil
}

// BusyLanes describes those of a partition's named lanes that are busy, in the same order.
func (s *Store) BusyLanes(ctx context.Context, partition int, names []string) (lanes []BusyLane, err error) {
	for page := range slices.Chunk(names, pageLength) {
		rows, err := s.send(ctx, call{script: busyScript, partition: partition, args: textArgs(page)})
		if err != nil {
			return nil, err
		}
		for rows.more() {
			row := rows.list()
			lane := BusyLane{Partition: partition, Name: row.text(), Next: row.text(), Waiting: int(row.number()), Running: int(row.number())}
			for row.more() {
				if ref, ok := parseKey(row.text()); ok {
					lane.Holders = append(lane.Holders, ref)
				}
			}
			lanes = append(lanes, lane)
		}
	}
	return lanes, nil
}
