package main

import (
	"strconv"
	"strings"
	"testing"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/policy"
)

func TestLanesListsAllOrFindsOneByItsKey(t *testing.T) {
	each(t, func(_ *testing.T, sh shell) {
		var tasks []dueq.Task
		for i := range 2 * 110 {
			tasks = append(tasks, dueq.Task{Type: "export", ID: strconv.Itoa(i), Policy: policy.Queue().Per("c" + strconv.Itoa(i/2))})
		}
		sh.queue(tasks...)
		for command, want := range map[string]int{"lanes": 100, "lanes --all": 110, "lanes --type export": 110, "lanes --key c109": 1} {
			o := sh.ok(command + " --json")
			o.require(strings.Count(o.stdout, "\n") == want, "a line for each of", strconv.Itoa(want))
		}
		sh.ok("lanes").notes("--all")
		sh.ok("lanes --type export --key c109").prints(`export queue().per("c109") 2 0 218`)
		sh.ok("lanes --type exprot --key c109").notes("No lane that matches", `no task of type "exprot"`)
	})
}
