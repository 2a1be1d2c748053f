package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/bridge"
	"github.com/dueq/dueq/internal/check"
	"github.com/dueq/dueq/internal/operate"
	"github.com/dueq/dueq/internal/store"
)

type doctorJSON struct {
	Namespace string        `json:"namespace"`
	Servers   []serverJSON  `json:"servers"`
	Warnings  []warningJSON `json:"warnings"`
	Problems  []problemJSON `json:"problems"`
}

type serverJSON struct {
	Addr            string            `json:"addr"`
	Version         string            `json:"version"`
	UsedMemoryBytes int64             `json:"used_memory_bytes"`
	Replicas        int               `json:"replicas"`
	Settings        map[string]string `json:"settings"`
}

type warningJSON struct {
	// Kind is eviction, memory, persistence, settings, move, workers, schedule, or the kind of trouble of a type or a quota.
	Kind string `json:"kind"`
	// Addr is the address of the server concerned, if there is one and its address is known.
	Addr   string `json:"addr"`
	Detail string `json:"detail"`
}

type problemJSON struct {
	Kind string `json:"kind"`
	refJSON
	Detail string `json:"detail"`
}

func (c *cli) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Check the stored data, and the Redis settings that can lose it",
		Long: `Check the stored data against its invariants, and Redis's eviction and persistence settings.
Warn of the trouble that 'dueq stats' shows, and of cron expressions that are easy to misread.
It reads the whole namespace in small steps, changes nothing, and is safe beside running workers.

A risky setting is a warning, and the exit code is still 0. Damage gives 7. Any other code means
that the check could not be made.`,
		Example: `  dueq doctor
  dueq doctor --json | jq .warnings`,
		Args: argCount(0),
		RunE: c.onSurvey(c.doctor),
	}
}

func (c *cli) doctor(ctx context.Context, q *dueq.Queue) error {
	servers, err := q.Servers(ctx)
	if err != nil {
		return err
	}
	problems, checkErr := c.checkWithProgress(ctx, q)
	if checkErr != nil && len(problems) == 0 {
		return checkErr
	}
	report := doctorJSON{
		Namespace: q.Namespace(), Warnings: []warningJSON{},
		Servers: operate.Mapped(servers, func(s dueq.ServerStatus) serverJSON {
			return serverJSON{s.Addr, s.Version, s.UsedMemory, s.Replicas, s.Settings}
		}),
		Problems: operate.Mapped(problems, func(p dueq.Problem) problemJSON { return problemJSON{p.Kind, refJSON(p.Ref), p.Detail} }),
	}
	for _, s := range servers {
		report.Warnings = append(report.Warnings, serverWarnings(s)...)
	}
	ofWork, workErr := workWarnings(ctx, q)
	// Damage may have caused this error, and is then the more useful thing to report.
	if workErr != nil && len(problems) == 0 {
		return workErr
	}
	report.Warnings = append(report.Warnings, ofWork...)

	if c.json {
		err = c.printJSON(report)
	} else {
		c.printReport(report)
	}
	if bridge.Open(q).Store.KnownFormat() < newestFormat {
		c.note("The namespace has format 1, in which some features are refused. See: %s", c.commandLine("upgrade", "--help"))
	}
	if checkErr != nil {
		c.note("The check stopped early: %s", operate.Message(checkErr))
	}
	if len(problems) > 0 {
		return advise(exit(exitDamage, "the namespace %q is damaged: %s", q.Namespace(), operate.Counted(len(problems), "problem")),
			"Find out whether Redis has evicted keys, or something else writes to them. Delete a damaged task and register it again.")
	}
	return err
}

func (c *cli) checkWithProgress(ctx context.Context, q *dueq.Queue) ([]dueq.Problem, error) {
	// Damage can keep the tasks from being counted, and the check must then run all the same.
	total := 0
	if s, err := q.Stats(ctx); err == nil {
		total = s.Waiting + s.Blocked + s.Running + s.Complete + s.Failed + s.Canceled + s.Ignored
	}
	show, clearBar := c.progressBar("check", total)
	defer clearBar()
	return q.Check(check.WithProgress(ctx, show))
}

// workWarnings returns a warning for each trouble, for each cron expression that is easy to misread, and for having no worker.
func workWarnings(ctx context.Context, q *dueq.Queue) (warnings []warningJSON, err error) {
	survey, err := operate.TakeSurvey(ctx, q)
	if err != nil {
		return nil, err
	}
	idle := len(survey.Workers) == 0
	for _, t := range survey.Summary() {
		kind := string(t.Kind)
		switch {
		case t.Kind == operate.Moving:
			kind, idle = "move", false
		case t.Schedule != "":
			kind = "schedule"
		case t.Kind == operate.StalledWorker:
			kind = "workers"
		case t.Kind == operate.NoWorker && t.Type == "":
			kind, idle = "workers", false
		}
		warnings = append(warnings, warningJSON{Kind: kind, Detail: t.String()})
	}
	if idle {
		warnings = slices.Insert(warnings, 0, warningJSON{Kind: "workers", Detail: "no worker is running, so no task runs and no schedule fires"})
	}
	for _, s := range survey.Schedules {
		for _, detail := range operate.CronWarnings(s.Cron) {
			warnings = append(warnings, warningJSON{Kind: "schedule", Detail: fmt.Sprintf("schedule %q: %s", s.Name, detail)})
		}
	}
	return warnings, nil
}

// nearlyFull is the fraction of maxmemory at which doctor starts to warn.
const nearlyFull = 0.9

func serverWarnings(s dueq.ServerStatus) (warnings []warningJSON) {
	warn := func(kind, format string, args ...any) {
		warnings = append(warnings, warningJSON{kind, s.Addr, fmt.Sprintf(format, args...)})
	}
	policy, appendOnly := s.Settings["maxmemory-policy"], s.Settings["appendonly"]
	if policy == "" || appendOnly == "" {
		warn("settings", "Redis does not tell its settings; make sure of maxmemory-policy noeviction and appendonly yes")
	}

	limit, _ := strconv.ParseInt(s.Settings["maxmemory"], 10, 64)
	if store.Evicts(policy) {
		warn("eviction", "maxmemory-policy is %s, so Redis may drop tasks when it is full%s. Any eviction policy, volatile-* too, "+
			"can also drop a lock that is held, and so give one lock two holders; set it to noeviction",
			policy, when(limit == 0, " (once it has a maxmemory)"))
	}
	if limit > 0 && float64(s.UsedMemory) >= nearlyFull*float64(limit) {
		warn("memory", "Redis uses %s of its %s, and registration fails at that limit; raise maxmemory, or delete ended tasks",
			mebibytes(s.UsedMemory), mebibytes(limit))
	}

	switch save, known := s.Settings["save"]; {
	case appendOnly == "no" && known && save == "":
		warn("persistence", "appendonly and snapshots are off, so a restart of Redis loses every task; set appendonly to yes")
	case appendOnly == "no":
		warn("persistence", "appendonly is off, so a crash of Redis loses all since its last snapshot; set it to yes")
	case appendOnly == "yes" && s.Settings["appendfsync"] == "no":
		warn("persistence", "appendfsync is no, so a crash of the machine loses whatever it has not yet written; set it to everysec")
	}
	return warnings
}

func mebibytes(bytes int64) string { return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20)) }

func (c *cli) printReport(report doctorJSON) {
	servers := newTable("SERVER", "VERSION", ">MEMORY", ">REPLICAS", "MAXMEMORY-POLICY", "APPENDONLY", "APPENDFSYNC")
	for _, s := range report.Servers {
		servers.add(cmp.Or(s.Addr, "(master)"), s.Version, when(s.UsedMemoryBytes > 0, mebibytes(s.UsedMemoryBytes)), strconv.Itoa(s.Replicas),
			s.Settings["maxmemory-policy"], s.Settings["appendonly"], s.Settings["appendfsync"])
	}
	c.printTable(servers)
	c.say("")
	for _, w := range report.Warnings {
		c.say("Warning: %s%s.", when(len(report.Servers) > 1 && w.Addr != "", w.Addr+": "), w.Detail)
	}
	if len(report.Problems) == 0 {
		c.say("The namespace %q has no damage.", report.Namespace)
	}
	problems := newTable("DAMAGE", "TYPE", "ID", "SHARD KEY", "DETAIL")
	for _, p := range report.Problems {
		problems.add(p.Kind, p.Type, p.ID, p.ShardKey, p.Detail)
	}
	c.printTable(problems)
}
