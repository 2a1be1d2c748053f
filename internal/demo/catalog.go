package demo

import (
	"context"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/policy"
)

type product struct {
	Coffee  string `json:"coffee"`
	InStock int    `json:"in_stock"`
}

type review struct {
	Coffee   string `json:"coffee"`
	Customer string `json:"customer"`
	Stars    int    `json:"stars"`
}

var (
	// However often a page is asked for in ten seconds, it is built once.
	rebuildPage = dueq.Define[string](dueq.Task{Type: "page:rebuild", Mode: dueq.Merge(10 * time.Second), Retention: shortRetention})

	// The roasters get the reviews of each coffee in one mail.
	digest = dueq.Define(dueq.Task{Type: "email:digest", Retention: shortRetention}, func(r review, t *dueq.Task) {
		t.Mode = dueq.MergeBy(r.Coffee, 45*time.Second)
	})

	// The search service gets a product's newest state, once the product has stopped changing.
	reindex = dueq.Define(dueq.Task{Type: "product:reindex", Executor: "search", Retention: shortRetention}, func(p product, t *dueq.Task) {
		t.Mode, t.Delay = dueq.Update(p.Coffee).Within(20*time.Second), 6*time.Second
	})

	// A new photo cancels the resizing of the previous one.
	resizePhoto = dueq.Define(dueq.Task{Type: "photo:resize", Retention: shortRetention}, func(coffee string, t *dueq.Task) {
		t.Policy = policy.CancelRunning().Per(coffee)
	})
)

func (s *shop) addCatalog() {
	rebuildPage.Handle(s.web, sleepingHandler[string](0, 2*time.Second))
	digest.HandleMerged(s.web, mailDigest)
	reindex.Handle(s.search, sleepingHandler[product](time.Second, 3*time.Second))
	resizePhoto.Handle(s.web, sleepingHandler[string](10*time.Second, 20*time.Second))

	s.addDemand(40, 20, func() dueq.Task { return rebuildPage.Task("", oneOf("/", "/coffees", "/subscriptions")) })
	s.addDemand(30, 20, func() dueq.Task { return digest.Task("", review{oneOf(coffees...), anyCustomer(), between(3, 5)}) })
	s.addDemand(40, 20, func() dueq.Task { return reindex.Task("", product{oneOf(coffees...), between(0, 200)}) })
	s.addDemand(9, 20, func() dueq.Task { return resizePhoto.Task("", oneOf(coffees[:2]...)) })
}

func mailDigest(_ context.Context, a *dueq.Attempt, reviews []review) error {
	return a.SetResult(map[string]int{"reviews": len(reviews)})
}
