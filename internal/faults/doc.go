// Package faults holds only tests: the fault suite. It runs producer and worker
// processes against a real Redis while it injects faults, records what happens in
// files, and then checks that history against dueq's promises.
//
//	go test -v ./internal/faults
//	go test -v ./internal/faults -timeout 0 -seed 7 -tasks 1000000 -faults 500
//
// The seed decides the tasks and the faults, but not how the processes interleave.
package faults
