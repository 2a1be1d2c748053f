package main

import (
	"time"

	"github.com/schollz/progressbar/v3"
)

// progressBar draws a bar on standard error, if that is a terminal. The work goes on whether or not it can be drawn.
func (c *cli) progressBar(name string, total int) (show func(done int), clearBar func()) {
	if !c.stderrIsTerminal || total == 0 {
		return func(int) {}, func() {}
	}
	bar := progressbar.NewOptions(total,
		progressbar.OptionSetWriter(c.stderr), progressbar.OptionSetDescription(name), progressbar.OptionShowCount(),
		progressbar.OptionSetWidth(30), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetRenderBlankState(true),
	)
	return func(done int) { _ = bar.Set(min(done, total)) }, func() { _ = bar.Clear() }
}
