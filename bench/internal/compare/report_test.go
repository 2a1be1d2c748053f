package compare

import (
	"strings"
	"testing"

	"github.com/dueq/dueq/bench/internal/rig"
)

func TestMarkdownTakesRatiosWithinEachRound(t *testing.T) {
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
			Line{MoreIsBetter: true, Display: WithChart, Rounds: rounds},
			"| 6,000 ±33% | 3x ±33% |\n",
		},
		"less is better": {
			Line{Display: WithRatio, Rounds: rounds},
			"| 8x ±12% |\n",
		},
		"a named rival": {
			Line{MoreIsBetter: true, Rival: rig.Asynq, Display: WithRatio, Rounds: rounds},
			"| 4x ±50% (asynq) |\n",
		},
		"figures only": {
			Line{Display: FiguresOnly, Rounds: rounds},
			"| 6,000 ±33% |  |\n",
		},
		"an absolute spread around a median of zero": {
			Line{Display: FiguresOnly, Rounds: []Round{{rig.Dueq: 0}, {rig.Dueq: 2}, {rig.Dueq: 0}}},
			"| 0 ±1 |  |\n",
		},
		"no ratio without a peer": {
			Line{Rival: rig.Asynq, Display: WithRatio, Rounds: []Round{{rig.Dueq: 5}}},
			"| 5 |  |\n",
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

func TestSummaryHasTheRangeOfEachHeadline(t *testing.T) {
	line := func(title string, display Display, own float64) Line {
		return Line{Title: title, Unit: "tasks/s", MoreIsBetter: true, Display: display, Rounds: []Round{{rig.Dueq: own, rig.Asynq: 10}}}
	}
	report := Report{Lines: []Line{line("A", Headline, 5), line("B", WithChart, 1), line("C", Headline, 40), line("C", Headline, 20)}}
	var out strings.Builder
	report.WriteSummary(&out)
	if want := "|\n| A | 5 tasks/s | 0.5x |\n| C | 20 to 40 tasks/s | 2x to 4x |\n"; !strings.HasSuffix(out.String(), want) {
		t.Errorf("want %q at the end of\n%s", want, &out)
	}
}
