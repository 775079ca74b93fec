package machine

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"harness/cas"
	"harness/fs/atomicfile"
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
// network, a secret or a share. A Pool has at most one.
type spare struct {
	memory  cas.Root // its template's
	dir     string   // of its disk's overlays
	dismiss context.CancelFunc
	wanted  chan struct{}
	ready   chan *Machine // closed without a machine if there is none
}

// KeepSpare has the next TakeSpare of this snapshot find a machine. It does
// nothing unless the snapshot is from Template.
func (p *Pool) KeepSpare(backend vmm.Backend, snap Snapshot) {
	if snap.template == nil {
		return
	}
	template := *snap.template // nothing that one sandbox was given may reach the next
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.config.NoSpare || p.ctx.Err() != nil || p.spare != nil && p.spare.memory == template.Trees[MemoryTree] {
		return
	}
	if p.spare != nil {
		p.spare.dismiss()
	}
	ctx, dismiss := context.WithTimeout(p.ctx, spareLife)
	sp := &spare{memory: template.Trees[MemoryTree], dir: p.scratchPath("spare"),
		dismiss: dismiss, wanted: make(chan struct{}), ready: make(chan *Machine)}
	p.spare = sp
	unpin := template.Pin(p.config.Store)
	p.background.Go(func() {
		defer p.dismissSpare(func(current *spare) bool { return current == sp })
		defer dismiss()
		defer close(sp.ready)
		defer unpin()
		if err := p.tendSpare(ctx, sp, backend, template); err != nil && ctx.Err() == nil {
			p.config.Log.Warn("keeping a spare machine failed", "error", err)
		}
	})
}

// tendSpare returns when the spare has been taken or is gone.
func (p *Pool) tendSpare(ctx context.Context, sp *spare, backend vmm.Backend, template Snapshot) error {
	select {
	case <-time.After(spareDelay):
	case <-sp.wanted:
		return nil // a restore is quicker than waiting for one
	case <-ctx.Done():
		return nil
	}
	disk, err := p.config.Store.OpenView(template.Trees[DiskTree], sp.dir, 0)
	if err != nil {
		return err
	}
	m, err := p.load(ctx, backend, template, disk)
	if err == nil {
		if err = m.rehearse(ctx); err == nil {
			select {
			case sp.ready <- m:
				return nil
			case <-m.vmm.Done():
				err = m.vmm.Err()
			case <-ctx.Done():
			}
		}
		m.discard()
	}
	return errors.Join(err, disk.Close(), os.RemoveAll(sp.dir))
}

// rehearse takes a restored guest through all that a create and a commit ask of it.
func (m *Machine) rehearse(ctx context.Context) error {
	if err := m.connect(ctx, restoreTime); err != nil {
		return err
	}
	defer func() {
		_ = m.client.Close()
		m.client = nil
	}()
	if err := m.warmUp(ctx); err != nil {
		return err
	}
	if err := m.Ask(ctx, freezeTime, m.client.Freeze); err != nil {
		return err
	}
	return m.Ask(ctx, answerTime, m.client.Thaw)
}

// dismissSpare ends the spare, if there is one that matches.
func (p *Pool) dismissSpare(matches func(*spare) bool) {
	if sp := p.claimSpare(matches); sp != nil {
		sp.dismiss()
	}
}

func (p *Pool) claimSpare(matches func(*spare) bool) *spare {
	p.mu.Lock()
	defer p.mu.Unlock()
	sp := p.spare
	if sp == nil || !matches(sp) {
		return nil
	}
	p.spare = nil
	return sp
}

func spareOf(template Snapshot) func(*spare) bool {
	return func(sp *spare) bool { return sp.memory == template.Trees[MemoryTree] }
}

// TakeSpare is Restore for a snapshot from Template, and returns nil if there is no
// spare of it. The spare's overlays move to diskDir, which must not exist, and
// openDisk then opens them. After an error they must not be used.
func (p *Pool) TakeSpare(ctx context.Context, snap Snapshot, diskDir string, openDisk func() (*cas.View, error)) (*Machine, error) {
	if snap.template == nil {
		return nil, nil
	}
	sp := p.claimSpare(spareOf(snap))
	if sp == nil {
		return nil, nil
	}
	close(sp.wanted)
	m := <-sp.ready
	if m == nil {
		return nil, nil
	}
	m.shape = snap.Shape
	err := m.moveDisk(sp.dir, diskDir, openDisk)
	if err == nil {
		err = m.connect(ctx, restoreTime)
	}
	if err != nil {
		m.End()
		return nil, errors.Join(err, os.RemoveAll(sp.dir))
	}
	return m, nil
}

// moveDisk holds up the guest's reads and writes meanwhile.
func (m *Machine) moveDisk(from, to string, open func() (*cas.View, error)) error {
	resume, err := m.pool.config.Files.Hold(m.disk)
	if err != nil {
		return err
	}
	err = errors.Join(m.disk.Close(), moveDurably(from, to))
	m.disk = nil
	if err == nil {
		m.disk, err = open()
	}
	resume(m.disk)
	return err
}

func moveDurably(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return atomicfile.SyncFolder(filepath.Dir(to))
}
