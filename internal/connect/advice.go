package connect

import (
	"fmt"
	"strings"
)

// Advise wraps an error from a client's first command with the likely mistake in its configuration,
// where neither Redis nor go-redis names that mistake.
func Advise(err error) error {
	text := err.Error()
	unreachable := strings.Contains(text, "all sentinels specified")
	switch {
	case unreachable && strings.Contains(text, "redis: nil"):
		return fmt.Errorf("no Sentinel knows a master of that name: %w", err)
	case unreachable && (strings.Contains(text, "WRONGPASS") || strings.Contains(text, "without any password")):
		return fmt.Errorf("the Sentinels refuse the credentials; those for the data go in ?username= and ?password=: %w", err)
	case strings.Contains(text, "unknown command 'get'"):
		return fmt.Errorf("this seems to be a Sentinel, which needs redis+sentinel://: %w", err)
	}
	return err
}
