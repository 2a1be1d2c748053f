package metrics

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/dueq/dueq"
)

// A source is something that every scrape reads: a queue or an outbox.
type source interface {
	// collect writes all of the source's gauges, or none if it fails. It returns soon after
	// ctx ends, and returns dueq.ErrClosed once the source's Queue is closed.
	collect(ctx context.Context, out output) error
}

// A watchKey identifies a source's series. A new watch replaces the one with the same key.
type watchKey struct {
	// up is the gauge that reports whether the source could be read.
	up                *prometheus.Desc
	namespace, outbox string
}

// A watch is a source that a Collector reads, and owns. Concurrent scrapes share it, and down, the
// only field that changes, is atomic.
type watch struct {
	source source
	// labels has the values that follow the namespace in each of the source's series.
	labels []string
	// warning is logged at the first failure of each outage.
	warning string
	down    atomic.Bool
}

// scrape writes the source's gauges and whether it is up, unless its Queue is closed.
func (w *watch) scrape(ctx context.Context, key watchKey, metrics chan<- prometheus.Metric) (closed bool) {
	out := output{append([]string{key.namespace}, w.labels...), metrics}
	err := w.source.collect(ctx, out)
	if errors.Is(err, dueq.ErrClosed) {
		return true
	}
	if wasDown := w.down.Swap(err != nil); err != nil && !wasDown {
		slog.Warn(w.warning, "namespace", key.namespace, "error", err)
	}
	out.gauge(key.up, oneIf(err == nil))
	return false
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, append([]string{namespaceLabel}, labels...), nil)
}

// An output sends the gauges of one source to Prometheus.
type output struct {
	// labels has the label values with which every series begins.
	labels  []string
	metrics chan<- prometheus.Metric
}

// gauge sends one series. It skips a series with an invalid label, which would make Prometheus
// refuse the whole scrape. Only damaged data in Redis leads to such a label.
func (o output) gauge(desc *prometheus.Desc, value float64, labels ...string) {
	o.write(desc, prometheus.GaugeValue, value, labels...)
}

func (o output) write(desc *prometheus.Desc, kind prometheus.ValueType, value float64, labels ...string) {
	if m, err := prometheus.NewConstMetric(desc, kind, value, slices.Concat(o.labels, labels)...); err == nil {
		o.metrics <- m
	}
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
