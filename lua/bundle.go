// Package lua holds the scripts that dueq runs inside Redis. It is no part of
// dueq's API: anything in it may change in any version.
//
// Each .lua file beside this one is a script, and begins with its arguments and its result. What
// scripts share is in the modules under lib/, and `require 'task.life'` means lib/task/life.lua.
//
// Redis has no require, so this package bundles a script with every module that it names,
// each inside a function. A module is run when it is first required, and so a call pays
// almost nothing for the modules that it does not use.
package lua

import (
	"embed"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

//go:embed *.lua lib
var files embed.FS

// prelude defines require. It uses no global, since a library has none while Redis loads it.
const prelude = `local sources, modules = {}, {}
local function require(name)
  local module = modules[name]
  if not module then
    module = sources[name]()
    modules[name] = module
  end
  return module
end
`

var (
	requirePattern = regexp.MustCompile(`\brequire[ (]'([a-z_.]+)'`)
	// miniredis gives a script no name.
	errorLinePattern = regexp.MustCompile(`(user_script|user_function|\(new function\): ):(\d+)`)
)

// A program is Lua text that is made of several files.
type program struct {
	text strings.Builder
	// origins has the file and line that each line of text came from, or "" for a generated line.
	origins []string
	modules []string
}

// Source returns the text with which EVAL runs a script. It panics if there is no such script.
func Source(script string) string { return evalProgram(script).text.String() }

// Origin returns the file and line, such as "lua/lib/task/life.lua:12", at which a script has
// raised an error. It returns "" if Redis's message names no line of the script or the library.
func Origin(script, message string) string {
	match := errorLinePattern.FindStringSubmatch(message)
	if match == nil {
		return ""
	}
	origins := hotLibrary().origins
	if match[1] != "user_function" {
		origins = evalProgram(script).origins
	}
	if line, _ := strconv.Atoi(match[2]); line >= 1 && line <= len(origins) {
		return origins[line-1]
	}
	return ""
}

func evalProgram(script string) *program {
	p := &program{}
	p.bundle(script)
	p.write(fmt.Sprintf("return require('%s')(KEYS, ARGV)\n", script))
	return p
}

// bundle adds require, and some scripts with all their modules.
func (p *program) bundle(scripts ...string) {
	p.write(prelude)
	for _, script := range scripts {
		p.addModule(script)
	}
}

// addModule leaves out comments and indentation, since the whole text is sent to every server.
func (p *program) addModule(name string) {
	if slices.Contains(p.modules, name) {
		return
	}
	p.modules = append(p.modules, name)
	path, source := readModule(name)

	var required []string
	p.write(fmt.Sprintf("sources['%s'] = function()\n", name))
	for i, line := range strings.Split(source, "\n") {
		if line = strings.TrimSpace(line); line == "" || strings.HasPrefix(line, "--") {
			continue
		}
		p.text.WriteString(line + "\n")
		p.origins = append(p.origins, fmt.Sprintf("lua/%s:%d", path, i+1))
		for _, match := range requirePattern.FindAllStringSubmatch(line, -1) {
			required = append(required, match[1])
		}
	}
	p.write("end\n")
	for _, name := range required {
		p.addModule(name)
	}
}

func readModule(name string) (path, source string) {
	if name == "constants" {
		return "constants.go", constantsModule()
	}
	path = name + ".lua"
	if strings.Contains(name, ".") {
		path = "lib/" + strings.ReplaceAll(name, ".", "/") + ".lua"
	}
	text, err := fs.ReadFile(files, path)
	if err != nil {
		panic(err)
	}
	return path, string(text)
}

// write adds generated lines.
func (p *program) write(lines string) {
	p.text.WriteString(lines)
	p.origins = append(p.origins, make([]string, strings.Count(lines, "\n"))...)
}
