package soak

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

// A platter is a filesystem that can lose power. It promises what POSIX does
// and no more: a file's content is safe once the file is synced, and a name
// once its folder is.
type platter struct {
	t                  *testing.T
	mount, live, saved string
	server             *fuse.Server

	mu      sync.Mutex
	folders map[uint64]listing  // as last synced, by inode, since a folder can be renamed
	held    map[uint64]*os.File // each folder that was seen, so that no later one gets its number

	tripwire atomic.Pointer[tripwire]
}

// A tripwire strikes at the start of a sync. That one and all later ones fail.
type tripwire struct {
	left   atomic.Int64
	counts func() bool
	strike func()
}

// strikeAt arms the platter for the nth sync from now that counts, until disarm.
func (p *platter) strikeAt(n int, counts func() bool, strike func()) (disarm func()) {
	wire := &tripwire{counts: counts, strike: strike}
	wire.left.Store(int64(n))
	p.tripwire.Store(wire)
	return func() { p.tripwire.Store(nil) }
}

func (w *tripwire) tripped() bool {
	if w == nil || w.left.Load() > 0 && !w.counts() {
		return false
	}
	left := w.left.Add(-1)
	if left == 0 {
		w.strike()
	}
	return left <= 0
}

// A listing has the inode number of each name.
type listing map[string]uint64

// newPlatter takes over the folder live.
func newPlatter(t *testing.T, live string) *platter {
	p := &platter{t: t, live: live, mount: t.TempDir(), saved: filepath.Join(t.TempDir(), "saved")}
	p.powerOn()
	t.Cleanup(func() {
		_ = p.unmount()
		p.forget()
	})
	return p
}

func (p *platter) forget() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, folder := range p.held {
		_ = folder.Close()
	}
	p.folders, p.held = map[uint64]listing{}, map[uint64]*os.File{}
}

func (p *platter) powerOn() {
	p.forget()
	must(p.t, errors.Join(os.RemoveAll(p.saved), os.Mkdir(p.saved, 0o700)))
	must(p.t, filepath.WalkDir(p.live, func(path string, _ os.DirEntry, err error) error { return errors.Join(err, p.sync(path)) }))
	root := &platterNode{&gofs.LoopbackNode{RootData: &gofs.LoopbackRoot{Path: p.live}}, p}
	var err error
	// With passthrough, an msync would not come here.
	p.server, err = gofs.Mount(p.mount, root, &gofs.Options{
		MountOptions: fuse.MountOptions{DirectMount: true, AllowOther: os.Geteuid() == 0, DisabledCapabilities: fuse.CAP_PASSTHROUGH}})
	must(p.t, err)
	must(p.t, unix.CloseRange(3, math.MaxInt32, unix.CLOSE_RANGE_CLOEXEC)) // go-fuse leaves /dev/fuse to children
}

// unmount also removes the mount point for a moment. That takes the mount from any
// namespace that has copied it, for which the server would otherwise wait.
func (p *platter) unmount() error {
	done := make(chan error, 1)
	go func() { done <- p.server.Unmount() }()
	for {
		select {
		case err := <-done:
			return errors.Join(err, os.MkdirAll(p.mount, 0o700))
		case <-time.After(100 * time.Millisecond):
			_ = unix.Rmdir(p.mount) // It fails while this namespace has the mount.
		}
	}
}

// cutPower discards what was not synced, except in the files and folders that are lucky.
func (p *platter) cutPower(lucky func() bool) {
	must(p.t, p.unmount())
	must(p.t, filepath.WalkDir(p.live, func(path string, _ os.DirEntry, err error) error {
		if err == nil && lucky() {
			err = p.sync(path)
		}
		return err
	}))
	root, err := p.identify(p.live)
	must(p.t, errors.Join(err, os.RemoveAll(p.live)))
	must(p.t, p.rebuild(p.live, root, map[uint64]string{}))
	p.powerOn()
}

// rebuild notes where it has placed each file. One whose rename was half synced has both names.
func (p *platter) rebuild(dir string, folder uint64, placed map[uint64]string) error {
	err := os.Mkdir(dir, 0o700)
	for name, inode := range p.folders[folder] {
		path := filepath.Join(dir, name)
		switch {
		case p.held[inode] != nil:
			err = errors.Join(err, p.rebuild(path, inode, placed))
		case placed[inode] != "":
			err = errors.Join(err, copySparse(placed[inode], path))
		case os.Rename(p.content(inode), path) == nil:
			placed[inode] = path
		default:
			err = errors.Join(err, os.WriteFile(path, nil, 0o600)) // it was never synced
		}
	}
	return err
}

func (p *platter) content(inode uint64) string { return filepath.Join(p.saved, fmt.Sprint(inode)) }

// identify keeps a link to the file, so that no later one gets its number.
func (p *platter) identify(path string) (inode uint64, err error) {
	var stat unix.Stat_t
	if err := unix.Lstat(path, &stat); err != nil {
		return 0, err
	}
	if stat.Mode&unix.S_IFMT == unix.S_IFDIR {
		if p.held[stat.Ino] == nil {
			p.held[stat.Ino], err = os.Open(path)
		}
		return stat.Ino, err
	}
	if err := os.Link(path, p.content(stat.Ino)+".link"); !errors.Is(err, os.ErrExist) {
		return stat.Ino, err
	}
	return stat.Ino, nil
}

func (p *platter) sync(path string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	inode, err := p.identify(path)
	if err != nil {
		return err
	}
	if info, err := os.Lstat(path); err == nil && info.Mode()&(os.ModeSocket|os.ModeSymlink) != 0 {
		return nil // it has no content
	}
	if p.held[inode] == nil {
		return copySparse(p.content(inode)+".link", p.content(inode))
	}
	entries, err := os.ReadDir(path)
	names := listing{}
	for _, entry := range entries {
		// A name may have just gone, and a socket is of no use afterwards.
		if inode, err := p.identify(filepath.Join(path, entry.Name())); err == nil && entry.Type() != os.ModeSocket {
			names[entry.Name()] = inode
		}
	}
	p.folders[inode] = names
	return err
}

func copySparse(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	_ = os.Remove(to) // ext4 would flush a file that is emptied and written again
	target, err := os.Create(to)
	if err != nil {
		return err
	}
	defer target.Close()
	for end := int64(0); err == nil; {
		var start int64
		if start, err = source.Seek(end, unix.SEEK_DATA); err == nil {
			end, err = source.Seek(start, unix.SEEK_HOLE)
		}
		if err == nil {
			_, err = io.Copy(io.NewOffsetWriter(target, start), io.NewSectionReader(source, start, end-start))
		}
	}
	if !errors.Is(err, unix.ENXIO) {
		return err
	}
	size, err := source.Seek(0, io.SeekEnd)
	return errors.Join(err, target.Truncate(size))
}

type platterNode struct {
	*gofs.LoopbackNode
	platter *platter
}

func (n *platterNode) WrapChild(_ context.Context, child gofs.InodeEmbedder) gofs.InodeEmbedder {
	return &platterNode{child.(*gofs.LoopbackNode), n.platter}
}

func (n *platterNode) Fsync(context.Context, gofs.FileHandle, uint32) syscall.Errno {
	if n.platter.tripwire.Load().tripped() {
		return syscall.EIO
	}
	if err := n.platter.sync(filepath.Join(n.platter.live, n.Path(nil))); !errors.Is(err, os.ErrNotExist) {
		return gofs.ToErrno(err)
	}
	return 0
}

type folderReader interface {
	gofs.FileReaddirenter
	gofs.FileSeekdirer
	gofs.FileReleasedirer
}

// OpendirHandle hides the handle's own sync, so that Fsync is called for folders too.
func (n *platterNode) OpendirHandle(ctx context.Context, flags uint32) (gofs.FileHandle, uint32, syscall.Errno) {
	handle, fuseFlags, errno := n.LoopbackNode.OpendirHandle(ctx, flags)
	if errno != 0 {
		return nil, 0, errno
	}
	return struct{ folderReader }{handle.(folderReader)}, fuseFlags, 0
}
