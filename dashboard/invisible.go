package dashboard

import (
	"fmt"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// reveal spells out, as JSON does, the characters in a page's text that a browser would hide
// or act on, such as a right-to-left override. One pass over the finished page misses no
// place. It leaves attributes alone, since forms must send back the very name.
func reveal(page []byte) []byte {
	revealed := make([]byte, 0, len(page))
	for inTag := false; len(page) > 0; {
		r, size := utf8.DecodeRune(page)
		// html/template has escaped every bracket that is not a tag's.
		inTag = r == '<' || inTag && r != '>'
		switch {
		case !inTag && r == utf8.RuneError && size == 1:
			revealed = fmt.Appendf(revealed, `\x%02x`, page[0])
		case !inTag && hidden(r):
			for _, unit := range utf16.AppendRune(nil, r) {
				revealed = fmt.Appendf(revealed, `\u%04x`, unit)
			}
		default:
			revealed = utf8.AppendRune(revealed, r)
		}
		page = page[size:]
	}
	return revealed
}

// hidden spares the two joiners, which are part of Persian spelling and of emoji.
func hidden(r rune) bool {
	switch r {
	case '\t', '\n', '\r', '\u200c', '\u200d':
		return false
	}
	return unicode.IsControl(r) || r > unicode.MaxASCII && unicode.In(r, unicode.Cf, unicode.Zl, unicode.Zp)
}
