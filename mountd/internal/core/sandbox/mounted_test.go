package sandbox_test

import (
	"context"
	"sync/atomic"
	"testing"

	"harness/mountd/internal/core/coretest"
	"harness/vmm"
)

// settling makes machines that count how often their disks are written out.
type settling struct {
	vmm.Backend
	count *atomic.Int32
}

func (b settling) Restore(ctx context.Context, spec vmm.Spec, state []byte) (vmm.Machine, error) {
	m, err := b.Backend.Restore(ctx, spec, state)
	return settler{m, b.count}, err
}

type settler struct {
	vmm.Machine
	count *atomic.Int32
}

func (m settler) Settle(context.Context) error {
	select {
	case <-m.Done():
	default:
		m.count.Add(1)
	}
	return nil
}

func TestAMountedDiskIsWrittenOutBeforeItsMachineEnds(t *testing.T) {
	var count atomic.Int32
	e := coretest.New(t, coretest.Options{Wrap: func(b vmm.Backend) vmm.Backend { return settling{b, &count} }})
	e.Must(e.Create("stopped").Stop(t.Context()))
	if count.Swap(0) != 1 {
		t.Error("a stop left that to the unmounting")
	}
	e.Must(e.Create("removed").Remove(t.Context()))
	if count.Load() != 1 {
		t.Error("a removal left that to the unmounting")
	}
}
