package tracing

import (
	"context"
	"maps"
	"slices"
	"strings"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/propagation"
)

// maxHeaderBytes is the limit on [dueq.Task.Headers].
const maxHeaderBytes = 16 << 10

// A carrier adapts a task's Headers for a propagator. It matches names in any letter case, since
// the Headers may have been copied from an HTTP request.
type carrier struct{ propagation.MapCarrier }

func (c carrier) Get(name string) string {
	if value, ok := c.MapCarrier[name]; ok {
		return value
	}
	for other, value := range c.MapCarrier {
		if strings.EqualFold(other, name) {
			return value
		}
	}
	return ""
}

// currentPropagator reads the global propagator at each call, since the application may set it after New.
func (t *Tracer) currentPropagator() propagation.TextMapPropagator {
	if t.propagator != nil {
		return t.propagator
	}
	if global := otel.GetTextMapPropagator(); len(global.Fields()) > 0 {
		return global
	}
	return propagation.TraceContext{}
}

func (t *Tracer) extract(ctx context.Context, headers map[string]string) context.Context {
	return t.currentPropagator().Extract(ctx, carrier{headers})
}

// inject returns a copy of headers that carries the trace of ctx and no other. If the copy would be
// too large, it returns headers unchanged.
func (t *Tracer) inject(ctx context.Context, headers map[string]string) map[string]string {
	propagator := t.currentPropagator()
	injected, fields := propagation.MapCarrier{}, propagator.Fields()
	maps.Copy(injected, headers)
	maps.DeleteFunc(injected, func(name, _ string) bool {
		return slices.ContainsFunc(fields, func(field string) bool { return strings.EqualFold(field, name) })
	})
	propagator.Inject(ctx, injected)

	size := 0
	for name, value := range injected {
		size += len(name) + len(value)
	}
	if size > maxHeaderBytes {
		// Losing the trace is better than having the task refused.
		return headers
	}
	return injected
}
