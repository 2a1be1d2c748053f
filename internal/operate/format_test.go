package operate_test

import (
	"testing"
	"time"

	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/operate"
)

func TestRelativeTimesAndCounts(t *testing.T) {
	const half = 30 * time.Minute
	for _, words := range [][2]string{
		{operate.Relative(time.Time{}), ""},
		{operate.Relative(time.Now().Add(26*time.Hour + half)), "in 1d 2h"},
		{operate.Relative(time.Now().Add(-26*time.Hour - half)), "1d 2h ago"},
		// Both are further off than a Duration can say.
		{operate.Relative(time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)), "in 106751d 23h"},
		{operate.Relative(time.Date(2, 1, 1, 0, 0, 0, 0, time.UTC)), "106751d 23h ago"},
		{operate.Counted(1, "task"), "1 task"},
		{operate.Counted(1234567, "task"), "1,234,567 tasks"},
	} {
		expect.Equal(t, "words", words[0], words[1])
	}
}
