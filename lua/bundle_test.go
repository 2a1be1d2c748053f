package lua

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"
)

func TestEveryModuleIsInSomeScript(t *testing.T) {
	var all program
	scripts, _ := fs.Glob(files, "*.lua")
	for _, script := range scripts {
		all.bundle(strings.TrimSuffix(script, ".lua"))
	}
	modules, _ := fs.Glob(files, "lib/*/*.lua")
	if len(modules) == 0 {
		t.Fatal("no module is embedded")
	}
	for _, path := range modules {
		name := strings.NewReplacer("lib/", "", ".lua", "", "/", ".").Replace(path)
		if !slices.Contains(all.modules, name) {
			t.Errorf("no script requires %s", path)
		}
	}
}

func TestOriginNamesTheFileAndLine(t *testing.T) {
	const code = "error('a late copy of a call that its sender gave up')"
	lineOf := func(text string) int {
		return 1 + slices.IndexFunc(strings.Split(text, "\n"), func(line string) bool { return strings.TrimSpace(line) == code })
	}
	path, guard := readModule("base.guard")
	want := fmt.Sprintf("lua/%s:%d", path, lineOf(guard))

	for message, want := range map[string]string{
		fmt.Sprintf("ERR user_script:%d: a late copy", lineOf(Source("exchange"))):                   want,
		fmt.Sprintf("WRONGTYPE no script: f, on @user_function:%d.", lineOf(Library())):              want,
		fmt.Sprintf("ERR Error compiling script (new function): :%d: x", lineOf(Source("exchange"))): want,
		"ERR user_script:1: in the prelude":                                                          "",
		"ERR user_script:9999999: beyond the end":                                                    "",
		"LOADING Redis is loading the dataset in memory":                                             "",
	} {
		if got := Origin("exchange", message); got != want {
			t.Errorf("%s: got %q, want %q", message, got, want)
		}
	}
}
