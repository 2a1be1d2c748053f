package store

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/lua"
)

// comparedScripts are the scripts that the oracle test calls.
var comparedScripts = []string{
	"cancel", "claim", "complete", "delete", "deliver", "exchange", "finish", "pause", "read",
	"register", "relay", "renew", "rerun", "reschedule", "save", "sweep",
}

// scriptSources maps the names of scripts to their sources.
type scriptSources map[string]string

var currentScripts = sync.OnceValue(func() scriptSources {
	sources := scriptSources{}
	for _, name := range comparedScripts {
		sources[name] = lua.Source(name)
	}
	return sources
})

// scriptsOfCommit returns the scripts as the commit's own lua package assembles them.
func scriptsOfCommit(t *testing.T, commit string) (sources scriptSources) {
	if err := exec.Command("git", "cat-file", "-e", commit+"^{commit}").Run(); err != nil {
		if os.Getenv("CI") != "" {
			t.Fatalf("CI needs git and the released commit: %v", err)
		}
		t.Skipf("git or the released commit is missing: %v", err)
	}
	tree := t.TempDir()
	outputOf(t, "../..", "git", "archive", "--output", filepath.Join(tree, "tree.tar"), commit, "go.mod", "go.sum", "lua")
	outputOf(t, tree, "tar", "-xf", "tree.tar")
	expect.Equal(t, "the error of copying the program", os.CopyFS(tree, os.DirFS("testdata/sources")), nil)
	// With -trimpath, Go's build cache recognizes the program in any directory.
	text := outputOf(t, tree, "go", append([]string{"run", "-trimpath", "-buildvcs=false", "."}, comparedScripts...)...)
	expect.Equal(t, "the error of reading the scripts", json.Unmarshal(text, &sources), nil)
	return sources
}

func outputOf(t *testing.T, dir, program string, args ...string) []byte {
	var stderr strings.Builder
	cmd := exec.Command(program, args...)
	// A workspace would put the current code in the place of the commit's.
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), "GOWORK=off"), &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, &stderr)
	}
	return output
}
