package dashboard

import (
	"fmt"
	"html/template"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/operate"
)

var functions = template.FuncMap{
	"to":        to,
	"task":      taskAddress,
	"ref":       refText,
	"asset":     func(name string) address { return to(name, "v", assetVersions[name]) },
	"number":    operate.Number,
	"amount":    func(n int64) string { return operate.Number(int(n)) },
	"counted":   operate.Counted,
	"span":      operate.Span,
	"ago":       operate.Relative,
	"stamp":     stamp,
	"rfc3339":   func(t time.Time) string { return t.Format(time.RFC3339) },
	"clip":      func(most int, text string) string { return clip(text, most) },
	"message":   operate.Message,
	"sentence":  sentence,
	"scope":     scopeText,
	"lower":     strings.ToLower,
	"states":    func() []dueq.State { return operate.States },
	"retention": retention,
	"header":    headerText,
}

// clip shortens text to a number of characters.
func clip(text string, most int) string {
	if utf8.RuneCountInString(text) <= most {
		return text
	}
	return fmt.Sprintf("%.*s…", most-1, text)
}

// sentence makes one of a message that begins with an ASCII character.
func sentence(text string) string { return strings.ToUpper(text[:1]) + text[1:] + "." }

func stamp(t time.Time) string { return t.Format("2006-01-02 15:04:05 MST") }

func scopeText(s dueq.Scope) string {
	switch {
	case s == dueq.Scope{}:
		return "everything"
	case s.Executor == "":
		return "type “" + s.Type + "”"
	case s.Type == "":
		return "executor “" + s.Executor + "”"
	}
	return "type “" + s.Type + "” on executor “" + s.Executor + "”"
}

func retention(d time.Duration) string {
	switch d {
	case 0:
		return "default"
	case dueq.Discard:
		return "discard"
	}
	return operate.Span(d)
}

// headerText hides the credentials with which a task's URL is called.
func headerText(name, value string) string {
	if slices.Contains([]string{"authorization", "proxy-authorization", "cookie"}, strings.ToLower(name)) {
		return "(hidden)"
	}
	return value
}
