package compat

import (
	"cmp"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/compat/replica"
	"github.com/dueq/dueq/internal/expect"
)

// A detailed value is a replica.Details, written as JSON. If raw is set, the JSON itself is the payload.
type detailed struct {
	sent string
	raw  bool
	// exact is what the current code reads, if that differs from sent. rounded is what the release
	// reads from a payload.
	exact, rounded string
}

var detailedValues = []detailed{
	{sent: `{"Rate":19.90}`, rounded: `{"Rate":19.9}`},
	{sent: `{"Rate":1.234567890123456789}`, rounded: `{"Rate":1.2345678901234567}`},
	{sent: `{"Day":"2027-01-01T00:00:00+09:00"}`, rounded: `{"Day":"2026-12-31T15:00:00Z"}`},
	{sent: `{"Extra":[1.50,"\u00e9"]}`, rounded: `{"Extra":[1.5,"é"]}`},
	{sent: `{"Crawl":{"Host":"example.com","Depth":3}}`},
	{sent: `{"Coupon":{"ID":null}}`},
	{sent: `{"Rate":2.50,"Fee":0.10000000000000001}`, raw: true, exact: `{"Rate":2.50,"Fee":0.1}`, rounded: `{"Rate":2.5,"Fee":0.1}`},
}

func (p *process) enqueueDetails(t dueq.Task, text string, raw bool) dueq.Receipt {
	p.t.Helper()
	return ask[dueq.Receipt](p, "EnqueueDetails", t, json.RawMessage(text), raw)
}

func (p *process) expectDetails(ref dueq.Ref, texts ...string) {
	p.t.Helper()
	var want []replica.Details
	must(p.t, json.Unmarshal([]byte("["+strings.Join(texts, ",")+"]"), &want))
	expectSame(p.t, "the details", ask[[]replica.Details](p, "GetDetails", ref), want)
}

func TestAPayloadIsExactAndTheReleaseReadsItAsItsOwn(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	for _, v := range detailedValues {
		ref := n.new.enqueueDetails(job(""), v.sent, v.raw).Ref
		n.new.expectDetails(ref, cmp.Or(v.exact, v.sent))
		n.old.expectDetails(ref, cmp.Or(v.rounded, v.sent))

		if v.rounded != "" {
			n.new.expectDetails(n.old.enqueueDetails(job(""), v.sent, v.raw).Ref, v.rounded)
		}
	}
}

func TestTheReleaseReadsResultsAndCollectedPayloadsWithTheirValues(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	const typed = `{"Rate":19.90,"Day":"2027-01-01T00:00:00+09:00","Crawl":{"Depth":3},"Coupon":{"ID":null}}`
	for raw, respelled := range map[string]string{
		`{"Rate":1.234567890123456789,"Fee":19.90}`: `{"Rate":1.234567890123456789,"Fee":19.9}`,
		`{"Fee":0.10000000000000001}`:               `{"Fee":0.1}`,
	} {
		task := job("", func(t *dueq.Task) { t.Mode = dueq.MergeBy(raw, time.Hour) })
		ref := n.new.enqueueDetails(task, raw, true).Ref
		n.new.enqueueDetails(task, typed, false)
		n.new.do("ReturnDetails", ref, json.RawMessage(raw), true)
		n.new.expectDetails(ref, respelled, typed, respelled)
		n.old.expectDetails(ref, respelled, typed, respelled)
	}
}

func TestASchedulesPayloadIsExactAndTheReleaseReadsItAsItsOwn(t *testing.T) {
	t.Parallel()
	const sent, rounded = `{"Rate":19.90,"Fee":1.234567890123456789}`, `{"Rate":19.9,"Fee":1.2345678901234567}`
	for _, want := range []string{sent, rounded} {
		n := newNamespace(t)
		firing := map[string]*process{sent: n.new, rounded: n.old}[want]
		n.new.do("ScheduleDetails", everySecond, job(""), json.RawMessage(sent), true)
		until(t, "a tick has fired", func() bool { return ask[dueq.Report](firing, "Compensate").Fired > 0 })
		ref := ask[[]replica.Status](firing, "List", dueq.Filter{State: dueq.Waiting})[0].Ref
		n.old.expectDetails(ref, rounded)
		n.new.expectDetails(ref, want)
	}
}

func TestDetailedPayloadsMergeWithTheOtherVersions(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	for taskType, order := range map[string][2]*process{"release first": {n.old, n.new}, "current first": {n.new, n.old}} {
		task := dueq.Task{Type: taskType, Mode: dueq.Merge(time.Hour)}
		for _, text := range []string{
			`{"Rate":19.90}`, `{"Day":"2027-01-01T00:00:00+09:00"}`, `{"Extra":[1.50,"\u00e9",null]}`,
			`{"Crawl":{"Scheme":"https","Host":"example.com"}}`, `{"Coupon":{"ID":"6ba7b810-9dad-11d1-80b4-00c04fd430c8"}}`,
		} {
			for _, raw := range []bool{false, true} {
				first := order[0].enqueueDetails(task, text, raw)
				expect.Equal(t, text, order[1].enqueueDetails(task, text, raw), dueq.Receipt{Ref: first.Ref, Outcome: dueq.Merged})
			}
		}
	}
}
