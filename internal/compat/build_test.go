package compat

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/dueq/dueq/internal/compat/replica"
	"github.com/dueq/dueq/internal/redistest"
)

//go:embed RELEASE
var releaseFile string

var releaseCommit = strings.TrimSpace(releaseFile)

// replicaVariable is the environment variable that makes the test binary run as the replica of the current
// code. That replica then needs no build of its own, and has the race detector whenever the tests do.
const replicaVariable = "DUEQ_COMPAT_REPLICA"

func TestMain(m *testing.M) {
	if os.Getenv(replicaVariable) != "" {
		replica.Main()
		return
	}
	redistest.Main(m)
}

// A version is a build of the replica.
type version string

const (
	release version = "release"
	current version = "current"
)

func (v version) command(t *testing.T) *exec.Cmd {
	t.Helper()
	if v == release {
		return exec.Command(releaseProgram(t))
	}
	self, err := os.Executable()
	must(t, err)
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), replicaVariable+"=1")
	return cmd
}

var findRelease = sync.OnceValue(func() error {
	return run(".", "git", "cat-file", "-e", releaseCommit+"^{commit}")
})

// releaseProgram returns the path of the replica program that is built with the first release.
func releaseProgram(t *testing.T) string {
	t.Helper()
	if err := findRelease(); err != nil {
		if os.Getenv("CI") != "" {
			t.Fatalf("CI needs git and the released commit: %v", err)
		}
		t.Skipf("git or the released commit is missing: %v", err)
	}
	program, err := buildRelease()
	must(t, err)
	return program
}

// buildRelease builds the program beside the test binary, in a directory that go test removes.
var buildRelease = sync.OnceValues(func() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	tree, err := releaseTree()
	if err != nil {
		return "", err
	}
	program := filepath.Join(filepath.Dir(self), "release-"+filepath.Base(self))
	overlay := program + ".json"
	if err := writeOverlay(overlay, tree); err != nil {
		return "", err
	}
	return program, run(tree, "go", "build", "-overlay", overlay, "-buildvcs=false", "-ldflags=-s -w", "-o", program, "./internal/compat/testdata/main")
})

// releaseTree returns a directory with the release's source, which .ci/apidiff uses too. It lasts
// from run to run, because Go's build cache recognizes a package only at the same path.
func releaseTree() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	tree := filepath.Join(cache, "dueq", "release-"+releaseCommit)
	if isDirectory(tree) {
		return tree, nil
	}
	if err := os.MkdirAll(filepath.Dir(tree), 0o755); err != nil {
		return "", err
	}
	scratch, err := os.MkdirTemp(filepath.Dir(tree), "scratch")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	if err := run("../..", "git", "archive", "--prefix=tree/", "--output", filepath.Join(scratch, "tree.tar"), releaseCommit); err != nil {
		return "", err
	}
	if err := run(scratch, "tar", "-xf", "tree.tar"); err != nil {
		return "", err
	}
	// The rename is atomic, and another process may have put the tree there first.
	if err := os.Rename(filepath.Join(scratch, "tree"), tree); err != nil && !isDirectory(tree) {
		return "", err
	}
	return tree, nil
}

func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// writeOverlay writes the overlay file that makes go build see the replica's source inside the release's tree.
func writeOverlay(path, tree string) error {
	sources, err := filepath.Glob("replica/*.go")
	if err != nil {
		return err
	}
	replace := map[string]string{}
	for _, source := range append(sources, "testdata/main/main.go") {
		if replace[filepath.Join(tree, "internal/compat", source)], err = filepath.Abs(source); err != nil {
			return err
		}
	}
	text, err := json.Marshal(map[string]any{"Replace": replace})
	if err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o644)
}

func run(dir, program string, args ...string) error {
	cmd := exec.Command(program, args...)
	// A workspace would put the current code in the place of the release's.
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOWORK=off")
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w\n%s", cmd, err, output)
	}
	return nil
}
