package pid1

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"harness/fs"
	"harness/fs/fuse"
	"harness/fs/ninep"
	"harness/guest/internal/protocol"
)

// hold spares most round trips between the kernel and init.
const hold = 200 * time.Millisecond

// A shareTable has the host's folders that are mounted. A mount outlives the
// host that asked for it, and finds the current one at each operation.
type shareTable struct {
	current func() *host
	tuning  *tuning

	changing sync.Mutex
	// A change may wait for a thaw, so readers take a snapshot and no lock.
	mounted atomic.Pointer[map[string]*share]
}

type share struct {
	table  *shareTable
	name   string
	point  string // where it is mounted, with no link in the path
	server *fuse.Server

	attaching chan struct{}
	attached  atomic.Pointer[attachedShare]
}

// An attachedShare is a stream to one host's folder.
type attachedShare struct {
	protocol.Socket
	host   *host
	client *ninep.Client
	closed atomic.Bool
}

func (a *attachedShare) Close() error {
	a.closed.Store(true)
	return a.Socket.Close()
}

func newShareTable(current func() *host, tuning *tuning) *shareTable {
	t := &shareTable{current: current, tuning: tuning}
	t.mounted.Store(&map[string]*share{})
	return t
}

// serve mounts a share, and leaves it out of the table.
func (t *shareTable) serve(name, dir string) (*share, error) {
	s := &share{table: t, name: name, attaching: make(chan struct{}, 1)}
	root := &shareRoot{shareNode: shareNode{ninep.Root(s.source)}}
	err := os.MkdirAll(dir, 0o755)
	if err == nil {
		s.point, err = filepath.EvalSymlinks(dir)
	}
	if err == nil {
		options := fuse.Options{Name: "share", AllowOther: true, CallerOwns: name != protocol.ModulesShare, Hold: hold}
		if underGVisor() {
			// It would keep a file's attributes though a lookup has brought newer ones.
			options.GVisor, options.Hold = true, 0
		}
		s.server, err = fuse.Mount(dir, root, options)
	}
	if root.mounted.Store(true); err == nil && !underGVisor() {
		readFarAhead(dir)
	}
	return s, failed("mount a share at "+dir, err)
}

// readFarAhead raises what FUSE itself can only lower. A share works without it.
func readFarAhead(dir string) {
	const kibibytes = "512"
	var at unix.Statx_t
	// With this flag the kernel does not ask init.
	if unix.Statx(unix.AT_FDCWD, dir, unix.AT_STATX_DONT_SYNC, 0, &at) == nil {
		_ = os.WriteFile(fmt.Sprintf("/sys/class/bdi/%d:%d/read_ahead_kb", at.Dev_major, at.Dev_minor), []byte(kibibytes), 0)
	}
}

func (t *shareTable) mount(dir string) error {
	t.changing.Lock()
	defer t.changing.Unlock()
	if s := (*t.mounted.Load())[dir]; s != nil {
		select {
		case <-s.server.Done(): // a job has unmounted it
		default:
			return nil
		}
	}
	s, err := t.serve(dir, dir)
	if err == nil {
		next := maps.Clone(*t.mounted.Load())
		next[dir] = s
		t.mounted.Store(&next)
	}
	return err
}

func (t *shareTable) unmount(dir string) error {
	t.changing.Lock()
	defer t.changing.Unlock()
	next := maps.Clone(*t.mounted.Load())
	s := next[dir]
	if s == nil {
		return nil
	}
	if err := s.server.Unmount(); err != nil {
		return failed("unmount "+dir, err)
	}
	s.detach()
	delete(next, dir)
	t.mounted.Store(&next)
	return nil
}

// change carries out a Mount or an Unmount.
func (t *shareTable) change(kind protocol.Kind, dirs []string) error {
	switch {
	case len(dirs) != 1:
		return unix.EINVAL
	case kind == protocol.Unmount:
		return t.unmount(dirs[0])
	}
	if s := (*t.mounted.Load())[dirs[0]]; s != nil {
		s.detach() // the host has another folder there now
	}
	return t.mount(dirs[0])
}

// match leaves the wanted shares mounted, and no others.
func (t *shareTable) match(wanted []string) {
	for dir := range *t.mounted.Load() {
		if !slices.Contains(wanted, dir) {
			report(t.unmount(dir))
		}
	}
	for _, dir := range wanted {
		report(t.mount(dir))
	}
}

// refresh lets a new job see all that the host has changed, and reports whether there are shares.
func (t *shareTable) refresh() bool {
	mounted := *t.mounted.Load()
	for _, s := range mounted {
		if a := s.attached.Load(); a != nil {
			a.client.Invalidate()
		}
	}
	return len(mounted) > 0
}

func (s *share) detach() {
	if a := s.attached.Swap(nil); a != nil {
		_ = a.client.Close() // it never fails
	}
}

// source is a ninep.Source.
func (s *share) source(ctx context.Context) (*ninep.Client, func(), error) {
	s.table.tuning.widen()
	if a := s.usable(); a != nil {
		return a.client, func() {}, nil
	}
	select {
	case s.attaching <- struct{}{}:
		defer func() { <-s.attaching }()
	case <-ctx.Done():
		return nil, nil, ctx.Err()
	}
	if s.usable() == nil {
		if err := s.attach(ctx); err != nil {
			return nil, nil, err
		}
	}
	if a := s.attached.Load(); a != nil {
		return a.client, func() {}, nil
	}
	return nil, nil, unix.ESTALE
}

func (s *share) usable() *attachedShare {
	if a := s.attached.Load(); a != nil && !a.closed.Load() && a.host == s.table.current() {
		return a
	}
	return nil
}

// attach waits for a host that has woken the guest: only then does it know its shares.
func (s *share) attach(ctx context.Context) error {
	s.detach()
	h := s.table.current()
	if h == nil {
		return unix.ENOTCONN
	}
	h = h.awake()
	stream, err := h.open(protocol.OpenShare, &protocol.Share{Name: s.name})
	if err != nil {
		return fs.Errorf(unix.ESTALE, "the host has gone: %v", err)
	}
	a := &attachedShare{Socket: protocol.Socket{Stream: stream}, host: h}
	// Giving up halfway would have the next attempt find the host's end still busy.
	if a.client, err = ninep.NewClient(context.WithoutCancel(ctx), a); err == nil {
		s.attached.Store(a)
	}
	return err
}
