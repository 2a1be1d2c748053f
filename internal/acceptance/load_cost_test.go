package acceptance

import (
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/redistest"
)

func TestAClaimDoesNotPayForTheBacklogOfOtherTypes(t *testing.T) {
	t.Parallel()
	const otherTypes, claims, mostPerClaim = 2000, 20, 200
	r := newRig(t, redistest.Target(t), onePartition)
	others := make([]dueq.Task, otherTypes)
	for i := range others {
		others[i].Type = "other-" + strconv.Itoa(i)
	}
	r.enqueueAll(others...)
	r.enqueueN(claims, dueq.Task{Type: "job"})

	client := r.rawData().rdb
	r.ok(client.ConfigResetStat(r.ctx).Err())
	r.startOrder(claims, "job")
	commands, err := strconv.Atoi(client.InfoMap(r.ctx, "stats").Item("Stats", "total_commands_processed"))
	r.ok(err)
	if commands > claims*mostPerClaim {
		t.Errorf("a claim took %d commands, want at most %d", commands/claims, mostPerClaim)
	}
}

func TestIdleWaitsShareOnePoll(t *testing.T) {
	t.Parallel()
	const waits, polls, mostScripts = 500, 3, 20
	r := newRig(t, redistest.Target(t), dueq.Config{})
	r.loadScript("watch")
	remote, proxy := r.behindProxy(dueq.Config{})
	var watching, polled, scripts atomic.Int64
	isWatch, isPoll := redistest.CallsScript("watch"), redistest.CallsScript("unwatched")
	proxy.Watch(func(args []string) {
		switch {
		case isWatch(args):
			for _, arg := range args {
				if strings.Contains(arg, "job") {
					watching.Add(1)
				}
			}
		case isPoll(args):
			polled.Add(1)
		}
		if redistest.CallsAnyScript(args) {
			scripts.Add(1)
		}
	})
	var waiters sync.WaitGroup
	defer waiters.Wait()
	defer r.cancelMany(dueq.Filter{})
	for _, ref := range r.enqueueN(waits, dueq.Task{Type: "job"}) {
		waiters.Go(func() {
			if status, err := remote.Wait(r.ctx, ref); err != nil || status.State != dueq.Canceled {
				t.Errorf("Wait returned %v, %v", status, err)
			}
		})
	}
	r.until("all wait", func() bool { return watching.Load() >= waits })
	r.until("the polls are cheap", func() bool {
		before, last := scripts.Load(), polled.Load()+polls
		r.until("more polls have come", func() bool { return polled.Load() >= last })
		return scripts.Load()-before <= mostScripts
	})
}
