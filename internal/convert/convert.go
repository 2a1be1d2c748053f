// Package convert helps to translate between the API's types, the engine's and the stored ones.
package convert

// Slice returns the result of f for each element. It returns nil for nil, and an empty
// slice for an empty one, since JSON and msgpack tell them apart.
func Slice[From, To any](from []From, f func(From) To) []To {
	if from == nil {
		return nil
	}
	to := make([]To, len(from))
	for i := range from {
		to[i] = f(from[i])
	}
	return to
}
