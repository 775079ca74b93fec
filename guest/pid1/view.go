package pid1

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"harness/fs"
	"harness/fs/ninep"
	"harness/guest/internal/modprobe"
	"harness/guest/internal/mux"
	"harness/guest/internal/protocol"
)

// serveView serves the files as jobs see them, across mounts.
func (s *server) serveView(stream *mux.Stream) {
	root, err := openTree("/")
	if err != nil {
		report(err)
		return
	}
	defer func() { _ = root.Close() }()
	root.Uncached, root.Crossing = true, s.shares.standIn
	_ = ninep.Serve(protocol.Socket{Stream: stream}, root, ninep.ServeOptions{}) // the host sees it end
}

// standIn returns what the view shows in place of the mounted folder at fd, or nil.
func (t *shareTable) standIn(fd int) fs.Node {
	if underGVisor() {
		return t.standInByDevice(fd)
	}
	at, ok := statMount(fd, "")
	if !ok || at.Attributes&unix.STATX_ATTR_MOUNT_ROOT == 0 || at.Mode&unix.S_IFMT != unix.S_IFDIR {
		return nil
	}
	found, _ := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
		it := uint64(m.ID) == at.Mnt_id
		return !it, it
	})
	switch {
	case len(found) == 0 || isKernels(found[0].FSType) || strings.HasSuffix(found[0].Mountpoint, modprobe.Folder()):
		return closedFolder{}
	case found[0].FSType != "fuse.share":
		return nil
	}
	// A process that is killed while it waits for its own FUSE server never ends,
	// and a container's init is a process of the host. So a share is reached directly.
	for dir, s := range *t.mounted.Load() {
		if other, ok := statMount(unix.AT_FDCWD, dir); ok && other.Mnt_id == at.Mnt_id {
			return s.direct()
		}
	}
	if contained() {
		return closedFolder{}
	}
	return nil // a job has mounted a share a second time
}

// direct returns the share as the host has it now, with no mount between.
func (s *share) direct() fs.Node {
	s.table.refresh()
	root := &shareRoot{shareNode: shareNode{ninep.Root(s.source)}}
	root.mounted.Store(true)
	return root
}

// statMount asks no FUSE server.
func statMount(dir int, name string) (at unix.Statx_t, ok bool) {
	err := unix.Statx(dir, name, unix.AT_EMPTY_PATH|unix.AT_STATX_DONT_SYNC, unix.STATX_TYPE|unix.STATX_MNT_ID, &at)
	return at, err == nil
}

// isKernels reports a filesystem whose files are the kernel's controls. Their sizes
// mean nothing, some never end, and init could do more with them than a job may.
func isKernels(kind string) bool {
	switch kind {
	case "proc", "sysfs", "cgroup", "cgroup2", "mqueue", "debugfs", "tracefs", "securityfs",
		"configfs", "fusectl", "bpf", "pstore", "binfmt_misc", "efivarfs":
		return true
	}
	return false
}

// A closedFolder is a mount that the view does not enter. It answers EREMOTE.
type closedFolder struct{}

func (closedFolder) Stat(context.Context) (fs.Attr, error) {
	return fs.Attr{Mode: unix.S_IFDIR | 0o555, Nlink: 2}, nil
}

func (closedFolder) Lookup(context.Context, string) (fs.Node, fs.Attr, error) {
	return nil, fs.Attr{}, unix.EREMOTE
}

func (closedFolder) List(context.Context) ([]fs.Entry, error) { return nil, unix.EREMOTE }

func (closedFolder) SetAttr(context.Context, fs.Change) error { return unix.EREMOTE }

func serveMounts(stream *mux.Stream) {
	all, err := mountinfo.GetMounts(nil)
	answer := protocol.Append(nil, protocol.Answer, protocol.ReplyTo(0, failed("list its mounts", err)))
	if err == nil {
		answer = protocol.Append(answer, protocol.Answer, &protocol.Mounts{Points: hidingPoints(all)})
	}
	_, _ = stream.Write(answer) // it fails only when the host has gone
}

// hidingPoints returns the outermost mount points that hide a part of the root disk.
func hidingPoints(all []*mountinfo.Info) (points []string) {
	slices.SortStableFunc(all, func(a, b *mountinfo.Info) int { return len(a.Mountpoint) - len(b.Mountpoint) })
	for _, m := range all {
		// The root itself hides nothing. Nor does a folder that is mounted on itself, as Docker's is.
		root := all[0]
		itself := m.Major == root.Major && m.Minor == root.Minor && m.Root == path.Join(root.Root, m.Mountpoint)
		if !itself && len(points) < protocol.MaxMounts && protocol.MountOver(points, m.Mountpoint) == "" {
			points = append(points, m.Mountpoint)
		}
	}
	return points
}
