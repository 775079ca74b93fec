package ext4

import "context"

const (
	// In a sound filesystem a block has one owner, so Diff comes to it only a
	// few times. Files that share blocks could keep it busy without end.
	stepsPerBlock = 8
	spareSteps    = 1 << 20 // for a small disk full of hard links
	maxDiffMemory = 512 << 20
	itemOverhead  = 128 // a rough mean, over changes, inodes and map entries
)

// A budget bounds the time and the memory of one Diff.
type budget struct{ steps, memory int64 }

func newBudget(images ...*Image) *budget {
	b := &budget{steps: spareSteps, memory: maxDiffMemory}
	for _, i := range images {
		if i != nil {
			b.steps += stepsPerBlock * (i.blockCount + i.inodeCount())
		}
	}
	return b
}

// spend accounts for a visit to some blocks or inodes.
func (b *budget) spend(ctx context.Context, steps int64) error {
	if b.steps -= steps; b.steps < 0 {
		return damaged("its files and folders hold more than fits on the disk")
	}
	return ctx.Err()
}

// keep accounts for an item that stays in memory, with that many bytes of its own.
func (b *budget) keep(size int) error {
	if b.memory -= itemOverhead + int64(size); b.memory < 0 {
		return unsupported("listing its changes takes more than %d MiB", maxDiffMemory>>20)
	}
	return nil
}
