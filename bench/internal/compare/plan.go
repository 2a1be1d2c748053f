package compare

import (
	"cmp"
	"slices"
	"strings"

	"github.com/dueq/dueq/bench/internal/agent"
	"github.com/dueq/dueq/bench/internal/rig"
)

// The kinds of ID and of record keeping, as they are spelled in Options and in the table.
const (
	Generated = "generated"
	Chosen    = "chosen"
	Kept      = "kept"
	Dropped   = "dropped"
)

// Options say what to run.
type Options struct {
	Suite Suite
	// Redis is the server program.
	Redis      string
	Rounds     int
	Rows       []string
	Contenders []rig.Contender
	// IDs and Records select variants.
	IDs, Records []string
	// Scale multiplies the numbers of tasks.
	Scale float64
	// Tune may change a peer's Spec, in order to try other settings.
	Tune func(*agent.Spec)
}

// A variant is a scenario with one kind of ID and one kind of record keeping.
// Either field is empty if the scenario does not depend on it.
type variant struct {
	*scenario
	ids, records string
}

// variants returns the selected variants of a scenario.
func (o Options) variants(s *scenario) []variant {
	allIDs, allRecords := []string{""}, []string{""}
	if s.byIDs {
		allIDs = o.IDs
	}
	if s.byRecords {
		allRecords = o.Records
	}
	var variants []variant
	for _, ids := range allIDs {
		for _, records := range allRecords {
			variants = append(variants, variant{s, ids, records})
		}
	}
	return variants
}

func (o Options) rows() []row {
	return slices.DeleteFunc(slices.Clone(o.Suite.rows), func(r row) bool { return !slices.Contains(o.Rows, r.name) })
}

// plan returns the variants that the selected rows need, each once.
func (o Options) plan() []variant {
	var variants []variant
	for _, r := range o.rows() {
		for _, v := range o.variants(r.scenario) {
			if !slices.Contains(variants, v) {
				variants = append(variants, v)
			}
		}
	}
	return variants
}

// participants returns the selected contenders that take part in a variant.
func (o Options) participants(v variant) []rig.Contender {
	return slices.DeleteFunc(slices.Clone(o.Contenders), func(c rig.Contender) bool {
		_, entered := v.entries[c]
		return !entered
	})
}

func (o Options) spec(v variant, c rig.Contender) agent.Spec {
	spec, e := v.spec, v.entries[c]
	spec.Tasks, spec.PayloadBytes = rig.Scaled(e.tasks, o.Scale), rig.PayloadBytes
	spec.ChosenIDs, spec.Drop = v.ids == Chosen, v.records == Dropped
	spec.Callers, spec.Batch, spec.Tuning = cmp.Or(e.callers, spec.Callers), e.batch, e.tuning
	spec.Features = v.featuresFor(c)
	if c != rig.Dueq && o.Tune != nil {
		o.Tune(&spec)
	}
	return spec
}

func (v variant) label() string {
	var words []string
	if v.ids != "" {
		words = append(words, v.ids+" IDs")
	}
	if v.records != "" {
		words = append(words, v.records)
	}
	if text := v.substitutions(); text != "" {
		words = append(words, text)
	}
	return strings.Join(words, ", ")
}

func (v variant) String() string { return strings.TrimSuffix(v.name+", "+v.label(), ", ") }
