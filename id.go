package dueq

import (
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/dueq/dueq/internal/store"
)

var (
	processID  = store.RandomID(10)
	idOffset   = rand.Uint64()
	stampCount atomic.Uint64
	idCount    atomic.Uint64
)

// newID returns 22 letters and digits: the second, this process and a counter.
// Consecutive IDs differ only at their end, which keeps a batch in one bucket of
// the ID index.
func newID() string {
	var id [22]byte
	putBase32(id[:7], uint64(time.Now().Unix()))
	copy(id[7:], processID)
	putBase32(id[17:], idOffset+idCount.Add(1))
	return string(id[:])
}

func putBase32(dst []byte, n uint64) {
	for i := len(dst) - 1; i >= 0; i-- {
		dst[i] = "0123456789abcdefghjkmnpqrstvwxyz"[n%32]
		n /= 32
	}
}

// newStamp returns this process and a number higher than any before.
func newStamp() string { return processID + strconv.FormatUint(stampCount.Add(1), 10) }
