package testproc

import (
	"os/exec"
	"syscall"
)

// dieWithParent has the kernel signal the process when its parent exits without cleaning up, as after
// a panic, a timeout or a kill.
func dieWithParent(cmd *exec.Cmd, signal syscall.Signal) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = new(syscall.SysProcAttr)
	}
	cmd.SysProcAttr.Pdeathsig = signal
}
