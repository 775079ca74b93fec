package sandbox

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"harness/cas"
)

const (
	// Measuring takes a pass over the store. Up to this many chunks a reader
	// waits for that, and beyond gets the last measurement.
	quickToMeasure = 200_000
	// restFactor is how much longer than a pass took it is until the next.
	restFactor = 20
)

// A gauge is the last measurement of who uses the store.
type gauge struct {
	mu        sync.Mutex
	last      *cas.Usage
	next      time.Time
	measuring bool
}

func (h *Host) measure(ctx context.Context) (cas.Usage, error) {
	began := time.Now()
	usage, err := h.Store.Usage(ctx)
	h.gauge.mu.Lock()
	defer h.gauge.mu.Unlock()
	h.gauge.measuring, h.gauge.next = false, time.Now().Add(restFactor*time.Since(began))
	if err == nil {
		h.gauge.last = &usage
	}
	return usage, err
}

// recentUsage returns the last measurement, or nil, and starts another if one is due.
func (h *Host) recentUsage() *cas.Usage {
	g := &h.gauge
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.last != nil && !g.measuring && time.Now().After(g.next) {
		g.measuring = true
		h.background.Go(func() { _, _ = h.measure(h.ctx) })
	}
	return g.last
}

// Used returns the bytes that removing the sandbox would free. In a large
// store the figure may be some minutes old.
func (s *Sandbox) Used(ctx context.Context) (int64, error) {
	h, files := s.host, allocated(s.host.sandboxDir(s.id))
	if h.Store.Stats().Chunks > quickToMeasure && h.ctx.Err() == nil {
		if usage := h.recentUsage(); usage != nil {
			return usage.Exclusive[s.repo()] + files, nil
		}
	}
	usage, err := h.measure(ctx)
	return usage.Exclusive[s.repo()] + files, err
}

// allocated sums the disk space of the files below dir, which may be changing.
func allocated(dir string) (total int64) {
	_ = filepath.WalkDir(dir, func(path string, entry os.DirEntry, err error) error {
		var stat syscall.Stat_t
		if err == nil && entry.Type().IsRegular() && syscall.Lstat(path, &stat) == nil {
			total += stat.Blocks * 512
		}
		return nil
	})
	return total
}
