package rig

import "github.com/dueq/dueq/bench/internal/agent"

// PayloadBytes is the size of a task's payload, unless a run sets another size.
const PayloadBytes = 100

// Scaled multiplies a number of tasks, and leaves at least one.
func Scaled(tasks int, scale float64) int { return max(int(float64(tasks)*scale), 1) }

// Bulk returns the Spec for dueq by itself: bulk registration, 200 slots and records kept.
func Bulk(tasks int) agent.Spec {
	return agent.Spec{Tasks: tasks, PayloadBytes: PayloadBytes, Callers: 2, Batch: 1000, Slots: 200}
}
