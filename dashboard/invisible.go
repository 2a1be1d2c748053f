package dashboard

import (
	"fmt"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// escapeInvisible replaces the characters in a page's text that a browser would hide or act on,
// such as a right-to-left override, with JSON's escapes. It runs once over the finished page, so
// that no template can forget it. It leaves attributes alone, because forms must send names back
// unchanged.
func escapeInvisible(page []byte) []byte {
	escaped := make([]byte, 0, len(page))
	for inTag := false; len(page) > 0; {
		r, size := utf8.DecodeRune(page)
		// html/template has escaped every bracket that is not a tag's.
		inTag = r == '<' || inTag && r != '>'
		switch {
		case !inTag && r == utf8.RuneError && size == 1:
			escaped = fmt.Appendf(escaped, `\x%02x`, page[0])
		case !inTag && isInvisible(r):
			for _, unit := range utf16.AppendRune(nil, r) {
				escaped = fmt.Appendf(escaped, `\u%04x`, unit)
			}
		default:
			escaped = utf8.AppendRune(escaped, r)
		}
		page = page[size:]
	}
	return escaped
}

// isInvisible reports whether a character needs an escape. The zero-width joiner and non-joiner do
// not, because Persian and emoji need them.
func isInvisible(r rune) bool {
	switch r {
	case '\t', '\n', '\r', '\u200c', '\u200d':
		return false
	}
	return unicode.IsControl(r) || r > unicode.MaxASCII && unicode.In(r, unicode.Cf, unicode.Zl, unicode.Zp)
}
