package cas

import (
	"errors"
	"syscall"
)

// overlayAllowance is how much a view may write after each Seal, however full
// the disk. A restored guest can't thaw without writing its superblock.
const overlayAllowance = 16 * ChunkSize

// Room returns ENOSPC if the disk is so full that new data would be refused.
func (s *Store) Room() error { return s.guard.Admit(s.dir, 0) }

// admit decides on a change to n bytes that takes cost bytes of the host's disk.
func (v *View) admit(n, cost int64) error {
	err := v.store.guard.Admit(v.dir, cost)
	if at := v.below(v.active); at < len(v.numbers) {
		n += v.layers.overlays[at].Present() * ChunkSize
	}
	if errors.Is(err, syscall.ENOSPC) && n <= overlayAllowance {
		return v.store.guard.Ensure(cost)
	}
	return err
}
