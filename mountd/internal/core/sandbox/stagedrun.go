package sandbox

import (
	"context"
	"errors"
	"sync"
	"time"

	"harness/cas"
	"harness/vmm"
)

// longestLead is well short of the time after which a frozen guest, hearing
// nothing from the host that froze it, thaws itself.
const longestLead = 4 * time.Second

// A stagedRun is a guest that runs in a stage before it has a disk. A frozen one
// can so be resumed and connected while the machine that it replaces is saved.
// Its reads and writes wait, and nothing outside hears of it.
type stagedRun struct {
	began   time.Time
	expiry  *time.Timer    // calls it off, unless it is wanted first
	disk    chan *cas.View // takes one, which is nil if the run is called off
	offered sync.Once
	cancel  context.CancelFunc
	done    chan struct{}
	err     error // set before done is closed
}

// begin does nothing if the stage has a guest already, or does not suit this one.
func (st *stage) begin(backend vmm.Backend, snap snapshot) {
	if st.run != nil || st.backend != backend || st.cpus != snap.Shape.CPUs || st.diskSize != snap.Trees[DiskTree].Size {
		return
	}
	pages, ok := st.host.differing(st.memory, snap.Trees[MemoryTree])
	if !ok {
		return
	}
	ctx, cancel := context.WithTimeout(st.host.ctx, restoreTime)
	run := &stagedRun{began: time.Now(), disk: make(chan *cas.View, 1), cancel: cancel, done: make(chan struct{})}
	st.run = run
	run.expiry = time.AfterFunc(longestLead, func() {
		if run.callOff(); st.vm != nil {
			st.vm.machine.Kill()
		}
	})
	go func() {
		defer close(run.done)
		defer cancel()
		run.err = st.resume(ctx, run, snap, pages)
	}()
}

func (st *stage) resume(ctx context.Context, run *stagedRun, snap snapshot, pages []vmm.Extent) error {
	h := st.host
	state, err := h.readTree(snap.Trees[StateTree])
	if <-st.ready; err != nil || st.err != nil {
		return errors.Join(err, st.err)
	}
	serve, err := h.Files.Hold(st.standIn)
	if err != nil {
		return err
	}
	go func() { serve(<-run.disk) }()
	v := st.vm
	_ = v.memory.Close()
	v.shape, v.memory = snap.Shape, h.Store.OpenTree(snap.Trees[MemoryTree])
	if err := v.machine.(vmm.Staged).Run(ctx, state, v.memory, pages); err != nil || snap.Unfrozen {
		return err
	}
	return v.connect(ctx, restoreTime)
}

// await reports whether there is a guest to hand over. One that is slow to
// answer counts, as it may be waiting for its disk.
func (st *stage) await() (ready bool, err error) {
	run := st.run
	if run == nil || !run.expiry.Stop() {
		return false, nil
	}
	if <-st.ready; st.err != nil {
		return false, st.err
	}
	select {
	case <-run.done:
		return run.err == nil && !st.vm.ended(), run.err
	case <-time.After(longestLead - time.Since(run.began)):
		return true, nil
	}
}

// handOver gives the guest its disk, which it may have written even if this fails.
func (st *stage) handOver(ctx context.Context, disk *cas.View) (*vm, error) {
	run, v := st.run, st.vm
	defer context.AfterFunc(ctx, run.cancel)()
	run.offer(disk)
	<-run.done
	if st.vm = nil; run.err != nil {
		v.end()
		return nil, startError{run.err, v.machine}
	}
	v.disk = disk
	return v, nil
}

func (r *stagedRun) offer(disk *cas.View) { r.offered.Do(func() { r.disk <- disk }) }

func (r *stagedRun) callOff() {
	r.cancel()
	r.offer(nil)
	<-r.done
}
