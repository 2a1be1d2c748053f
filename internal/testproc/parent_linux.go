package testproc

import (
	"os/exec"
	"syscall"
)

// dieWithParent covers the ends that run no cleanup: a panic, a timeout, a kill.
func dieWithParent(cmd *exec.Cmd, signal syscall.Signal) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = new(syscall.SysProcAttr)
	}
	cmd.SysProcAttr.Pdeathsig = signal
}
