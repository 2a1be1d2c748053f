// Command bench measures dueq beside asynq and BullMQ. With the argument "growth",
// it measures how dueq's cost grows, with "fleet" what many workers, partitions and schedules
// cost, and with "outbox" the SQL outbox beside River. README.md describes the method.
package main

import (
	"context"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/dueq/dueq/bench/internal/agent"
	"github.com/dueq/dueq/bench/internal/rig"
)

func main() {
	log.SetFlags(0)
	if err := run(os.Args[1:]); err != nil {
		log.Fatal("bench: ", err)
	}
}

func run(args []string) error {
	if len(args) == 2 && args[0] == rig.AgentCommand {
		return agent.Serve(context.Background(), args[1], os.Stdin, os.Stdout)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if len(args) > 0 && args[0] == "growth" {
		return growthCommand(ctx, args[1:])
	}
	if len(args) > 0 && args[0] == "fleet" {
		return fleetCommand(ctx, args[1:])
	}
	if len(args) > 0 && args[0] == "outbox" {
		return outboxCommand(ctx, args[1:])
	}
	return compareCommand(ctx, args)
}
