package acceptance

import (
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
)

// statistic returns one number from a line of INFO such as "calls=3,usec=40", or 0 if it is not there.
func statistic(line, name string) int {
	for field := range strings.SplitSeq(line, ",") {
		if value, ok := strings.CutPrefix(field, name+"="); ok {
			n, _ := strconv.Atoi(value)
			return n
		}
	}
	return 0
}

func TestRegistrationsAndExchangesRunAsFunctionsOnEveryMaster(t *testing.T) {
	t.Parallel()
	redistest.NeedFunctions(t)
	r := newRig(t, redistest.Target(t), dueq.Config{})
	remote, proxy := r.behindProxy(dueq.Config{})
	var scripts atomic.Int32
	isRegister, isExchange := redistest.CallsScript("register"), redistest.CallsScript("exchange")
	proxy.Watch(func(args []string) {
		if args[0] != "fcall" && (isRegister(args) || isExchange(args)) {
			scripts.Add(1)
		}
	})
	// The second round shows that the library is loaded again.
	for range 2 {
		stop := remote.work(dueq.WorkerConfig{}, succeed, "job")
		for i := range 20 {
			r.completedOnce(remote.enqueue(dueq.Task{Type: "job", ShardKey: strconv.Itoa(i)}))
		}
		r.ok(stop())
		expect.Equal(t, "calls by EVAL", scripts.Load(), 0)
		for _, master := range r.server.Masters() {
			rdb := master.Client(t)
			expect.Equal(t, "the master's libraries", rdb.InfoMap(r.ctx, "memory").Item("Memory", "number_of_libraries"), "1")
			r.ok(rdb.FunctionFlush(r.ctx).Err())
		}
	}
}
