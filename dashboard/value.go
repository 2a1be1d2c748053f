package dashboard

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
	"regexp"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/operate"
)

// maxShownChars is how many characters of a payload or a result a page shows.
const maxShownChars = 20_000

// A value is a payload or a result as a page shows it. It is never decoded, so no number is rounded.
type value struct {
	Pieces []fragment
	// Bytes is the value's full length as JSON. Clipped is set if Pieces hold only its beginning.
	Bytes   int
	Clipped bool
	Err     error
}

// A fragment is a part of JSON text, for syntax highlighting: a key, a string, or the text between them.
type fragment struct{ Kind, Text string }

var jsonString = regexp.MustCompile(`("(?:[^"\\]|\\.)*")(:?)`)

func valueOf(text []byte, err error) (v value) {
	if err != nil {
		if !errors.Is(err, dueq.ErrNotFound) {
			v.Err = err
		}
		return v
	}
	if string(text) == "null" {
		return v
	}
	v.Bytes = len(text)
	var indented bytes.Buffer
	// Indenting can make a deep value a hundred times as long.
	if len(text) <= maxShownChars && json.Indent(&indented, text, "", "  ") == nil {
		text = indented.Bytes()
	}
	shown := clip(string(text), maxShownChars)
	v.Clipped = shown != string(text)
	end := 0
	for _, at := range jsonString.FindAllStringSubmatchIndex(shown, -1) {
		kind := "string"
		if at[4] < at[5] {
			kind = "key"
		}
		v.Pieces, end = append(v.Pieces, fragment{Text: shown[end:at[2]]}, fragment{kind, shown[at[2]:at[3]]}), at[3]
	}
	v.Pieces = append(v.Pieces, fragment{Text: shown[end:]})
	return v
}

// download serves the whole of a task's payload or result.
func (h *Handler) download(read func(*dueq.Status) ([]byte, error)) serveFunc {
	return func(w http.ResponseWriter, r *http.Request) error {
		s, err := h.queue.Get(r.Context(), refOf(r.Form))
		if err != nil {
			return err
		}
		text, err := read(s)
		if err != nil {
			return refuse(http.StatusNotFound, "%s", operate.Message(err))
		}
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Content-Disposition", `attachment; filename="`+lastSegment(r)+`.json"`)
		_, _ = w.Write(text) // If the browser has gone, there is nobody to tell.
		return nil
	}
}
