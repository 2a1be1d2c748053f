package main

import (
	"context"
	"encoding/json"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/policy"
)

func TestEverySettingAsAFlagAndAsAField(t *testing.T) {
	each(t, func(t *testing.T, sh shell) {
		sh.ok(`enqueue a flags --shard-key 7 --payload {"n":1} --header A=b=c --header D= --run-at 2099-01-01T00:00:00Z
			--timeout forever --max-attempts 3 --backoff fixed(5s) --priority -2 --retention 1d12h --policy limit(2)
			--executor gpu --ignore-after 1m --depends-on b=x=y --depends-on {"type":"c","id":1,"any_outcome":true}`)
		sh.piping(`{"type": "a", "id": "fields", "shard_key": 7, "payload": {"n": 1}, "headers": {"A": "b=c", "D": ""},
			"run_at": "2099-01-01T00:00:00Z", "timeout": "forever", "max_attempts": 3, "backoff": "fixed(5s)", "priority": -2,
			"retention": "1d12h", "policy": "limit(2)", "executor": "gpu", "ignore_after": "1m",
			"depends_on": [{"type": "b", "id": "x=y"}, {"type": "c", "id": 1, "any_outcome": true}]}`).ok("enqueue --file -")
		q := sh.queue()
		for _, id := range []string{"flags", "fields"} {
			s, err := q.Get(t.Context(), dueq.Ref{Type: "a", ID: id, ShardKey: "7"})
			expect.Equal(t, "Get's error", err, nil)
			want := dueq.Task{
				Type: "a", ID: id, ShardKey: "7", Headers: map[string]string{"A": "b=c", "D": ""}, Timeout: dueq.Forever, MaxAttempts: 3,
				Backoff: policy.Fixed(5 * time.Second), Priority: -2, Retention: 36 * time.Hour, Policy: policy.Limit(2), Executor: "gpu",
				IgnoreAfter: time.Minute, DependsOn: []dueq.Dependency{{Type: "b", ID: "x=y"}, {Type: "c", ID: "1", AnyOutcome: true}},
			}
			if !reflect.DeepEqual(s.Task, want) {
				t.Errorf("got %+v, want %+v", s.Task, want)
			}
			sh.ok("show --json --shard-key 7 a", id).has("payload", `{"n":1}`).has("due_at", `"2099-01-01T00:00:00Z"`).has("retention", `"36h"`)
			sh.ok("show --shard-key 7 a", id).prints("Timeout forever", "Depends on c 1, with any outcome", "Header A=b=c")
		}

		sh.ok("enqueue hook 1 --task-url https://example.com/x --delay 5m --retention discard --failed-retention 2d")
		s, err := q.Get(t.Context(), dueq.Ref{Type: "hook", ID: "1"})
		expect.Equal(t, "Get's error", err, nil)
		expect.Equal(t, "the delay", s.Due.Sub(s.CreatedAt).Round(time.Second), 5*time.Minute)
		sh.ok("show hook 1 --json").has("url", `"https://example.com/x"`).has("retention", `"discard"`).has("failed_retention", `"48h"`)
		sh.ok("enqueue m --mode merge(1h)").prints("was created")
		sh.ok("enqueue m --mode merge(1h)").prints("was merged")
	})
}

func TestIntegersReachTheHandlerExactly(t *testing.T) {
	each(t, func(t *testing.T, sh shell) {
		const payload = `[9223372036854775807,-9223372036854775808,9007199254740993]`
		sh.ok("enqueue a flag --payload " + payload)
		sh.piping(`{"type": "a", "id": 9007199254740993, "payload": ` + payload + `}`).ok("enqueue -f -")
		q := sh.queue()
		for _, id := range []string{"flag", "9007199254740993"} {
			var got [3]int64
			sh.attempt(q, "a", id, func(_ context.Context, a *dueq.Attempt) error { return a.Decode(&got) })
			expect.Equal(t, "the payload", got, [3]int64{math.MaxInt64, math.MinInt64, 1<<53 + 1})
		}
	})
}

func TestDecimalsKeepEveryDigit(t *testing.T) {
	each(t, func(t *testing.T, sh shell) {
		const payload = `[1.234567890123456789,19.90,99999999999999999999999]`
		sh.piping(`{"type": "a", "id": "1", "payload": ` + payload + `}`).ok("enqueue -f -")
		var got [3]json.Number
		sh.attempt(sh.queue(), "a", "1", func(_ context.Context, a *dueq.Attempt) error { return a.Decode(&got) })
		expect.Equal(t, "the payload", got, [3]json.Number{"1.234567890123456789", "19.90", "99999999999999999999999"})
	})
}

func TestDuplicates(t *testing.T) {
	each(t, func(_ *testing.T, sh shell) {
		sh.ok("enqueue a 1 --payload 1")
		sh.fails(exitRefused, "enqueue a 1 --payload 2").notes("already registered")
		sh.run("enqueue a 1 --json").exits(exitRefused).has("outcome", `"duplicate"`)
		file := sh.file(`{"type": "a", "id": "2"}` + "\n" + `{"type": "a", "id": "1", "payload": 3}`)
		sh.ok("enqueue --file", file).printsOnly("2 tasks: 1 created, 1 duplicate.\n").notes(`line 2: task "a" "1" is already registered`)
		sh.ok("show a 1 --json").has("payload", "1")
	})
}

func TestFilesAsTheyAreSaved(t *testing.T) {
	const clean = `{"type": "a", "id": "1001", "payload": {"Name": "Zoë 🎨", "n": 9007199254740993, "l": []}, "max_attempts": 3}
{"type": "a", "id": "2", "run_at": "2099-01-31T02:00:00Z", "depends_on": [{"type": "a", "id": "1001"}]}
`
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	utf16 := func(order unicode.Endianness) string {
		text, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(replace("\n", "\r\n"))
		return text
	}
	array := "[" + strings.Replace(clean, "\n", ",", 1) + "]"
	variants := map[string]string{
		"clean":                 clean,
		"BOM":                   "\ufeff" + clean,
		"joined, each with BOM": "\ufeff" + replace("\n", "\n\ufeff"),
		"UTF-16LE":              utf16(unicode.LittleEndian),
		"UTF-16BE":              utf16(unicode.BigEndian),
		"CRLF":                  replace("\n", "\r\n"),
		"CR":                    replace("\n", "\r"),
		"blank lines":           "\n" + replace("\n", "\n \t\n\n"),
		"no final newline":      strings.TrimSpace(clean),
		"letter case":           replace(`"type"`, `"TYPE"`, `"id"`, `"Id"`, `"payload"`, `"Payload"`, "max_attempts", "MAX_ATTEMPTS"),
		"other separators":      replace("max_attempts", "maxAttempts", "run_at", "run-at", "depends_on", "Depends On"),
		"indented":              replace(", ", ",\n  "),
		"array":                 array,
		"array with BOM":        "\ufeff\r\n" + strings.ReplaceAll(array, ", ", ",\r\n\t"),
		"escapes":               replace("ë", `\u00eb`, "🎨", `\ud83c\udfa8`),
		"numbers and text":      replace(`"1001"`, "1001", ": 3}", `: "3"}`),
		"numbers with a point":  replace(`"1001"`, "1001.0", ": 3}", ": 3.0}"),
		"null and empty fields": replace(`"max_attempts"`, `"delay": null, "executor": "", "max_attempts"`),
		"offset":                replace("02:00:00Z", "07:30:00+05:30"),
		"offset without colon":  replace("T02:00:00Z", " 03:00:00+0100"),
	}
	each(t, func(_ *testing.T, sh shell) {
		for name, content := range variants {
			sh.ok("enqueue -n", name, "--file", sh.file(content)).printsOnly("2 tasks: 2 created.\n")
			sh.ok("show a 1001 --json -n", name).has("payload", `{"Name":"Zoë 🎨","n":9007199254740993,"l":[]}`).has("max_attempts", "3")
			sh.ok("show a 2 --json -n", name).has("due_at", `"2099-01-31T02:00:00Z"`).has("depends_on.0.id", `"1001"`)
		}
	})
}

func TestABadLineIsNamedAndNothingIsStored(t *testing.T) {
	const good = `{"type": "a", "id": "1"}`
	sh := offline(t)
	for bad, want := range map[string]string{
		`{"type": "a", "dealy": "5m"}`:                                       `line 3: unknown field "dealy"`,
		"{\"type\": \"a\",\n\n\"dealy\": 1}":                                 `line 5: unknown field "dealy"`,
		`{"type": "a", "Type": "b"}`:                                         `line 3: the field "type" is given twice`,
		`{"type": "a", "payload": [{"k": 1, "k": 2}]}`:                       `line 3: payload: the key "k" is given twice`,
		`{"type": "a", "delay": 300}`:                                        "line 3: delay: 300 is a bare number",
		`{"type": "a", "delay": "5 minutes"}`:                                `line 3: delay: "5 minutes" is no duration`,
		`{"type": "a", "run_at": "2099-01-31 02:00"}`:                        `line 3: run_at: "2099-01-31 02:00" has no offset`,
		`{"type": "a", "run_at": "01/02/2099"}`:                              `line 3: run_at: "01/02/2099" is no time`,
		`{"type": "a", "run_at": 4073508000}`:                                "line 3: run_at: want a time",
		`{"type": "a", "id": 9007199254740992.0}`:                            "line 3: id: want a string or a whole number",
		`{"type": "a", "max_attempts": 2.5}`:                                 "line 3: max_attempts: want",
		`{"type": "a", "headers": {"h": true}}`:                              `line 3: headers: "h": want`,
		`{"type": "a", "depends_on": "b"}`:                                   "line 3: depends_on: want an array",
		`{"type": "a", "depends_on": [{"if_exists": "no"}]}`:                 "line 3: depends_on: if_exists: want true or false",
		`{"type": "a", "priority": 9}`:                                       "invalid Priority",
		`{"id": "2"}`:                                                        "invalid Type",
		`{"type": "a", "payload": ` + strings.Repeat("9", 1<<16) + `}`:       "over 65535 digits",
		`{"type": "a", "id": "2", "depends_on": [{"type": "a", "id": "2"}]}`: "line 3: ",
		`{"type": "a", "payload": "` + strings.Repeat("x", 1<<20) + `"}`:     "too large",
		"{\"type\": \"Zo\xeb\"}":                                             "line 3: the text is not UTF-8",
		`{"type": "a", "payload": NaN}`:                                      "line 3: bad JSON",
		`{"type": "a",}`:                                                     "line 3: bad JSON",
		`{"type": "a"`:                                                       "line 3: bad JSON",
		`// a comment`:                                                       "line 3: bad JSON",
		"```json":                                                            "line 3: bad JSON",
		`null`:                                                               "line 3: want an object",
	} {
		for _, content := range []string{"\ufeff" + good + "\r\n\r\n" + bad + "\r\n" + good, "[\n" + good + ",\n" + bad + "\n]"} {
			sh.piping(content).fails(exitUsage, "enqueue --file -").notes("stdin, line ", want, "Nothing was stored.").omits("line 1:").omits("line 2:")
		}
	}
	for content, want := range map[string]string{
		"[\n" + good:                     "line 2: the file ends before the array's ]",
		"[\n" + good + "\n" + good + "]": "line 3: want a comma",
		"[\n" + good + ",\n]":            "line 3: bad JSON",
		"[]\n" + good:                    "line 2: there is more",
		good + "\n" + good[:10]:          "line 2: bad JSON: the file ends",
	} {
		sh.fails(exitUsage, "enqueue --file", sh.file(content)).notes("my file, " + want)
	}
	for _, empty := range []string{"", "\ufeff\n", "[ ]"} {
		sh.piping(empty).ok("enqueue --file -").notes("There is no task in stdin.")
	}
}
