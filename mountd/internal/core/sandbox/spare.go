package sandbox

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"harness/cas"
	"harness/vmm"
)

const (
	// spareDelay leaves the host's cores to a new sandbox's first command.
	spareDelay = 100 * time.Millisecond
	// spareLife is how long a spare waits for a create.
	spareLife = 15 * time.Minute
)

// A spare is a template that has been restored and has run a command, ahead of
// the create that takes it. That spares the create the VMM's start and, under
// emulation, translating the guest's code. It has no link and has never had a
// network, a secret or a share. A Host has at most one.
type spare struct {
	memory  cas.Root // its template's
	dir     string   // of its disk's overlays
	dismiss context.CancelFunc
	wanted  chan struct{}
	ready   chan *vm // closed without a machine if there is none
}

// keepSpare has the next create from this template find a spare.
func (h *Host) keepSpare(backend vmm.Backend, template snapshot) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.NoSpare || h.ctx.Err() != nil || h.spare != nil && h.spare.memory == template.Trees[MemoryTree] {
		return
	}
	if h.spare != nil {
		h.spare.dismiss()
	}
	ctx, dismiss := context.WithTimeout(h.ctx, spareLife)
	sp := &spare{memory: template.Trees[MemoryTree], dir: filepath.Join(h.scratchDir(), "spare-"+newID()),
		dismiss: dismiss, wanted: make(chan struct{}), ready: make(chan *vm)}
	h.spare = sp
	unpin := h.pin(template)
	h.background.Go(func() {
		defer h.dismissSpare(func(current *spare) bool { return current == sp })
		defer dismiss()
		defer close(sp.ready)
		defer unpin()
		if err := h.tendSpare(ctx, sp, backend, template); err != nil && ctx.Err() == nil {
			h.Log.Warn("keeping a spare machine failed", "error", err)
		}
	})
}

// pin keeps a snapshot's trees from the collector.
func (h *Host) pin(snap snapshot) (unpin func()) {
	var trees []*cas.Tree
	for _, root := range snap.Trees {
		trees = append(trees, h.Store.OpenTree(root))
	}
	return func() {
		for _, tree := range trees {
			_ = tree.Close()
		}
	}
}

// tendSpare returns when the spare has been taken or is gone.
func (h *Host) tendSpare(ctx context.Context, sp *spare, backend vmm.Backend, template snapshot) error {
	select {
	case <-time.After(spareDelay):
	case <-sp.wanted:
		return nil // a restore is quicker than waiting for one
	case <-ctx.Done():
		return nil
	}
	disk, err := h.Store.OpenView(template.Trees[DiskTree], sp.dir, 0)
	if err != nil {
		return err
	}
	v, err := h.restore(ctx, backend, template, disk)
	if err == nil {
		if err = v.rehearse(ctx); err == nil {
			select {
			case sp.ready <- v:
				return nil
			case <-v.machine.Done():
				err = v.machine.Err()
			case <-ctx.Done():
			}
		}
		v.discard()
	}
	return errors.Join(err, disk.Close(), os.RemoveAll(sp.dir))
}

// rehearse takes a restored guest through all that a create and a commit ask of it.
func (v *vm) rehearse(ctx context.Context) error {
	if err := v.connect(ctx, restoreTime); err != nil {
		return err
	}
	defer func() {
		_ = v.client.Close()
		v.client = nil
	}()
	if err := v.warmUp(ctx); err != nil {
		return err
	}
	if err := v.ask(ctx, freezeTime, v.client.Freeze); err != nil {
		return err
	}
	return v.ask(ctx, answerTime, v.client.Thaw)
}

// dismissSpare ends the spare, if there is one that matches.
func (h *Host) dismissSpare(matches func(*spare) bool) {
	if sp := h.claimSpare(matches); sp != nil {
		sp.dismiss()
	}
}

func (h *Host) claimSpare(matches func(*spare) bool) *spare {
	h.mu.Lock()
	defer h.mu.Unlock()
	sp := h.spare
	if sp == nil || !matches(sp) {
		return nil
	}
	h.spare = nil
	return sp
}

func spareOf(template snapshot) func(*spare) bool {
	return func(sp *spare) bool { return sp.memory == template.Trees[MemoryTree] }
}

// runFromTemplate is restore for a sandbox that has never had a disk.
func (s *Sandbox) runFromTemplate(ctx context.Context, backend vmm.Backend, snap snapshot) error {
	adopted, err := s.adoptSpare(ctx, snap)
	if err != nil {
		s.warnIf(err, "taking the spare machine failed")
		s.dropMachine()
		s.closeDisk()
		if err := os.RemoveAll(s.diskDir()); err != nil {
			return err
		}
	}
	if !adopted {
		if err := s.restore(ctx, backend, snap); err != nil {
			return err
		}
	}
	// Nothing that this sandbox was given may reach the next.
	s.host.keepSpare(backend, *snap.template)
	return nil
}

// adoptSpare wakes the spare as this sandbox, with every fix-up of a restore.
func (s *Sandbox) adoptSpare(ctx context.Context, snap snapshot) (adopted bool, err error) {
	sp := s.host.claimSpare(spareOf(snap))
	if sp == nil {
		return false, nil
	}
	close(sp.wanted)
	if s.vm = <-sp.ready; s.vm == nil {
		return false, nil
	}
	if err := s.adoptDisk(sp); err != nil {
		return false, err
	}
	s.vm.disk, s.vm.shape = s.disk, snap.Shape
	if err := s.vm.connect(ctx, restoreTime); err != nil {
		return false, err
	}
	err = s.release(ctx)
	return err == nil, err
}

func (s *Sandbox) adoptDisk(sp *spare) error {
	resume, err := s.host.Files.Hold(s.vm.disk)
	if err != nil {
		return err
	}
	defer func() { resume(s.disk) }()
	if err := errors.Join(s.vm.disk.Close(), moveDurably(sp.dir, s.diskDir())); err != nil {
		return errors.Join(err, os.RemoveAll(sp.dir))
	}
	return s.openDisk()
}

func moveDurably(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	parent, err := os.Open(filepath.Dir(to))
	if err != nil {
		return err
	}
	return errors.Join(parent.Sync(), parent.Close())
}
