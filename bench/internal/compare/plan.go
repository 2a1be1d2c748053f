package compare

import (
	"cmp"
	"slices"
	"strings"

	"github.com/dueq/dueq/bench/internal/agent"
	"github.com/dueq/dueq/bench/internal/rig"
)

// The words for the variants, as Options and the table have them.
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

// A heat is a scenario in one variant. A word is empty where it makes no difference.
type heat struct {
	*scenario
	ids, records string
}

// heats returns the selected variants of a scenario.
func (o Options) heats(s *scenario) []heat {
	allIDs, allRecords := []string{""}, []string{""}
	if s.byIDs {
		allIDs = o.IDs
	}
	if s.byRecords {
		allRecords = o.Records
	}
	var heats []heat
	for _, ids := range allIDs {
		for _, records := range allRecords {
			heats = append(heats, heat{s, ids, records})
		}
	}
	return heats
}

func (o Options) rows() []row {
	return slices.DeleteFunc(slices.Clone(o.Suite.rows), func(r row) bool { return !slices.Contains(o.Rows, r.name) })
}

// plan returns the heats that the selected rows need, each once.
func (o Options) plan() []heat {
	var heats []heat
	for _, r := range o.rows() {
		for _, h := range o.heats(r.scenario) {
			if !slices.Contains(heats, h) {
				heats = append(heats, h)
			}
		}
	}
	return heats
}

// field returns the selected contenders that take part in a heat.
func (o Options) field(h heat) []rig.Contender {
	return slices.DeleteFunc(slices.Clone(o.Contenders), func(c rig.Contender) bool {
		_, entered := h.entries[c]
		return !entered
	})
}

func (o Options) spec(h heat, c rig.Contender) agent.Spec {
	spec, e := h.spec, h.entries[c]
	spec.Tasks, spec.PayloadBytes = rig.Scaled(e.tasks, o.Scale), rig.PayloadBytes
	spec.ChosenIDs, spec.Drop = h.ids == Chosen, h.records == Dropped
	spec.Callers, spec.Batch, spec.Tuning = cmp.Or(e.callers, spec.Callers), e.batch, e.tuning
	if c != rig.Dueq && o.Tune != nil {
		o.Tune(&spec)
	}
	return spec
}

func (h heat) variant() string {
	var words []string
	if h.ids != "" {
		words = append(words, h.ids+" IDs")
	}
	if h.records != "" {
		words = append(words, h.records)
	}
	return strings.Join(words, ", ")
}

func (h heat) String() string { return strings.TrimSuffix(h.name+", "+h.variant(), ", ") }
