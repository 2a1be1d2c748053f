package redistest

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/dueq/dueq/lua"
)

// frame is one request or reply in RESP2 or RESP3.
type frame struct {
	raw   []byte   // as it was on the wire
	words []string // its bulk strings and errors, in order
}

func readFrame(r *bufio.Reader) (frame, error) {
	var f frame
	for values := 1; values > 0; values-- {
		nested, err := f.readValue(r)
		if err != nil {
			return frame{}, err
		}
		values += nested
	}
	return f, nil
}

// readValue reads a scalar or an aggregate's header, and returns how many
// values follow as part of it.
func (f *frame) readValue(r *bufio.Reader) (nested int, err error) {
	line, err := r.ReadBytes('\n')
	if err != nil {
		return 0, err
	}
	f.raw = append(f.raw, line...)
	kind := line[0]
	switch kind {
	case '-':
		f.words = append(f.words, string(bytes.TrimSpace(line[1:])))
		return 0, nil
	case '+', ':', '_', ',', '#', '(':
		return 0, nil
	}
	size, err := strconv.Atoi(string(bytes.TrimSpace(line[1:])))
	if err != nil {
		return 0, fmt.Errorf("not RESP: %q", line)
	}
	if size < 0 { // a RESP2 null
		return 0, nil
	}
	switch kind {
	case '*', '~', '>':
		return size, nil
	case '%':
		return 2 * size, nil
	case '|': // attributes come before the value that they describe
		return 2*size + 1, nil
	case '$', '=', '!':
		body := make([]byte, size+len("\r\n"))
		if _, err := io.ReadFull(r, body); err != nil {
			return 0, err
		}
		f.raw = append(f.raw, body...)
		f.words = append(f.words, string(body[:size]))
		return 0, nil
	}
	return 0, fmt.Errorf("not RESP: %q", line)
}

// name returns a request's command or a notification's kind.
func (f frame) name() string {
	if len(f.words) == 0 {
		return ""
	}
	return f.words[0]
}

func (f frame) isPush() bool  { return f.raw[0] == '>' }
func (f frame) isArray() bool { return f.raw[0] == '*' }

// asksForRepeat matches the errors after which the store sends a call again at once, since nothing ran.
func (f frame) asksForRepeat() bool {
	return f.raw[0] == '-' && slices.ContainsFunc([]string{"NOSCRIPT", "ERR Function not found", lua.RestartError},
		func(prefix string) bool { return strings.HasPrefix(f.name(), prefix) })
}
