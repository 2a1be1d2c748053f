package compare

import (
	"cmp"
	_ "embed"
	"html/template"
	"io"
	"slices"

	"github.com/dueq/dueq/bench/internal/rig"
	"github.com/dueq/dueq/bench/internal/table"
)

//go:embed chart.svg.tmpl
var chartSource string

var chartTemplate = template.Must(template.New("chart").Parse(chartSource))

// The chart's dimensions, in pixels.
const (
	chartColumns = 2
	panelWidth   = 440
	panelHeight  = 122
	longestBar   = 260
	barPitch     = 21
	footerHeight = 44
)

// The colours are mid-tones, which read on light and on dark backgrounds.
var colours = map[rig.Contender]string{rig.Dueq: "#2f81f7", rig.Asynq: "#8b949e", rig.BullMQ: "#c9934a"}

type chart struct {
	Width, Height, FooterY int
	Machine                string
	Panels                 []panel
}

// A panel shows one row, on a scale of its own.
type panel struct {
	X, Y                  int
	Title, Caption, Ratio string
	Bars                  []bar
}

type bar struct {
	Y, Length            int
	Name, Colour, Figure string
}

// WriteSVG draws the medians of each row whose Display is WithChart or Headline.
func (r *Report) WriteSVG(w io.Writer) error {
	c := chart{Width: chartColumns * panelWidth, Machine: r.Machine}
	for i, l := range r.worstVariants() {
		p := r.panel(l)
		p.X, p.Y = i%chartColumns*panelWidth, i/chartColumns*panelHeight
		c.Panels, c.FooterY = append(c.Panels, p), p.Y+panelHeight
	}
	c.Height = c.FooterY + footerHeight
	return chartTemplate.Execute(w, c)
}

// worstVariants returns, for each row, the line in which dueq's ratio is worst.
func (r *Report) worstVariants() []Line {
	var lines []Line
	for _, l := range r.Lines {
		if l.Display != WithChart && l.Display != Headline || len(l.ratios()) == 0 {
			continue
		}
		i := slices.IndexFunc(lines, func(other Line) bool { return other.Title == l.Title })
		if i < 0 {
			lines = append(lines, l)
		} else if l.better(lines[i].ratios().median(), l.ratios().median()) {
			lines[i] = l
		}
	}
	return lines
}

func (r *Report) panel(l Line) panel {
	p := panel{
		Title:   l.Title,
		Caption: l.Unit + ", less is better",
		Ratio:   table.Figure(l.ratios().median()) + "x " + cmp.Or(string(l.Rival), "best peer"),
	}
	if l.MoreIsBetter {
		p.Caption = l.Unit + ", more is better"
	}
	if l.Variant != "" {
		p.Caption += "; " + l.Variant
	}
	entered := slices.DeleteFunc(slices.Clone(r.Contenders), func(c rig.Contender) bool { return len(l.values(c)) == 0 })
	var longest float64
	for _, c := range entered {
		longest = max(longest, l.values(c).median())
	}
	for i, c := range entered {
		median := l.values(c).median()
		p.Bars = append(p.Bars, bar{
			Y: i * barPitch, Length: max(int(longestBar*median/longest), 1),
			Name: string(c), Colour: colours[c], Figure: table.Figure(median),
		})
	}
	return p
}
