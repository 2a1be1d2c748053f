//go:build !linux

package redistest

import "os/exec"

// dieWithParent has no portable form, so only the test's cleanup stops the server.
func dieWithParent(*exec.Cmd) {}
