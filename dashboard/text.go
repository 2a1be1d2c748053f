package dashboard

import (
	"crypto/sha256"
	"fmt"
	"html/template"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/operate"
)

var functions = template.FuncMap{
	"to":        to,
	"task":      taskAddress,
	"lane":      laneAddress,
	"group":     groupAddress,
	"ref":       refText,
	"asset":     func(name string) address { return to(name, "v", assetVersions[name]) },
	"number":    operate.Number,
	"amount":    func(n int64) string { return operate.Number(int(n)) },
	"counted":   operate.Counted,
	"duration":  operate.FormatDuration,
	"ago":       operate.Relative,
	"timestamp": timestamp,
	"rfc3339":   func(t time.Time) string { return t.Format(time.RFC3339) },
	"clip":      func(limit int, text string) string { return clip(text, limit) },
	"message":   operate.Message,
	"sentence":  sentence,
	"scope":     scopeText,
	"lower":     strings.ToLower,
	"states":    func() []dueq.State { return operate.States },
	"retention": retention,
	"header":    headerText,
	"met":       operate.MetText,
	"undoRisk":  func() string { return operate.UndoRisk },
}

// clip shortens text to a number of characters.
func clip(text string, limit int) string {
	if utf8.RuneCountInString(text) <= limit {
		return text
	}
	return fmt.Sprintf("%.*s…", limit-1, text)
}

// clipMiddle is like clip, but keeps the text's end too, where long names often differ.
func clipMiddle(text string, limit int) string {
	runes := []rune(text)
	if len(runes) <= limit {
		return text
	}
	return string(runes[:limit/2]) + "…" + string(runes[len(runes)-(limit-1)/2:])
}

// containsFold reports whether a name matches a search, whatever the letter case and the spaces around the search.
func containsFold(name, search string) bool {
	return strings.Contains(strings.ToLower(name), strings.ToLower(strings.TrimSpace(search)))
}

// sentence capitalises a message and adds a full stop. The message must begin with an ASCII character.
func sentence(text string) string { return strings.ToUpper(text[:1]) + text[1:] + "." }

func timestamp(t time.Time) string { return t.Format("2006-01-02 15:04:05 MST") }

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
	return operate.FormatDuration(d)
}

// fingerprint returns a short name for a text, which no other text has.
func fingerprint(text string) string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(text))) }
