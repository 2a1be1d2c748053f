//go:build unix

package compat

import "syscall"

// freeze suspends the process, and returns once it has stopped.
func (p *process) freeze() {
	p.t.Helper()
	must(p.t, p.cmd.Process.Signal(syscall.SIGSTOP))
	for {
		_, err := syscall.Wait4(p.cmd.Process.Pid, nil, syscall.WUNTRACED, nil)
		if err != syscall.EINTR {
			must(p.t, err)
			return
		}
	}
}

func (p *process) thaw() {
	p.t.Helper()
	must(p.t, p.cmd.Process.Signal(syscall.SIGCONT))
}
