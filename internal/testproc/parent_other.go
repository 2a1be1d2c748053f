//go:build !linux

package testproc

import (
	"os/exec"
	"syscall"
)

// dieWithParent has no portable form, so only Stop ends the process.
func dieWithParent(*exec.Cmd, syscall.Signal) {}
