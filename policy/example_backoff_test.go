package policy_test

import (
	"fmt"
	"time"

	"github.com/dueq/dueq/policy"
)

func ExampleBackoff() {
	b := policy.Steps(time.Second, 30*time.Second, 5*time.Minute)
	fmt.Println(b)
	for attempt := 1; attempt <= 4; attempt++ {
		fmt.Println("after attempt", attempt, "wait", b.Delay(attempt))
	}
	fmt.Println("default:", policy.Backoff{})
	// Output:
	// steps(1s,30s,5m)
	// after attempt 1 wait 1s
	// after attempt 2 wait 30s
	// after attempt 3 wait 5m0s
	// after attempt 4 wait 5m0s
	// default: exponential(1s,1h)
}
