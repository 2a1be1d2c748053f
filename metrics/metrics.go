// Package metrics shows dueq to Prometheus.
//
// A [Collector] has three sources. [Collector.Observe] counts the attempts of this process,
// so add up its series over the replicas. [Collector.Watch] reads the whole namespace from
// Redis, and [Collector.WatchOutbox] an outbox from its database, so every replica gives the
// same series: take their max.
//
// Every series has the label dueq_namespace, since Kubernetes's service discovery
// takes the plain name. docs/monitoring.md lists the metrics, and has alert rules.
package metrics

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/sqloutbox"
)

const (
	namespaceLabel = "dueq_namespace"
	// scrapeTimeout is well below the 10 seconds after which Prometheus would give up on
	// all of the process's metrics.
	scrapeTimeout = 3 * time.Second
)

// Collector is a prometheus.Collector for any number of namespaces. It is safe for
// concurrent use.
type Collector struct {
	attempts *attempts
	watches  sync.Map // from a watchKey to its *watch
}

// New returns a Collector, to be registered with Prometheus.
func New() *Collector { return &Collector{attempts: newAttempts()} }

// Observe counts an attempt. It is made for [dueq.Config.Observe].
func (c *Collector) Observe(e dueq.Event) { c.attempts.observe(e) }

// Watch makes every scrape read a queue's tasks, workers and schedules, until the queue
// is closed or another with the same namespace is watched.
//
// A scrape waits at most 3 seconds for Redis. If it cannot read everything, dueq_up is 0
// and the rest is left out, but for what Observe has counted. The default logger hears why.
func (c *Collector) Watch(q *dueq.Queue) {
	c.watches.Store(watchKey{up: upDesc, namespace: q.Namespace()}, &watch{
		source:  &queueSource{q, c.attempts},
		warning: "dueq: the metrics cannot be read from Redis",
	})
}

// WatchOutbox makes every scrape count an outbox's rows, until its queue is closed or another
// with the same name and namespace is watched. The name becomes the label outbox, which tells
// the databases of one namespace apart. Give a database the same name in every replica.
//
// It needs neither Redis nor Watch. A scrape waits at most 3 seconds for the database. If it
// cannot count the rows, dueq_outbox_up is 0 and the outbox's other gauges are left out. The
// default logger is told why.
func (c *Collector) WatchOutbox(name string, o *sqloutbox.Outbox) {
	name = strings.ToValidUTF8(name, "\uFFFD") // Prometheus takes no other label.
	c.watches.Store(watchKey{up: outboxUpDesc, namespace: o.Queue().Namespace(), outbox: name}, &watch{
		source:  newOutboxSource(o),
		labels:  []string{name},
		warning: fmt.Sprintf("dueq: the metrics of the outbox %q cannot be read from its database", name),
	})
}

// Describe implements prometheus.Collector.
func (c *Collector) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range slices.Concat(queueGauges, outboxGauges) {
		descs <- desc
	}
	for _, vec := range c.attempts.vectors() {
		vec.Describe(descs)
	}
}

// Collect implements prometheus.Collector.
func (c *Collector) Collect(metrics chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	var scrapes sync.WaitGroup
	for key, w := range c.watches.Range {
		scrapes.Go(func() {
			if closed := w.(*watch).scrape(ctx, key.(watchKey), metrics); closed {
				c.watches.CompareAndDelete(key, w)
			}
		})
	}
	scrapes.Wait()
	for _, vec := range c.attempts.vectors() {
		vec.Collect(metrics)
	}
}
