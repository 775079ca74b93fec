// Package space keeps a store off the end of its disk.
//
// Badger writes through mappings, where a full disk is a fatal SIGBUS, and
// freeing space takes space. So new data is refused early, and a reserve file
// holds blocks that are handed back when something else has filled the disk.
package space

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"harness/cas/internal/fault"
)

const (
	// Badger needs room for a log and a table, and for compactions, whose size
	// follows the index's up to a limit.
	minHeadroom       = 16 << 20
	maxHeadroom       = 112 << 20
	headroomPerObject = 96

	// GC needs room to copy a pack.
	workspace = 32 << 20

	step = 8 << 20
)

// A Guard decides which writes the disk has room for.
type Guard struct {
	dir      string
	headroom atomic.Int64

	mu       sync.Mutex
	reserve  *os.File
	reserved int64
}

// Open guards the filesystem of dir, and keeps its reserve file there.
func Open(dir string) (*Guard, error) {
	reserve, err := os.OpenFile(filepath.Join(dir, "reserve"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	info, err := reserve.Stat()
	if err != nil {
		return nil, errors.Join(err, reserve.Close())
	}
	g := &Guard{dir: dir, reserve: reserve, reserved: info.Size()}
	g.SetObjects(0)
	return g, nil
}

// Close leaves the reserve on disk for the next Open.
func (g *Guard) Close() error { return g.reserve.Close() }

// SetObjects tells the guard how many entries the index has.
func (g *Guard) SetObjects(n int64) {
	g.headroom.Store(min(minHeadroom+max(n, 0)*headroomPerObject/step*step, maxHeadroom))
}

// Admit returns ENOSPC unless n bytes of new data fit in dir with the reserve
// whole and room to spare.
func (g *Guard) Admit(dir string, n int64) error {
	margin := g.headroom.Load() + workspace
	if err := g.refill(margin); err != nil {
		return err
	}
	return require(dir, margin+n)
}

// Spare returns ENOSPC unless n bytes fit in dir beside the index's headroom. It is
// for files that are soon deleted, and leaves the reserve as it is.
func (g *Guard) Spare(dir string, n int64) error { return require(dir, g.headroom.Load()+n) }

// Refill makes the reserve whole, if the disk has room for that.
func (g *Guard) Refill() {
	_ = g.refill(g.headroom.Load() + workspace) // Admit tries again, and reports.
}

func (g *Guard) refill(size int64) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.reserved == size {
		return nil
	}
	if g.reserved < size {
		if err := require(g.dir, 2*size-g.reserved); err != nil {
			return err
		}
		// A filesystem that cannot set blocks aside gets the margin alone.
		if err := g.allocate(size); err != nil && !errors.Is(err, syscall.EOPNOTSUPP) {
			return errors.Join(err, g.reserve.Truncate(g.reserved))
		}
	}
	return g.resize(size)
}

// Ensure makes room for the index and n more bytes, out of the reserve if it
// must. It is for the writes that record a deletion or free space.
func (g *Guard) Ensure(n int64) error {
	need := g.headroom.Load() + n
	short := require(g.dir, need)
	if short == nil {
		return nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for {
		// Only trying tells whether the blocks kept for root are ours to use.
		fits := g.allocate(g.reserved+need) == nil
		if fits || g.reserved == 0 {
			if err := g.resize(g.reserved); err != nil || fits {
				return err
			}
			return short
		}
		if err := g.resize(max(g.reserved-step, 0)); err != nil {
			return err
		}
	}
}

func (g *Guard) allocate(size int64) error {
	for {
		err := unix.Fallocate(int(g.reserve.Fd()), 0, g.reserved, size-g.reserved)
		if !errors.Is(err, syscall.EINTR) {
			return os.NewSyscallError("fallocate", err)
		}
	}
}

func (g *Guard) resize(size int64) error {
	if err := g.reserve.Truncate(size); err != nil {
		return err
	}
	g.reserved = size
	return nil
}

func require(dir string, need int64) error {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return &os.PathError{Op: "statfs", Path: dir, Err: err}
	}
	// A filesystem without a limit reports no blocks at all.
	if free := int64(stat.Bavail) * stat.Bsize; free < need && stat.Blocks != 0 {
		return fault.Errorf(syscall.ENOSPC,
			"the disk that holds %s has %d MiB free and the store needs %d; free some space, or remove sandboxes or commits and run gc",
			dir, free>>20, (need+1<<20-1)>>20)
	}
	return nil
}
