package store

import (
	"strconv"
	"strings"
	"time"
)

// Attachment names one of the values that only some tasks have.
type Attachment string

// The parts, as lua/lib/parts.lua has them.
const (
	Content      Attachment = "c"
	Collected    Attachment = "m"
	Checkpoint   Attachment = "k"
	Result       Attachment = "r"
	History      Attachment = "h"
	Progress     Attachment = "p"
	Dependencies Attachment = "d"
	// Needs is not stored. It stands for a Blocked task's first unmet dependencies, and a held one's Blocker.
	Needs Attachment = "n"
)

// Task is a stored task, as one script saw it.
type Task struct {
	*Record
	Ref       Ref // has only a Type if the body is unreadable
	Partition int
	Seq       string
	Created   time.Time
	Content   string    // empty if the body is unreadable
	Paused    bool      // known only to reads
	ReadAt    time.Time // by Redis's clock
	Blocker   Blocker   // known only to reads of Needs

	parts map[Attachment]string
}

// Blocker is the task that a held one waits for. The zero value is none.
type Blocker struct {
	Ref  Ref
	Role Role
	// Count is how many holders there are, this one among them.
	Count int
}

// Role is what a Blocker is to the task that waits for it.
type Role string

// The roles, as lua/lib/blockers.lua has them.
const (
	RunningHolder Role = "running"
	RestingHolder Role = "resting" // it keeps the lane until its next attempt
	FirstInLine   Role = "first"
	Predecessor   Role = "predecessor"
)

// Attachment returns one of the task's parts, or "" if it has none or it was not read.
func (t *Task) Attachment(part Attachment) string { return t.parts[part] }

// tasks reads the time and the result of lua/lib/describe.lua.
func (r *reply) tasks(partition int) []Task {
	seen, batches := r.time(), r.list()
	var tasks []Task
	for batches.more() {
		tasks = batches.list().appendTasks(tasks, Task{Partition: partition, ReadAt: seen})
	}
	return tasks
}

// appendTasks reads one batch, whose tasks begin as copies of blank.
func (r *reply) appendTasks(all []Task, blank Task) []Task {
	seqs, records, bodies, parts := r.text(), r.list(), r.list(), r.list()
	all = append(all, make([]Task, len(bodies.values))...)
	tasks := all[len(all)-len(bodies.values):]
	var sharers int64
	for i := range tasks {
		if sharers == 0 {
			sharers, blank.Record = records.number(), parseRecord(records.text())
		}
		sharers--
		blank.Seq, seqs, _ = strings.Cut(seqs, " ")
		tasks[i] = blank
		tasks[i].readBody(bodies.text())
	}
	for parts.more() {
		task, part, value := &tasks[parts.number()-1], Attachment(parts.text()), parts.text()
		switch {
		case part != Content:
			if task.parts == nil {
				task.parts = map[Attachment]string{}
			}
			task.parts[part] = value
		case task.Ref.ID != "":
			task.Content = value
		}
	}
	return all
}

func (t *Task) readBody(body string) {
	created, body, _ := strings.Cut(body, " ")
	key, body, _ := strings.Cut(body, "\n")
	_, content, whole := strings.Cut(body, "\n")
	ms, err := strconv.ParseInt(created, 10, 64)
	ref, ok := parseKey(key)
	if err != nil || !whole || !ok || ref.Type != t.Type {
		t.Ref.Type = t.Type
		return
	}
	t.Ref, t.Created, t.Content = ref, time.UnixMilli(ms), content
}
