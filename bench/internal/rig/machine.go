package rig

import (
	"context"
	"fmt"
	"os/exec"
	"runtime"
	"strings"
)

// Machine describes this machine, Go and a server program in a line.
func Machine(ctx context.Context, program string) (string, error) {
	out, err := exec.CommandContext(ctx, program, "--version").Output()
	if err != nil {
		return "", fmt.Errorf("asking for the server's version: %w", err)
	}
	server, _, _ := strings.Cut(strings.TrimSpace(string(out)), " sha=")
	server = strings.Replace(server, "server v=", "", 1)
	return fmt.Sprintf("%s, %s, %d cores, %s/%s", server, runtime.Version(), runtime.NumCPU(), runtime.GOOS, runtime.GOARCH), nil
}
