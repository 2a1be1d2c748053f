package store

import "context"

var busyScript = idempotent("busy")

// BusyLane is a lane in which due tasks wait.
type BusyLane struct {
	Type             string
	Partition        int
	Next             string // a seq
	Waiting, Running int
	Holders          []Ref // some of them
}

// BusyLanes returns all busy lanes of each type and partition that has few held tasks, and
// of the others a sample that favours long lines.
func (s *Store) BusyLanes(ctx context.Context) ([]BusyLane, error) {
	stats, err := s.Stats(ctx, "")
	if err != nil {
		return nil, err
	}
	var lanes []BusyLane
	for _, t := range stats.Types {
		for _, partition := range t.Partitions[Held] {
			rows, err := s.send(ctx, call{script: busyScript, partition: partition, args: []any{t.Type, pageLength}})
			if err != nil {
				return nil, err
			}
			for rows.more() {
				row := rows.list()
				lane := BusyLane{Type: t.Type, Partition: partition, Next: row.text(), Waiting: int(row.number()), Running: int(row.number())}
				for row.more() {
					if ref, ok := parseKey(row.text()); ok {
						lane.Holders = append(lane.Holders, ref)
					}
				}
				lanes = append(lanes, lane)
			}
		}
	}
	return lanes, nil
}
