// Package lua holds the scripts that dueq runs inside Redis. It is no part of
// dueq's API: anything in it may change in any version.
//
// Each file beside this one is a script, and begins with its arguments and its
// result. What scripts share is in lib/, and a line "--use name" stands for
// lib/name.lua, unless that has been joined already.
//
// Redis pays for every definition on every call, and Lua allows 200. So a local
// in capitals whose value is a literal is replaced by that, a script keeps only the
// top-level functions that it uses, and a library that few calls need is joined
// inside a function, through on_demand.
package lua

import (
	"cmp"
	"embed"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

//go:embed *.lua lib/*.lua
var files embed.FS

// Source returns the named script, joined to its libraries. It panics if the
// script or one of its libraries does not exist.
func Source(name string) string {
	return strings.Join(prune(inline(join(name+".lua", "", map[string]bool{}))), "")
}

// join returns the lines of a file and of those that it uses, without comments.
func join(path, indent string, joined map[string]bool) (lines []string) {
	if joined[path] {
		return nil
	}
	joined[path] = true
	text, err := files.ReadFile(path)
	if err != nil {
		panic(err)
	}
	for line := range strings.Lines(string(text)) {
		code := strings.TrimSpace(line)
		if library, ok := strings.CutPrefix(code, "--use "); ok {
			margin, _, _ := strings.Cut(line, "-")
			lines = append(lines, join("lib/"+library+".lua", indent+margin, joined)...)
		} else if code != "" && !strings.HasPrefix(code, "--") {
			lines = append(lines, indent+strings.TrimRight(line, "\r\n")+"\n")
		}
	}
	return lines
}

// inline replaces constants by their values.
func inline(lines []string) (kept []string) {
	const literal = `'[^',]*'|-?[0-9][0-9e *]*`
	declaration := regexp.MustCompile(`^ *local ([A-Z_, ]+) = ((?:(?:` + literal + `)(?:, )?)+)\n$`)
	textOrName := regexp.MustCompile(`'[^']*'|"[^"]*"|\b[A-Z][A-Z_]+\b`)

	values := map[string]string{}
	for _, line := range lines {
		if found := declaration.FindStringSubmatch(line); found != nil {
			literals := strings.Split(found[2], ", ")
			for i, name := range strings.Split(found[1], ", ") {
				values[name] = "(" + literals[i] + ")"
			}
			continue
		}
		kept = append(kept, textOrName.ReplaceAllStringFunc(line, func(word string) string { return cmp.Or(values[word], word) }))
	}
	return kept
}

// prune drops the top-level functions that no later line names.
func prune(lines []string) []string {
	named := map[string]bool{}
	for end := len(lines); end > 0; {
		start := end - 1
		for lines[end-1] == "end\n" && (start == end-1 || lines[start][0] == ' ' || strings.HasPrefix(lines[start], "else")) {
			start--
		}
		head, _, _ := strings.Cut(lines[start], "(")
		if name, ok := strings.CutPrefix(head, "local function "); ok && !named[name] {
			lines = slices.Delete(lines, start, end)
		} else {
			for word := range strings.FieldsFuncSeq(strings.Join(lines[start:end], ""), separatesNames) {
				named[word] = true
			}
		}
		end = start
	}
	return lines
}

func separatesNames(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }
