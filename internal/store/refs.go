package store

import (
	"cmp"
	"slices"
)

// CompareRefs orders Refs by type, ID and shard key.
func CompareRefs(a, b Ref) int {
	return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.ID, b.ID), cmp.Compare(a.ShardKey, b.ShardKey))
}

// TargetsOf returns the tasks that dependencies name.
func TargetsOf(dependencies []Dependency) (targets []Ref) {
	for _, d := range dependencies {
		targets = append(targets, d.Ref)
	}
	return targets
}

// PartitionsOf returns the partitions that some tasks are in, each once and in order.
func (s *Store) PartitionsOf(refs []Ref) []int {
	partitions := make([]int, len(refs))
	for i, ref := range refs {
		partitions[i] = s.PartitionOf(ref)
	}
	slices.Sort(partitions)
	return slices.Compact(partitions)
}

// LogArgs returns the arguments for slog that name the task and its attempt, followed by more.
func (t *Task) LogArgs(more ...any) []any {
	return append([]any{"type", t.Type, "id", t.Ref.ID, "attempt", t.Attempts}, more...)
}
