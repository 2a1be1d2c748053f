// Package faults holds only tests: the fault suite. It runs producer and worker
// processes against one durable Redis, under Sentinel and on a Cluster while it
// injects faults, records what happens in files, and then checks that history
// against dueq's promises.
//
//	go test -v ./internal/faults
//	go test -v ./internal/faults -timeout 0 -long
//	go test -v ./internal/faults -topology cluster -wait-replicas 0 -seed 7 -tasks 100000 -faults 60
//
// The seed decides the tasks and the faults, but not how the processes interleave.
package faults
