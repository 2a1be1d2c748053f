//go:build unix

package faults

import (
	"fmt"
	"strconv"
	"strings"
)

// A summaryRow is a row of the long run's table in docs/guarantees.md.
type summaryRow struct {
	label string
	of    func(topology, *figures) int
}

func summaryRows() []summaryRow {
	sum := func(row string, parts ...string) func(topology, *figures) int {
		return func(_ topology, f *figures) int { return f.sum(row, parts...) }
	}
	var stops []string
	for _, i := range outboxFaults() {
		if i.kind != postgresRestart {
			stops = append(stops, i.kind)
		}
	}
	vanished := func(f *figures) int { return f.sum("failover losses", string(vanishedTasks), string(lostRows)) }
	// Only a single server restarts with older data or none.
	inRestarts := func(t topology, f *figures) int {
		if t != single {
			return 0
		}
		return vanished(f)
	}

	rows := []summaryRow{{"Tasks", sum("tasks")}, {"Tasks that use a feature", sum("with a feature")}}
	for _, u := range features {
		rows = append(rows, summaryRow{"Of those, " + string(u), sum("with a feature", string(u))})
	}
	return append(rows, []summaryRow{
		{"Sagas", sum("tasks", saga)},
		{"Changes to quotas and pauses of groups", sum("changes")},
		{"SQL transactions that committed", sum("transactions", "committed")},
		{"SQL transactions that rolled back", sum("transactions", "rolled back")},
		{"Faults", sum("faults")},
		{"Of those, restarts or failovers of Redis", sum("faults", restartFault, snapshotRestart, emptyRestart, replacedNamespace, killedMaster, frozenMaster)},
		{"Of those, restarts of Postgres", sum("faults", postgresRestart)},
		{"Of those, kills and freezes at a step of the outbox", sum("faults", stops...)},
		{"Seconds in which a partition started tasks", sum("seconds")},
		{"Of those, with a stall in every worker", sum("seconds", "stalled")},
		{"Leases lost", sum("lost leases")},
		{"Completions that a failover or a restart undid", sum("failover losses", string(undoneCompletions))},
		{"Rows that ran, and were registered again after a failover or a restart", sum("failover losses", string(repeatedRows), string(rekeyedRows))},
		{"Confirmed tasks and committed rows lost in restarts with older data or none", inRestarts},
		{"**Other tasks or rows lost**", func(t topology, f *figures) int {
			return vanished(f) - inRestarts(t, f) + f.sum("violations", string(ends), string(oneEffect))
		}},
		{"**Broken promises**", sum("violations")},
	}...)
}

// summaryTable returns that table in Markdown. columns has the figures of each chosen topology.
func summaryTable(chosen []topology, columns []figures) string {
	var table strings.Builder
	table.WriteString("| |")
	for _, t := range chosen {
		fmt.Fprintf(&table, " `%s` |", t)
	}
	fmt.Fprintf(&table, " All |\n|---|%s\n", strings.Repeat("--:|", len(chosen)+1))
	for _, row := range summaryRows() {
		cells, all := []string{row.label}, 0
		for i, t := range chosen {
			n := row.of(t, &columns[i])
			cells, all = append(cells, withCommas(n)), all+n
		}
		fmt.Fprintf(&table, "| %s | %s |\n", strings.Join(cells, " | "), withCommas(all))
	}
	return table.String()
}

func withCommas(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", withCommas(n/1000), n%1000)
}
