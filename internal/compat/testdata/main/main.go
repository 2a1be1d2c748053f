// This program is package replica as it is built in the release's tree.
package main

import "github.com/dueq/dueq/internal/compat/replica"

func main() { replica.Main() }
