// Package policy holds the rules that a task carries with it, such as the
// [Backoff] between its attempts.
//
// Policies are pure values: they are comparable, safe to share between
// goroutines, and never talk to Redis. The zero value of each is its default.
// Each round-trips through text, so it can come from a flag or a configuration
// file. Constructors never panic; Validate reports a bad argument, and so does
// the registration of a task that uses the value.
package policy
