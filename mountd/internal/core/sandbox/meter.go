package sandbox

import (
	"context"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"harness/cas"
	"harness/fs/ext4"
	"harness/mountd/internal/core/machine"
	"harness/vmm"
)

// leastWindow is the shortest time over which a load is worked out.
const leastWindow = time.Second

// Stats are what a sandbox takes of its host. The totals are of all the machines
// that it has had under this daemon.
type Stats struct {
	vmm.Usage
	Load           float64 // in processors, since an earlier look
	DiskUsed       int64   // by its filesystem's own account
	DiskWritten    int64   // of the host's disk, for what is in no commit
	Received, Sent int64
}

// Traffic counts a guest's bytes on the network.
type Traffic struct{ Received, Sent atomic.Int64 }

// Traffic is for whoever carries some.
func (s *Sandbox) Traffic() *Traffic { return &s.meter.traffic }

// A meter does nothing until it is read.
type meter struct {
	traffic Traffic

	mu           sync.Mutex
	machine      *machine.Machine // nil while it has none
	earlier, cpu time.Duration    // of the machines before, and in all
	older, newer reading
	diskUsed     int64
	restingDisk  diskAtRest // of which diskUsed was taken; zero if it was a machine's
}

type reading struct {
	at  time.Time
	cpu time.Duration
}

// A diskAtRest changes whenever the content of a disk with no machine may have.
type diskAtRest struct {
	base       cas.Root
	generation uint64
}

func (t *meter) follow(m *machine.Machine) {
	t.mu.Lock()
	defer t.mu.Unlock()
	isFirst := t.machine == nil
	t.machine, t.earlier, t.restingDisk = m, t.cpu, diskAtRest{}
	if isFirst {
		t.measure() // what its start took was spent before the window
		t.older = reading{time.Now(), t.cpu}
		t.newer = t.older
	}
}

func (t *meter) leave(m *machine.Machine) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.machine == m {
		t.machine = nil
	}
}

// note comes before all that may end a machine, since its count ends with it.
func (t *meter) note() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.measure()
}

// measure is called with t.mu held.
func (t *meter) measure() (use vmm.Usage, running bool) {
	if t.machine != nil {
		if now, err := t.machine.Usage(); err == nil {
			t.cpu, use, running = max(t.cpu, t.earlier+now.CPU), now, true
		}
	}
	use.CPU = t.cpu
	return use, running
}

func (t *meter) read() (stats Stats, m *machine.Machine) {
	t.mu.Lock()
	defer t.mu.Unlock()
	use, running := t.measure()
	stats = Stats{Usage: use, Received: t.traffic.Received.Load(), Sent: t.traffic.Sent.Load()}
	now := reading{time.Now(), use.CPU}
	if now.at.Sub(t.newer.at) >= leastWindow {
		t.older, t.newer = t.newer, now
	}
	if running {
		stats.Load = float64(now.cpu-t.older.cpu) / float64(max(leastWindow, now.at.Sub(t.older.at)))
	}
	return stats, t.machine
}

// Stats measures the sandbox. It neither asks nor wakes the guest, and is no use of it.
func (s *Sandbox) Stats(ctx context.Context) Stats {
	stats, m := s.meter.read()
	if m != nil {
		disk, size := m.Disk()
		s.meter.measureDisk(ctx, disk, size, diskAtRest{})
	} else {
		s.measureDiskAtRest(ctx)
	}
	stats.DiskWritten = Allocated(s.diskDir())
	s.meter.mu.Lock()
	defer s.meter.mu.Unlock()
	stats.DiskUsed = s.meter.diskUsed
	return stats
}

// measureDisk keeps the last figure if it gets none, as from a disk that is being written.
func (t *meter) measureDisk(ctx context.Context, disk io.ReaderAt, size int64, which diskAtRest) {
	if used, err := ext4.Used(ctx, disk, size); err == nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.diskUsed, t.restingDisk = used, which
	}
}

func (s *Sandbox) measureDiskAtRest(ctx context.Context) {
	s.mu.Lock()
	which, state := diskAtRest{s.record.Disk, s.generation}, s.state
	s.mu.Unlock()
	s.meter.mu.Lock()
	known := s.meter.restingDisk == which
	s.meter.mu.Unlock()
	switch {
	case known:
	case state.isSaved():
		tree := s.host.Store.OpenTree(which.base)
		defer tree.Close()
		s.meter.measureDisk(ctx, tree, tree.Size(), which)
	case state == stopped || state == failed:
		// Its overlays take the command lock. If a command has that, the last figure will do.
		noWait, cancel := context.WithCancel(context.Background())
		cancel()
		_ = s.do(noWait, func(context.Context) error {
			if s.disk == nil {
				defer s.closeDisk()
			}
			err := s.openDisk()
			if err == nil {
				s.meter.measureDisk(ctx, s.disk, s.disk.Size(), which)
			}
			return err
		})
	}
}
