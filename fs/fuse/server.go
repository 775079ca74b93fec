// Package fuse serves a tree of fs.Nodes as a mount on this machine.
//
// The kernel's nodes follow paths, not the tree's inode numbers, so a current
// folder outlives a change of what is behind it, and nothing that a tree says
// can move a folder or give a link two homes. Two hard links show the same
// st_ino but have separate page caches and locks.
//
// The mount is nosuid and nodev and checks no permissions: whoever may enter
// may do whatever the tree allows. File locks never reach the tree.
//
// A process must not use its own mount, nor start a child inside it: the
// kernel may wait for a reply that the Go runtime is then unable to send.
package fuse

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"
	"sync"
	"syscall"
	"time"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"

	"harness/fs"
	"harness/fs/fuse/internal/mount"
)

const (
	maxTransfer = 1 << 20
	// Read-ahead is a background request, and every guest's page faults share
	// this allowance.
	maxBackground = 256
	// How long a tree gets to wind up its calls once they are cancelled.
	drainTimeout = 10 * time.Second
)

// Options adjust a mount. The zero value is usable.
type Options struct {
	// Hold is for a tree of Live nodes that is costly to ask. For so long, the
	// kernel may keep the names of folders and the attributes of open files.
	Hold time.Duration

	// CallerOwns shows every node as belonging to the user who asks about it.
	CallerOwns bool

	// GVisor says that the kernel is gVisor's, whose FUSE does less.
	GVisor bool

	Name         string // the filesystem's type is fuse.NAME
	AllowOther   bool   // let in other users than the one who mounts
	ReadOnly     bool
	MaxReadAhead int          // in bytes; zero leaves the kernel's default
	Log          *slog.Logger // for panics and errors of no kind; nil is slog.Default
	// WatchLinks, if set, lets the kernel keep the targets of Steady links. It is
	// given a function to call whenever one of them has changed or gone.
	WatchLinks func(changed func())
}

// A Server is one mounted tree.
type Server struct {
	point   *mount.Point
	handler *handler
	ending  sync.Once
	done    chan struct{}
}

// handler answers the kernel. What it leaves to the embedded default gets
// ENOSYS, upon which the kernel does the work itself or refuses for good.
type handler struct {
	gofuse.RawFileSystem
	table  *table
	owner  owner
	log    *slog.Logger
	kernel *gofuse.Server
	steady *steadyLinks // nil without WatchLinks

	callerOwns bool

	mounted context.Context
	stop    context.CancelFunc
}

// Mount serves root at dir until it is unmounted.
func Mount(dir string, root fs.Dir, opts Options) (*Server, error) {
	attr, err := root.Stat(context.Background())
	if err != nil {
		return nil, fmt.Errorf("cannot mount at %s: %w", dir, err)
	}
	if attr.Type() != syscall.S_IFDIR {
		return nil, fs.Errorf(syscall.ENOTDIR, "cannot mount at %s: the tree's root is not a folder", dir)
	}
	point, device, err := mount.Attach(dir, mount.Options{
		Name: cmp.Or(opts.Name, "harness"), AllowOther: opts.AllowOther, ReadOnly: opts.ReadOnly, Unexamined: opts.GVisor,
	})
	if err != nil {
		return nil, err
	}
	h := &handler{
		RawFileSystem: gofuse.NewDefaultRawFileSystem(),
		table:         newTable(root, attr),
		owner:         owner{uid: uint32(os.Geteuid()), gid: uint32(os.Getegid())},
		log:           cmp.Or(opts.Log, slog.Default()),
		callerOwns:    opts.CallerOwns,
	}
	h.mounted, h.stop = context.WithCancel(context.Background())
	h.kernel, err = gofuse.NewServer(h.holding(opts.Hold), fmt.Sprintf("/dev/fd/%d", device), &gofuse.MountOptions{
		MaxWrite:             maxTransfer,
		MaxBackground:        maxBackground,
		MaxReadAhead:         opts.MaxReadAhead,
		DisableSplice:        true,
		EnableSymlinkCaching: true,
		ExtraCapabilities:    gofuse.CAP_ATOMIC_O_TRUNC,
		Logger:               slog.NewLogLogger(h.log.Handler(), slog.LevelDebug),
		PanicHandler:         func(cause any) gofuse.Status { h.logPanic(cause); return gofuse.EIO },
	})
	if err != nil {
		h.stop()
		_ = point.Detach()
		return nil, fmt.Errorf("cannot start serving %s: %w", dir, err)
	}
	if opts.WatchLinks != nil {
		h.steady = &steadyLinks{nodes: map[uint64]bool{}}
		opts.WatchLinks(func() { h.steady.forget(h.kernel) })
	}
	s := &Server{point: point, handler: h, done: make(chan struct{})}
	go func() {
		h.kernel.Serve()
		point.Lost()
		s.end()
	}()
	return s, nil
}

// Unmount detaches the mount even while it is in use. Blocked calls fail, open
// handles are closed without being finished, and the tree gets no new call.
func (s *Server) Unmount() error {
	if err := s.point.Detach(); err != nil {
		return err
	}
	s.end()
	return nil
}

// Done is closed once the tree is no longer served, whoever unmounted it.
func (s *Server) Done() <-chan struct{} { return s.done }

func (s *Server) end() {
	s.ending.Do(func() {
		defer close(s.done)
		h := s.handler
		h.stop()
		drained := make(chan struct{})
		go func() {
			defer close(drained)
			for _, f := range h.table.shut() {
				h.close(f)
			}
		}()
		select {
		case <-drained:
		case <-time.After(drainTimeout):
			h.log.Warn("a file operation is still running after the unmount")
		}
	})
}

// ClearStale detaches what a dead server left mounted at dir. It returns nil if
// there is nothing, and EBUSY if a server is still there.
func ClearStale(dir string) error { return mount.ClearStale(dir) }

func (h *handler) logPanic(cause any) {
	h.log.Error("panic in a file operation", "cause", cause, "stack", string(debug.Stack()))
}

// guard turns a panic into EIO where go-fuse is not there to catch it.
func (h *handler) guard(run func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			h.logPanic(cause)
			err = syscall.EIO
		}
	}()
	return run()
}
