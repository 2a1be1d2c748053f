package inspect

import (
	"encoding/base64"
	"fmt"
	"math"

	"github.com/dueq/dueq/internal/errs"
	"github.com/dueq/dueq/internal/store"
)

// A cursor is a position in a listing of tasks. Applications keep its text, so keep cursorLayout.
type cursor struct {
	taskType string
	state    uint8 // as from store.State.Number
	position store.Position
}

const cursorLayout = "%d %g %d %q %q"

// CursorAfter returns the Filter.Cursor that resumes a scan after a task.
func CursorAfter(t store.Listed) string {
	text := fmt.Appendf(nil, cursorLayout, t.State.Number(), t.Position.Score, t.Position.Partition, t.Position.Seq, t.Type)
	return base64.RawURLEncoding.EncodeToString(text)
}

func parseCursor(encoded string) (c cursor, err error) {
	if encoded == "" {
		return c, nil
	}
	text, err := base64.RawURLEncoding.DecodeString(encoded)
	if err == nil {
		_, err = fmt.Sscanf(string(text), cursorLayout, &c.state, &c.position.Score, &c.position.Partition, &c.position.Seq, &c.taskType)
	}
	if err != nil || math.IsNaN(c.position.Score) {
		return c, errs.Invalid("Cursor", "%.40q did not come from List", encoded)
	}
	return c, nil
}

// A laneCursor is a position in the listing of lanes.
type laneCursor struct {
	partition int
	name      string
}

const laneCursorLayout = "p%d.%s"

func (c laneCursor) String() string { return fmt.Sprintf(laneCursorLayout, c.partition, c.name) }

func parseLaneCursor(text string) (c laneCursor, err error) {
	if text == "" {
		return c, nil
	}
	if _, err := fmt.Sscanf(text, laneCursorLayout, &c.partition, &c.name); err != nil || c.String() != text {
		return c, errs.Invalid("Cursor", "%.40q did not come from ListLanes", text)
	}
	return c, nil
}
