package redistest

import (
	"os/exec"
	"syscall"
)

// dieWithParent covers the ends that run no cleanup: a panic, a timeout, a kill.
func dieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
