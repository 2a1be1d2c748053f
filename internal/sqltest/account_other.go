//go:build !unix

package sqltest

import "os/exec"

// An account is always the current user, since only Unix can change it.
type account struct{}

func unprivilegedOwner(string) (account, error) { return account{}, nil }

func (account) run(*exec.Cmd) {}
