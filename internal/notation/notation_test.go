package notation_test

import (
	"math"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/dueq/dueq/internal/notation"
)

func call(name string, args ...string) notation.Call { return notation.Call{Name: name, Args: args} }

func TestParseReadsAChainOfCalls(t *testing.T) {
	for text, want := range map[string][]notation.Call{
		"":                      nil,
		" \t\n":                 nil,
		"a()":                   {call("a")},
		" QUEUE ( ) ":           {call("queue")},
		"a(1.5s, B) . b( c d )": {call("a", "1.5s", "B"), call("b", "c d")},
		`a("x,y).z(\"", 2)`:     {call("a", `"x,y).z(\""`, "2")},
		"a(,)":                  {call("a", "", "")},
	} {
		if got, err := notation.Parse(text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("Parse(%q) = %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestParseRefusesWhatIsNoChain(t *testing.T) {
	for _, text := range []string{"a", "a(", "a(1", "a(1,", `a("x)"`, "a()b()", "a().", "a().b", "a())", ")"} {
		if got, err := notation.Parse(text); err == nil || got != nil {
			t.Errorf("Parse(%q) = %q, %v; want only an error", text, got, err)
		}
	}
}

func TestReaderConvertsArguments(t *testing.T) {
	var r notation.Reader
	c := call("a", "-7", "1H30M", "Bare", `"q\t"`)
	n, d, bare, quoted := r.Int(c, 0, 4), r.Duration(c, 1, 4), r.Text(c, 2, 4), r.Text(c, 3, 4)
	if r.Err != nil || n != -7 || d != 90*time.Minute || bare != "Bare" || quoted != "q\t" {
		t.Errorf("got %d, %v, %q, %q and the error %v", n, d, bare, quoted, r.Err)
	}
}

func TestReaderKeepsItsFirstError(t *testing.T) {
	for want, read := range map[string]func(*notation.Reader){
		"a takes 2 arguments, not 1": func(r *notation.Reader) { r.Int(call("a", "1"), 1, 2) },
		`"1.5"`:                      func(r *notation.Reader) { r.Int(call("a", "1.5"), 0, 1) },
		`"soon"`:                     func(r *notation.Reader) { r.Duration(call("a", "soon"), 0, 1) },
		`"key" s`:                    func(r *notation.Reader) { r.Text(call("a", `"key" s`), 0, 1) },
	} {
		var r notation.Reader
		read(&r)
		r.Int(call("later", "x"), 0, 1)
		r.Int(call("later", "1"), 0, 1)
		if r.Err == nil || !strings.Contains(r.Err.Error(), want) {
			t.Errorf("got the error %v, want one that mentions %s", r.Err, want)
		}
	}
}

func TestDurationIsShortAndExact(t *testing.T) {
	for d, want := range map[time.Duration]string{
		0: "0s", time.Microsecond: "1µs", 10 * time.Second: "10s", 10 * time.Minute: "10m", 70 * time.Second: "1m10s",
		time.Hour: "1h", 70 * time.Minute: "1h10m", time.Hour + time.Second: "1h0m1s", -time.Hour: "-1h",
		math.MaxInt64: "2562047h47m16.854775807s",
	} {
		var r notation.Reader
		text := notation.Duration(d)
		if back := r.Duration(call("a", text), 0, 1); text != want || back != d {
			t.Errorf("%v is written as %q and read as %v, want %q", d, text, back, want)
		}
	}
}

func FuzzQuotedTextRoundTrips(f *testing.F) {
	for _, text := range []string{"", " a ", `").b("`, `\`, "a,b", "\xff\x00\n", "Ünï"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = notation.Parse(text) // It must not panic.
		calls, err := notation.Parse(notation.Format("a", strconv.Quote(text), "1"))
		if err != nil || len(calls) != 1 {
			t.Fatalf("got %q, %v", calls, err)
		}
		var r notation.Reader
		if got := r.Text(calls[0], 0, 2); got != text || r.Err != nil {
			t.Errorf("got %q, %v; want %q", got, r.Err, text)
		}
	})
}
