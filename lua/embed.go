// Package lua holds the scripts that dueq runs inside Redis. It is no part of
// dueq's API: anything in it may change in any version.
//
// Each file beside this one is a script, and begins with its arguments and its
// result. What scripts share is in lib/, and a line "--use name" stands for
// lib/name.lua. A script is joined only to the libraries that it uses, because
// Redis pays for every function definition on every call.
package lua

import (
	"embed"
	"strings"
)

//go:embed *.lua lib/*.lua
var files embed.FS

// Source returns the named script, joined to its libraries. It panics if the
// script or one of its libraries does not exist.
func Source(name string) string {
	var source strings.Builder
	join(&source, name+".lua", map[string]bool{})
	return source.String()
}

func join(source *strings.Builder, path string, joined map[string]bool) {
	if joined[path] {
		return
	}
	joined[path] = true
	text, err := files.ReadFile(path)
	if err != nil {
		panic(err)
	}
	for line := range strings.Lines(string(text)) {
		if library, ok := strings.CutPrefix(line, "--use "); ok {
			join(source, "lib/"+strings.TrimSpace(library)+".lua", joined)
		} else {
			source.WriteString(line)
		}
	}
}
