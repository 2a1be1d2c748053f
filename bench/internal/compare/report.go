package compare

import (
	"slices"

	"github.com/dueq/dueq/bench/internal/rig"
)

// A Report has every figure of a comparison.
type Report struct {
	Machine    string          `json:"machine"`
	Scale      float64         `json:"scale"`
	Contenders []rig.Contender `json:"contenders"`
	Lines      []Line          `json:"lines"`
}

// A Line is a row in one variant.
type Line struct {
	Title        string `json:"title"`
	Variant      string `json:"variant,omitempty"`
	Unit         string `json:"unit"`
	MoreIsBetter bool   `json:"moreIsBetter"`
	// Rival is the peer that dueq is compared with. The default is the better peer of each round.
	Rival   rig.Contender `json:"rival,omitempty"`
	Display Display       `json:"display"`
	Rounds  []Round       `json:"rounds"`
}

// Display selects what a Report shows of a Line, besides each contender's figures.
type Display string

// The values of Display.
const (
	// FiguresOnly is for small counts, where a ratio would say little.
	FiguresOnly Display = "figures"
	// WithRatio adds dueq's figure divided by its rival's.
	WithRatio Display = "ratio"
	// WithChart adds the ratio, and a panel in the chart.
	WithChart Display = "chart"
	// Headline adds to those a line in the summary.
	Headline Display = "headline"
)

// A Round has the figure of each contender whose run succeeded.
type Round map[rig.Contender]float64

// A sample is the figures of several rounds, in ascending order.
type sample []float64

func (s sample) median() float64 { return quantile(s, 0.5) }

// values returns a contender's figures.
func (l Line) values(c rig.Contender) sample {
	var s sample
	for _, round := range l.Rounds {
		if value, ok := round[c]; ok {
			s = append(s, value)
		}
	}
	slices.Sort(s)
	return s
}

// own returns dueq's figures.
func (l Line) own() sample { return l.values(rig.Dueq) }

// ratios returns dueq's figure divided by its rival's, for each round that has both.
func (l Line) ratios() sample {
	var s sample
	for _, round := range l.Rounds {
		own, ok := round[rig.Dueq]
		if rival := l.rivalIn(round); ok && rival > 0 && l.Display != FiguresOnly {
			s = append(s, own/rival)
		}
	}
	slices.Sort(s)
	return s
}

// rivalIn returns the figure to compare dueq's with, or 0 if there is none.
func (l Line) rivalIn(round Round) float64 {
	if l.Rival != "" {
		return round[l.Rival]
	}
	// If a peer's run failed in this round, the remaining peer may not be the better one.
	for _, other := range l.Rounds {
		if len(other) > len(round) {
			return 0
		}
	}
	var best float64
	for c, value := range round {
		if c != rig.Dueq && (best == 0 || l.better(value, best)) {
			best = value
		}
	}
	return best
}

func (l Line) better(a, b float64) bool {
	if l.MoreIsBetter {
		return a > b
	}
	return a < b
}
