package faults

import (
	"fmt"
	"testing"
	"time"

	"github.com/dueq/dueq"
)

// withTenants sets the quotas early in a history.
func withTenants(h *history) *history {
	for _, q := range quotas {
		h.addChange(quotaSet, q, 10)
		h.Tenants.AtRest = append(h.Tenants.AtRest, dueq.QuotaStatus{Quota: q})
	}
	return h
}

func (h *history) addChange(kind changeKind, q dueq.Quota, at int) *change {
	h.Tenants.Changes = append(h.Tenants.Changes, change{kind, q, interval{ms(at), ms(at + 1)}, true})
	return &h.Tenants.Changes[len(h.Tenants.Changes)-1]
}

// addTenantTask adds a task that runs once.
func (h *history) addTenantTask(taskType, group string, from, to int) *final {
	f := h.final(h.addTask(taskType, fmt.Sprint(taskType, len(h.Finals)), job{}, from, to).ID)
	f.Group = group
	return f
}

// addTogether adds n tasks that run at the same time.
func (h *history) addTogether(n int, taskType, group string, at int) {
	for range n {
		h.addTenantTask(taskType, group, at, at+20)
	}
}

// addPassedOver adds a task of the VIP that waits for some seconds, in each of which it calls meanwhile.
func (h *history) addPassedOver(seconds int, meanwhile func(second, at int)) {
	for i := range seconds {
		meanwhile(i, after+1000*i+500)
	}
	h.addTenantTask(report, vipTenant, after+1000*seconds, after+1000*seconds+20).Lifetime.From = ms(after - 1)
}

// addBacklogTurn adds a task that has been due since before the task of addPassedOver.
func (h *history) addBacklogTurn(taskType, group string, at int) {
	h.addTenantTask(taskType, group, at, at+20).Lifetime.From = ms(after - 100)
}

// addPings makes a worker ping a partition at a steady pace, for as long as the task of addPassedOver may wait.
func (h *history) addPings(worker string, partition int, gap time.Duration) {
	for at := ms(after); at < ms(after+2000*longestWait); at = at.add(gap) {
		h.Pings = append(h.Pings, ping{worker, partition, at})
	}
}

func withRunning(q dueq.Quota, running int) dueq.Quota {
	q.Running = running
	return q
}

func vipOverride(running int) dueq.Quota {
	return dueq.Quota{Name: perTenant.Name, Group: vipTenant, Running: running}
}

func TestTenantsKeepTheirPromisesWith(t *testing.T) {
	for name, doctor := range map[string]func(*history){
		"a full shared quota": func(h *history) { h.addTogether(sharedRunning.Running, report, "", after) },
		"two full groups": func(h *history) {
			h.addTogether(perTenant.Running, report, bigTenant, after)
			h.addTogether(perTenant.Running, report, vipTenant, after)
		},
		"a full rate in two periods": func(h *history) {
			h.addTogether(sharedRate.Starts, refund, "", after)
			h.addTogether(sharedRate.Starts, refund, "", after+int(quotaPeriod/time.Millisecond))
		},
		"an override": func(h *history) {
			h.addChange(overrideSet, vipOverride(4), after-10)
			h.addTogether(4, report, vipTenant, after)
		},
		"a raise that is unconfirmed": func(h *history) {
			h.addChange(quotaRaised, withRunning(perTenant, 3), before).Confirmed = false
			h.addTogether(3, report, vipTenant, after)
		},
		"a lowering that is unconfirmed": func(h *history) {
			h.addChange(quotaLowered, withRunning(perTenant, 1), before).Confirmed = false
			h.addTogether(2, report, vipTenant, after)
		},
		"starts within a second of a lowering": func(h *history) {
			h.addChange(quotaLowered, withRunning(perTenant, 1), after-990)
			h.addTogether(2, report, vipTenant, after)
		},
		"attempts from before the quota": func(h *history) {
			h.addTenantTask(export, vipTenant, 5, after+100)
			h.addTogether(1, export, vipTenant, after)
		},
		"a handler that has lost its lease": func(h *history) {
			h.Faults = append(h.Faults, fault{"SIGSTOP", "w", []int{0}, interval{ms(after), ms(after + 2000)}})
			ref := h.addTask(export, "frozen", job{}, after+1100, after+1120, failure{1, "lease lost", interval{ms(after), ms(after + 1000)}})
			h.addRun(ref, 1, job{}, after, after+2010)
			h.final("frozen").Group = vipTenant
		},
		"a long wait in an outage": func(h *history) { h.addPassedOver(longestWait+1, func(_, _ int) {}) },
		"a long wait while every worker is stalled": func(h *history) {
			h.addPings("w", ledger, 2*stall)
			h.addPings("other", ledger, 2*stall)
			h.addPassedOver(longestWait+2, func(_, at int) { h.addBacklogTurn(report, bigTenant, at) })
		},
		"a long wait while another master fails over": func(h *history) {
			h.Failovers = []interval{{ms(after), ms(after + 5000)}}
			h.addPassedOver(longestWait+2, func(_, at int) { h.addBacklogTurn(report, bigTenant, at) })
		},
		"a long wait in a pause": func(h *history) {
			h.addChange(groupPaused, dueq.Quota{Group: vipTenant}, before)
			h.addChange(groupResumed, dueq.Quota{Group: vipTenant}, after+1000*longestWait)
			h.addPassedOver(longestWait+1, func(_, at int) { h.addTogether(1, report, bigTenant, at) })
		},
		"a long wait behind one turn of each other group": func(h *history) {
			h.addPassedOver(longestWait+1, func(i, at int) { h.addBacklogTurn(report, tenant(i+2), at) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := withTenants(soundHistory())
			doctor(h)
			if found, _ := check(*h); len(found) > 0 {
				t.Error(found)
			}
		})
	}
}

func TestADoctoredHistoryOfTenantsFails(t *testing.T) {
	for name, c := range map[string]struct {
		broken promise
		doctor func(*history)
	}{
		"two types exceed a shared quota": {withinQuota, func(h *history) {
			h.addTogether(sharedRunning.Running, report, "", after)
			h.addTogether(1, charge, vipTenant, after+19)
		}},
		"two types exceed a rate": {withinQuota, func(h *history) {
			h.addTogether(sharedRate.Starts, refund, "", after)
			h.addTogether(1, charge, vipTenant, after+98)
		}},
		"a retry exceeds a group's rate": {withinQuota, func(h *history) {
			ref := h.addTask(export, "retry", job{Failures: 1}, after+30, after+40, failure{1, plannedFailure + "retry/1", interval{ms(after), ms(after + 11)}})
			h.addRun(ref, 1, job{Failures: 1}, after, after+10)
			h.final("retry").Group = vipTenant
			h.addTogether(1, export, vipTenant, after+50)
		}},
		"a burst exceeds its group's quota": {withinQuota, func(h *history) { h.addTogether(invoicesPerTenant.Running+1, invoice, bigTenant, after) }},
		"a burst exceeds its group's rate": {withinQuota, func(h *history) {
			for i := range invoicesPerTenant.Starts + 1 {
				h.addTogether(1, invoice, bigTenant, after+25*i)
			}
		}},
		"bursts exceed their shared quota": {withinQuota, func(h *history) {
			for i := range invoicesShared.Running + 1 {
				h.addTogether(1, invoice, tenant(i%tenants), after)
			}
		}},
		"a group exceeds its quota": {withinQuota, func(h *history) { h.addTogether(3, report, bigTenant, after) }},
		"a group exceeds its lower override": {withinQuota, func(h *history) {
			h.addChange(overrideSet, vipOverride(1), before)
			h.addTogether(2, report, vipTenant, after)
		}},
		"a group uses another's override": {withinQuota, func(h *history) {
			h.addChange(overrideSet, vipOverride(4), before)
			h.addTogether(3, report, bigTenant, after)
		}},
		"a group uses a deleted override": {withinQuota, func(h *history) {
			h.addChange(overrideSet, vipOverride(4), before)
			h.addChange(overrideDeleted, vipOverride(0), after-1010)
			h.addTogether(3, report, vipTenant, after)
		}},
		"a lowering takes more than a second": {withinQuota, func(h *history) {
			h.addChange(quotaLowered, withRunning(perTenant, 1), after-1010)
			h.addTogether(2, report, vipTenant, after)
		}},
		"a lowering forgets what runs": {withinQuota, func(h *history) {
			h.addTenantTask(report, vipTenant, before, after+100)
			h.addChange(quotaLowered, withRunning(perTenant, 1), before+10)
			h.addTogether(1, report, vipTenant, after)
		}},
		"a raise is used before it is made": {withinQuota, func(h *history) {
			h.addChange(quotaRaised, withRunning(perTenant, 3), after+10)
			h.addTogether(3, report, vipTenant, after)
		}},
		"a share stays in use":    {sharesReturn, func(h *history) { h.Tenants.AtRest[0].InUse = 1 }},
		"a quota stays Full":      {sharesReturn, func(h *history) { h.Tenants.AtRest[0].Full = true }},
		"a share cannot be taken": {sharesReturn, func(h *history) { h.Tenants.Unused = map[meter]int{{perTenant.Name, vipTenant}: 1} }},
		"a group is never woken":  {groupsGoOn, func(h *history) { h.addTenantTask(export, vipTenant, after, after+20).State = dueq.Waiting }},
		"a group waits behind another's backlog": {groupsGoOn, func(h *history) {
			h.addPassedOver(longestWait+2, func(_, at int) { h.addBacklogTurn(report, bigTenant, at) })
		}},
		"a group waits while one worker is not stalled": {groupsGoOn, func(h *history) {
			h.addPings("w", ledger, 2*stall)
			h.addPings("other", ledger, stall)
			h.addPassedOver(longestWait+2, func(_, at int) { h.addBacklogTurn(report, bigTenant, at) })
		}},
		"a group waits while only another partition is stalled": {groupsGoOn, func(h *history) {
			h.addPings("w", ledger+1, 2*stall)
			h.addPassedOver(longestWait+2, func(_, at int) { h.addBacklogTurn(report, bigTenant, at) })
		}},
		"a group waits on after a failover": {groupsGoOn, func(h *history) {
			h.Failovers = []interval{{ms(after), ms(after + 5000)}}
			h.addPassedOver(longestWait+8, func(_, at int) { h.addBacklogTurn(report, bigTenant, at) })
		}},
		"a group waits behind newcomers": {groupsGoOn, func(h *history) {
			h.addPassedOver(longestWait+1, func(i, at int) { h.addTogether(1, report, tenant(i+2), at) })
		}},
		"a group waits behind those of another quota": {groupsGoOn, func(h *history) {
			h.addPassedOver(longestWait+1, func(i, at int) { h.addBacklogTurn(export, tenant(i+2), at) })
		}},
		"a group is woken long after it is resumed": {groupsGoOn, func(h *history) {
			h.addChange(groupPaused, dueq.Quota{Group: vipTenant}, before)
			h.addChange(groupResumed, dueq.Quota{Group: vipTenant}, after-10)
			h.addPassedOver(longestWait+1, func(_, at int) { h.addTask(plain, fmt.Sprint(at), job{}, at, at+10) })
		}},
		"a paused group starts a task": {pauseHolds, func(h *history) {
			h.addChange(groupPaused, dueq.Quota{Group: vipTenant}, after-10)
			h.addTogether(1, report, vipTenant, after)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			h := withTenants(soundHistory())
			c.doctor(h)
			wantBroken(t, h, c.broken)
		})
	}
}

// addExcess adds tasks that exceed a quota by n after the rollback, together with one that began at a given time.
func (h *history) addExcess(n, partition, began int) {
	const later = 25_000
	h.PartitionOf = func(ref dueq.Ref) int {
		if ref.Type == report {
			return partition
		}
		return ledger
	}
	withTenants(h).addTenantTask(report, vipTenant, began, later+100)
	h.addTogether(perTenant.Running-1+n, charge, vipTenant, later)
}

func TestARollbackExcusesOnlyWhatItCanUndoOfTenants(t *testing.T) {
	testExcuses(t, map[string]excuseCase{
		"a grant is lost":  {withinQuota, startsBeyondQuota, false, func(h *history) { h.addExcess(1, 1, inside) }},
		"a report is lost": {withinQuota, startsBeyondQuota, true, func(h *history) { h.addExcess(1, 1, before) }},
		"a release is undone": {withinQuota, startsBeyondQuota, true, func(h *history) {
			h.Rollbacks[0].Partitions = []int{1}
			h.addExcess(1, 1, before)
		}},
		"a lowering is undone": {withinQuota, "", true, func(h *history) {
			withTenants(h).addChange(quotaLowered, withRunning(perTenant, 1), inside)
			h.addTogether(2, report, vipTenant, after)
		}},
		"a pause is undone": {pauseHolds, "", false, func(h *history) {
			h.addChange(groupPaused, dueq.Quota{Group: vipTenant}, inside)
			h.addTogether(1, report, vipTenant, after)
		}},
	})
}

func TestARollbackLeavesNoExcuseForAnExcess(t *testing.T) {
	for name, doctor := range map[string]func(*history){
		"beyond the lost grants":      func(h *history) { h.addExcess(2, 1, inside) },
		"in the ledger's partition":   func(h *history) { h.addExcess(1, ledger, inside) },
		"of a grant from long before": func(h *history) { h.addExcess(1, 1, 5000) },
	} {
		t.Run(name, func(t *testing.T) {
			h := withRollback()
			doctor(h)
			wantBroken(t, h, withinQuota)
		})
	}
}
