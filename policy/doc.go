// Package policy holds the rules that a task carries with it. An [Execution] limits which tasks run at
// the same time, and a [Backoff] sets the wait between a task's attempts.
//
// Policies are plain values: they are comparable, safe to share between goroutines, and never talk to
// Redis. The zero value of each type is its default. Each has a text form, so it can come from a flag
// or a configuration file. Constructors never panic. Validate reports a bad argument, and so does the
// registration of a task that uses the value.
package policy
