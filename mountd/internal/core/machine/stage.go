package machine

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"harness/cas"
	"harness/vmm"
)

// patchLimit is the most memory that is copied into a staged VMM. Each copy is
// private, so beyond this a memory file of its own costs the host less.
const patchLimit = 8 << 20

// A Stage is a VMM that starts while a machine is being saved for a checkout or
// a fork. It maps a memory file that is nearly the right one, which the host has
// cached, and Restore then copies in the pages that differ. A nil Stage is none.
type Stage struct {
	stageKind
	pool  *Pool
	file  *cas.Tree // the memory that it maps
	dir   string    // of its stand-in for a disk
	ready chan struct{}

	// These are set before ready is closed.
	standIn *cas.View
	machine *Machine // nil again once Restore has taken it
	err     error

	forked *Machine // that it is to be a fork of, if any
}

// Stages of one kind can stand in for each other.
type stageKind struct {
	backend  vmm.Backend
	cpus     int
	diskSize int64
	memory   cas.Root
}

func (m *Machine) stageKind() stageKind {
	return stageKind{m.backend, m.shape.CPUs, m.shape.Disk, m.near.Root()}
}

// StageCheckout readies a VMM for the snapshot that is to replace m, if that
// helps. Discard must follow.
func (m *Machine) StageCheckout(backend vmm.Backend, target Snapshot) *Stage {
	if backend != m.backend {
		return nil
	}
	return m.stageFor(target.Trees[MemoryTree])
}

// StageFork is StageCheckout for a copy of the next snapshot of m. NoteFork
// follows the Save.
func (m *Machine) StageFork() *Stage {
	st := m.stageFor(m.memory.Root())
	if st != nil {
		st.forked = m
	}
	return st
}

func (m *Machine) stageFor(likely cas.Root) *Stage {
	if _, ok := m.backend.(vmm.Stager); !ok {
		return nil
	}
	p, kind := m.pool, m.stageKind()
	if _, ok := p.differing(kind.memory, likely); !ok {
		return nil
	}
	if st := p.claimStandby(func(sb *standby) bool { return sb.stageKind == kind }); st != nil {
		return st
	}
	return p.startStage(kind)
}

// NoteFork follows a fork of this instant. One that was too far from the memory
// that m maps has a memory file of its own, which the next forks can share.
func (m *Machine) NoteFork() {
	if _, ok := m.backend.(vmm.Stager); !ok {
		return
	}
	if _, ok := m.pool.differing(m.near.Root(), m.memory.Root()); !ok {
		_ = m.near.Close()
		m.near = m.pool.config.Store.OpenTree(m.memory.Root())
	}
}

func (p *Pool) startStage(kind stageKind) *Stage {
	st := &Stage{stageKind: kind, pool: p, file: p.config.Store.OpenTree(kind.memory), dir: p.scratchPath("stage"), ready: make(chan struct{})}
	go func() {
		defer close(st.ready)
		if st.standIn, st.err = p.config.Store.OpenView(cas.Empty(kind.diskSize), st.dir, 0); st.err != nil {
			return
		}
		shape := Shape{CPUs: kind.cpus, Memory: kind.memory.Size}
		st.machine, st.err = p.launch(kind.backend, shape, kind.memory, st.standIn, func(spec vmm.Spec) (vmm.Machine, error) {
			ctx, cancel := context.WithTimeout(p.ctx, restoreTime)
			defer cancel()
			defer p.waits.starts.since(time.Now())
			return kind.backend.(vmm.Stager).Stage(ctx, spec)
		})
	}()
	return st
}

// differing lists the pages to copy, unless they are too many or can't be told.
func (p *Pool) differing(file, memory cas.Root) (pages []vmm.Extent, ok bool) {
	if memory.Size != file.Size {
		return nil, false
	}
	var size int64
	for extent, err := range p.config.Store.Diff(file, memory) {
		if size += extent.Length; err != nil || size > patchLimit {
			return nil, false
		}
		pages = append(pages, vmm.Extent(extent))
	}
	return pages, true
}

// run is load in the stage's VMM. It returns no machine if the stage does not
// suit or fails, and the disk is then untouched.
func (st *Stage) run(ctx context.Context, r Restoring) (*Machine, error) {
	snap := r.Snapshot
	if st == nil || st.backend != r.Backend || st.cpus != snap.Shape.CPUs || st.diskSize != snap.Trees[DiskTree].Size {
		return nil, nil
	}
	pages, ok := st.pool.differing(st.memory, snap.Trees[MemoryTree])
	if !ok {
		return nil, nil
	}
	store := st.pool.config.Store
	state, err := snap.readState(store)
	st.pool.waits.vmm.time(func() { <-st.ready })
	if err := errors.Join(err, st.err); err != nil {
		return nil, err
	}
	m := st.machine
	_ = m.memory.Close()
	m.shape, m.memory = snap.Shape, store.OpenTree(snap.Trees[MemoryTree])

	// The guest gets its disk only when it is sure that no other VMM will.
	serve, err := st.pool.config.Files.Hold(st.standIn)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, restoreTime)
	defer cancel()
	defer st.pool.waits.awaitedStart(time.Now())
	if err := m.vmm.(vmm.Staged).Run(ctx, state, m.memory, pages); err != nil {
		serve(nil)
		m.vmm.Kill()
		return nil, err
	}
	serve(r.Disk)
	m.disk, st.machine = r.Disk, nil
	return m, nil
}

// renew has the next checkout or fork after this one find a standby.
func (st *Stage) renew(restored *Machine) {
	if st != nil && st.backend == restored.backend {
		kind, owner := restored.stageKind(), cmp.Or(st.forked, restored)
		time.AfterFunc(standbyDelay, func() { st.pool.keepStandby(kind, owner) })
	}
}

// Discard frees whatever Restore has not taken, and does not wait.
func (st *Stage) Discard() {
	if st != nil {
		st.pool.background.Go(st.discard)
	}
}

func (st *Stage) discard() {
	<-st.ready
	if st.machine != nil {
		st.machine.End()
	}
	if st.standIn != nil {
		_ = st.standIn.Close()
	}
	_, _ = st.file.Close(), os.RemoveAll(st.dir)
}
