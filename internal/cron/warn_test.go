package cron_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/dueq/dueq/internal/cron"
)

var spellingPattern = regexp.MustCompile(`(?:[Ww]rite|or) "([^"]+)"`)

// spellings returns the expressions that an expression's warnings suggest.
func spellings(e *cron.Expression) (all []string) {
	for _, match := range spellingPattern.FindAllStringSubmatch(strings.Join(e.Warnings(), "\n"), -1) {
		all = append(all, match[1])
	}
	return all
}

func TestWarningsNameTheClearSpellings(t *testing.T) {
	for expr, want := range map[string]string{
		"*/90 * * * *":       "0 * * * * | @every 90m",
		"*/45 * * * *":       "0,45 * * * * | @every 45m",
		"0-59/7 * * * *":     "0-56/7 * * * * | @every 7m",
		"5,10-20/30 * * * *": "5,10 * * * * | @every 30m",
		"0/120 * * * * ?":    "0 * * * * ? | @every 120s",
		"0 */36 * * *":       "0 0 * * * | @every 36h",
		"0 0 */2 * *":        "0 0 1-31/2 * * | @every 48h",
		"0 0 1 */5 *":        "0 0 1 1,6,11 *",
		"0 0 * * fri/2":      "0 0 * * SUN,FRI | @every 48h",
		"0 0 12 ? * 2-6":     "0 0 12 ? * TUE-SAT | 0 0 12 ? * MON-FRI",
		"0 15 10 ? * 6#3":    "0 15 10 ? * SAT#3 | 0 15 10 ? * FRI#3",
		"43 9 ? * 5L,7":      "43 9 ? * FRIL,SUN | 43 9 ? * THUL,SAT",
		"0 0 0 13 * FRI":     "0 0 0 13 * *",
		"0 9 8-14 * 1":       "0 9 * * MON#2",
		"0 0 0 L * SUN *":    "0 0 0 L * * *",
		"0 12 * * ? *":       "0 0 12 * * ? *",
		"0 12 ? * 2 *":       "0 0 12 ? * MON *",
		"* 2 * * *":          "0-59 2 * * * | 0 2 * * *",
		"* */5 * * * *":      "0-59 */5 * * * * | 0 */5 * * * *",
		"* * 2 * * *":        "0-59 0-59 2 * * * | 0 0 2 * * *",
	} {
		suggested := spellings(mustParse(t, expr))
		if got := strings.Join(suggested, " | "); got != want {
			t.Errorf("%q: got the spellings %q, want %q", expr, got, want)
		}
		for _, spelling := range suggested {
			if warnings := mustParse(t, spelling).Warnings(); len(warnings) > 0 {
				t.Errorf("%q: its clear spelling %q has warnings: %q", expr, spelling, warnings)
			}
		}
	}
}

func TestClearExpressionsHaveNoWarnings(t *testing.T) {
	for _, expr := range []string{
		"@daily", "@every 90m", "* * * * *", "* * * * * *", "? ? ? ? ? ?", "*/15 * * * *", "*/60 * * * *", "5/15 */6 * */3 *",
		"23 0/1 * * * ?", "0 /5 * * * ?", "0 9-17/3 * * *", "14 16-23/24 * * *", "* 9-17 * * *", "* */1 * * *", "0 0 */1 * MON", "0 0 * * 1-5", "0 0 12 * * 1-5",
		"0 0 12 ? * MON-FRI", "0 0 12 ? * 0,6", "0 0 12 ? * 1-7", "0 0 ? * FRI#3", "0 0 L-1W * *", "0 0 0 1 1 ? */7",
	} {
		if warnings := mustParse(t, expr).Warnings(); len(warnings) > 0 {
			t.Errorf("%q has warnings: %q", expr, warnings)
		}
	}
}

func TestTheClearSpellingOfAStepHasTheSameTicks(t *testing.T) {
	for _, layout := range []string{"%s 0 0 * * *", "0 %s * * *", "0 0 %s * *", "0 0 1 %s *", "0 0 * * %s"} {
		for _, span := range []string{"*", "3", "7", "1-7", "2-5", "5-4"} {
			for step := 2; step <= 61; step++ {
				expr := fmt.Sprintf(layout, fmt.Sprint(span, "/", step))
				e := mustParse(t, expr)
				suggested := spellings(e)
				if len(suggested) == 0 {
					continue
				}
				plain := mustParse(t, suggested[0])
				if warnings := plain.Warnings(); len(warnings) > 0 {
					t.Fatalf("%q: its clear spelling %q has warnings: %q", expr, suggested[0], warnings)
				}
				for at, n := time.Unix(0, 0).UTC(), 0; n < 20; at, n = e.Next(at), n+1 {
					if !plain.Next(at).Equal(e.Next(at)) {
						t.Fatalf("%q and %q differ after %v", expr, suggested[0], at)
					}
				}
			}
		}
	}
}
