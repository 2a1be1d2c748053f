//go:build !unix

package compat

func (p *process) freeze() { p.t.Skip("a process cannot be suspended here") }

func (*process) thaw() {}
