package compare

import (
	"strings"
	"testing"

	"github.com/dueq/dueq/bench/internal/rig"
)

func TestMarkdownJudgesEachRoundByItself(t *testing.T) {
	// The better peer changes between rounds, and the ratio of the medians would differ.
	rounds := []Round{
		{rig.Dueq: 6000, rig.Asynq: 1000, rig.BullMQ: 2000},
		{rig.Dueq: 8000, rig.Asynq: 4000, rig.BullMQ: 1000},
		{rig.Dueq: 4000, rig.Asynq: 1000, rig.BullMQ: 500},
	}
	for name, c := range map[string]struct {
		line Line
		want string
	}{
		"more is better": {
			Line{MoreIsBetter: true, Target: ratio(AtLeast, 3), Rounds: rounds},
			"| 6,000 ±33% | 3x ±33% | ≥ 3x | yes |",
		},
		"less is better": {
			Line{Target: ratio(AtMost, 7), Rounds: rounds},
			"| 8x ±12% | ≤ 7x | **no** |",
		},
		"a named rival": {
			Line{MoreIsBetter: true, Rival: rig.Asynq, Target: ratio(AtLeast, 4), Rounds: rounds},
			"| 4x ±50% | ≥ 4x asynq's | yes |",
		},
		"a ceiling holds in every round": {
			Line{Target: ceiling(0), Rounds: []Round{{rig.Dueq: 0}, {rig.Dueq: 2}, {rig.Dueq: 0}}},
			"| 0 ±1 |  | ≤ 0 | **no** |",
		},
		"no columns for targets without one": {
			Line{MoreIsBetter: true, Rounds: rounds},
			"| 3x ±33% |\n",
		},
		"no verdict without a peer": {
			Line{Target: ratio(AtLeast, 2), Rounds: []Round{{rig.Dueq: 5}}},
			"| 5 |  | ≥ 2x |  |",
		},
	} {
		t.Run(name, func(t *testing.T) {
			var out strings.Builder
			(&Report{Contenders: []rig.Contender{rig.Dueq}, Lines: []Line{c.line}}).WriteMarkdown(&out)
			if !strings.Contains(out.String(), c.want) {
				t.Errorf("want %q in\n%s", c.want, &out)
			}
		})
	}
}
