package faults

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dueq/dueq"
)

// figures sums up the counts of histories. Each row has its parts by name.
type figures struct{ rows map[string]map[string]int }

var figureRows = []string{
	"tasks", "with a feature", "registrations", "transactions", "committed rows", "bookings",
	"steps", "waits", "first answers", "second answers", "follow-ups", "orders", "fan-ins", "edits",
	"tenants' tasks", "changes", "quotas seen full",
	"faults", "seconds", "runs", "lost leases", "failover losses", "violations",
}

func (f *figures) count(row, what string, n int) {
	if f.rows == nil {
		f.rows = map[string]map[string]int{}
	}
	if f.rows[row] == nil {
		f.rows[row] = map[string]int{}
	}
	f.rows[row][what] += n
}

func (f *figures) add(o *figures) {
	for row, parts := range o.rows {
		for what, n := range parts {
			f.count(row, what, n)
		}
	}
}

// sum adds up the named parts of a row, or all of them if none is named.
func (f *figures) sum(row string, parts ...string) (total int) {
	for what, n := range f.rows[row] {
		if len(parts) == 0 || slices.Contains(parts, what) {
			total += n
		}
	}
	return total
}

func figuresOf(h *history, losses map[loss]int, found []violation) *figures {
	f := &figures{}
	f.addFeatures(h)
	lostLeases := 0
	for _, final := range h.Finals {
		if final.Type != fleeting {
			f.count("tasks", final.Type, 1)
		}
		if slices.Contains(tenantTypes, final.Type) {
			f.count("tenants' tasks", "", 1)
		}
		for _, failed := range final.Failures {
			if !strings.Contains(failed.Error, plannedFailure) {
				lostLeases++
			}
		}
	}
	for _, r := range h.Registrations {
		f.count("registrations", r.Outcome.String(), 1)
		if r.Type == fleeting && r.Outcome == dueq.Created {
			f.count("tasks", fleeting, 1)
		}
	}
	f.addOutbox(&h.Outbox)
	for c, n := range countCases(h) {
		f.count(c.row, c.what, n)
	}
	for _, fault := range h.Faults {
		f.count("faults", fault.Kind, 1)
	}
	for _, isWorking := range h.workingSeconds() {
		f.count("seconds", map[bool]string{true: "working", false: "stalled"}[isWorking], 1)
	}
	started := make(map[string]bool, len(h.Starts))
	for _, s := range h.Starts {
		started[s.IdempotencyKey] = true
	}
	f.count("runs", "first", len(started))
	f.count("runs", "again", len(h.Starts)-len(started))
	f.count("lost leases", "", lostLeases)
	for l, n := range losses {
		f.count("failover losses", string(l), n)
	}
	for _, v := range found {
		f.count("violations", string(v.promise), 1)
	}
	return f
}

func (f *figures) addOutbox(h *outboxHistory) {
	for _, tx := range h.Transactions {
		if !h.Committed[tx.ID] {
			f.count("transactions", "rolled back", 1)
			continue
		}
		f.count("transactions", "committed", 1)
		for _, r := range tx.Rows {
			f.count("committed rows", r.Type, 1)
			if r.Type == fleeting {
				f.count("tasks", fleeting, 1)
				f.count("with a feature", string(usesOutbox), 1)
			}
		}
	}
	f.count("bookings", "", len(h.Bookings))
}

func (f *figures) String() string {
	var lines []string
	for _, row := range figureRows {
		parts := ""
		for _, what := range slices.Sorted(maps.Keys(f.rows[row])) {
			if n := f.rows[row][what]; what != "" && n > 0 {
				parts += fmt.Sprintf(", %s %d", what, n)
			}
		}
		lines = append(lines, fmt.Sprintf("  %-16s %8d%s", row, f.sum(row), strings.Replace(parts, ", ", "  ", 1)))
	}
	return strings.Join(lines, "\n")
}
