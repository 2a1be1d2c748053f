package rig

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/dueq/dueq/bench/internal/agent"
)

// A Contender is a queue library.
type Contender string

// The contenders.
const (
	Dueq   Contender = "dueq"
	Asynq  Contender = "asynq"
	BullMQ Contender = "BullMQ"
	River  Contender = "River"
)

// AgentCommand is the first argument with which this program starts itself as an agent.
const AgentCommand = "agent"

const bullMQDir = "bullmq"

// Install fetches what the contender needs, unless that is installed already.
func (c Contender) Install(ctx context.Context) error {
	if c != BullMQ {
		return nil
	}
	if _, err := os.Stat(filepath.Join(bullMQDir, "package.json")); err != nil {
		return fmt.Errorf("BullMQ needs bench/ as the working directory: %w", err)
	}
	if _, err := os.Stat(filepath.Join(bullMQDir, "node_modules", "bullmq")); err == nil {
		return nil
	}
	npm := exec.CommandContext(ctx, "npm", "install", "--no-package-lock", "--no-audit", "--no-fund")
	npm.Dir, npm.Stdout, npm.Stderr = bullMQDir, os.Stderr, os.Stderr
	if err := npm.Run(); err != nil {
		return fmt.Errorf("npm install: %w", err)
	}
	return nil
}

func (c Contender) command(ctx context.Context) (*exec.Cmd, error) {
	if c == BullMQ {
		return exec.CommandContext(ctx, "node", filepath.Join(bullMQDir, "agent.js")), nil
	}
	self, err := os.Executable()
	return exec.CommandContext(ctx, self, AgentCommand, string(c)), err
}

// A child is the process of an agent.
type child struct {
	cmd      *exec.Cmd
	requests *json.Encoder
	replies  *json.Decoder
}

func startChild(ctx context.Context, c Contender) (*child, error) {
	cmd, err := c.command(ctx)
	if err != nil {
		return nil, err
	}
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	return &child{cmd, json.NewEncoder(in), json.NewDecoder(out)}, cmd.Start()
}

func (c *child) reply() (reply agent.Reply, err error) {
	if err := c.replies.Decode(&reply); err != nil {
		return reply, fmt.Errorf("the agent has ended: %w", err)
	}
	if reply.Error != "" {
		return reply, errors.New(reply.Error)
	}
	return reply, nil
}

// kill sends SIGKILL and waits for the process. It ignores errors, which could only mean that the process has ended.
func kill(cmd *exec.Cmd) {
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
}
