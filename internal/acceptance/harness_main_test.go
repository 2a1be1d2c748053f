package acceptance

import (
	"testing"

	"github.com/dueq/dueq/internal/redistest"
)

func TestMain(m *testing.M) {
	runChildIfAsked()
	redistest.Main(m)
}
