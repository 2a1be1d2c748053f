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
	// Rival is whom the ratio is to. The default is the better peer of each round.
	Rival  rig.Contender `json:"rival,omitempty"`
	Target Target        `json:"target,omitzero"`
	Rounds []Round       `json:"rounds"`
}

// A Round has the figure of each contender whose run counts.
type Round map[rig.Contender]float64

// A sample is sorted figures.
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

// ratios returns dueq's figure over its rival's, from each round that has both.
func (l Line) ratios() sample {
	var s sample
	for _, round := range l.Rounds {
		own, ok := round[rig.Dueq]
		if rival := l.rivalIn(round); ok && rival > 0 && !l.Target.Absolute {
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
	// Where a peer's run has failed, the other must not stand in for it.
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

// met says whether the target is met, and whether that can be told.
func (l Line) met() (met, known bool) {
	if own := l.values(rig.Dueq); l.Target.Absolute && len(own) > 0 {
		return l.Target.admits(slices.Max(own)), true
	}
	if ratios := l.ratios(); l.Target != (Target{}) && len(ratios) > 0 {
		return l.Target.admits(ratios.median()), true
	}
	return false, false
}
