package ignore

import (
	"testing"

	"harness/mountd/internal/entry/entrytest"
)

func TestMain(m *testing.M) { entrytest.RunSeeded(m) }
