package store

import (
	"cmp"
	"slices"
)

// coalesceUpdates spares Redis the Updates that a later one of the same batch would replace at once.
// Of a key's Updates that differ only in their content, the first is sent with the content of the newest.
// It returns what to send, and a function to call once that has its outcomes, which sets the batch's own.
func coalesceUpdates(batch []*Registration) (toSend []*Registration, setOutcomes func()) {
	if !slices.ContainsFunc(batch, func(r *Registration) bool { return r.Settings.Mode == Update }) {
		return batch, func() {}
	}
	type replaced struct{ update, first *Registration }
	var spared []replaced
	toSend = make([]*Registration, 0, len(batch))
	firstOf := map[string]*Registration{} // by mode key
	for _, r := range batch {
		if r.Settings.Mode == Update {
			if first := firstOf[r.Settings.modeKey]; first != nil && first.hasOptionsOf(r) {
				if compareUpdateOrders(r.UpdateOrder, first.UpdateOrder) >= 0 {
					first.Content, first.UpdateOrder = r.Content, r.UpdateOrder
				}
				spared = append(spared, replaced{r, first})
				continue
			}
			firstOf[r.Settings.modeKey] = r
		}
		toSend = append(toSend, r)
	}
	return toSend, func() {
		for _, s := range spared {
			s.update.Outcome, s.update.Ref.ID = Updated, s.first.Ref.ID
		}
	}
}

// compareUpdateOrders compares two UpdateOrders of one process, which end in numbers.
func compareUpdateOrders(a, b string) int {
	return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
}
