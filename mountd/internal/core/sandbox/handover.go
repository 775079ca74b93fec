package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"harness/fs"
	"harness/fs/ninep"
	"harness/guest"
)

// A guest could make up folders without end.
const (
	handOverTime  = 15 * time.Minute
	handOverDepth = 512
	handOverRoom  = 128 << 20 // for the listings of a folder and of those around it
)

// HandOver gives a folder, and all in it, to the sandbox's user. It makes a
// missing one. Unless thorough, it trusts a folder that is theirs already.
func (s *Sandbox) HandOver(ctx context.Context, dir string, thorough bool) error {
	user, err := s.User(ctx, "")
	if err != nil {
		return err
	}
	root, err := s.SameDisk(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, handOverTime)
	defer cancel()
	folder, attr, err := makeFolders(ctx, root.WithOwner(nil), dir)
	if err == nil && (thorough || attr.UID != user.UID) {
		err = handOver(ctx, folder, user, 0, handOverRoom)
	}
	if err != nil {
		return fmt.Errorf("giving %s to the user %s: %w", dir, user.Name, err)
	}
	return nil
}

// makeFolders follows no link.
func makeFolders(ctx context.Context, folder ninep.Tree, dir string) (_ ninep.Tree, attr fs.Attr, err error) {
	for name := range strings.SplitSeq(strings.Trim(dir, "/"), "/") {
		var found fs.Node
		if found, attr, err = folder.Lookup(ctx, name); errors.Is(err, syscall.ENOENT) {
			if _, err = folder.Make(ctx, name, fs.Spec{Mode: syscall.S_IFDIR | 0o755}); err == nil || errors.Is(err, syscall.EEXIST) {
				found, attr, err = folder.Lookup(ctx, name)
			}
		}
		if err == nil && attr.Type() != syscall.S_IFDIR {
			err = syscall.ENOTDIR
		}
		if err != nil {
			return folder, attr, err
		}
		folder = found.(ninep.Tree)
	}
	return folder, attr, nil
}

// handOver changes a folder last, so that work cut short does not look done.
func handOver(ctx context.Context, folder fs.Dir, to guest.User, depth, room int) error {
	const atOnce, entrySize = 8, 32
	if depth > handOverDepth {
		return syscall.ELOOP
	}
	entries, err := folder.List(ctx)
	for _, entry := range entries {
		room -= entrySize + len(entry.Name)
	}
	if room < 0 {
		return fs.Errorf(syscall.EOVERFLOW, "its folders hold too many names; run chown -R in the guest")
	}
	var files errgroup.Group
	files.SetLimit(atOnce)
	for i := 0; i < len(entries) && err == nil; i++ {
		var child fs.Node
		var attr fs.Attr
		switch child, attr, err = folder.Lookup(ctx, entries[i].Name); {
		case err != nil:
		case attr.Type() == syscall.S_IFDIR:
			err = handOver(ctx, child.(fs.Dir), to, depth+1, room)
		default:
			files.Go(func() error { return unlessGone(chown(ctx, child, to)) })
		}
		err = unlessGone(err)
	}
	if err := cmp.Or(files.Wait(), err); err != nil {
		return err
	}
	return chown(ctx, folder, to)
}

// chown leaves alone a file that is the user's, whatever its group.
func chown(ctx context.Context, file fs.Node, to guest.User) error {
	attr, err := file.Stat(ctx)
	if err != nil || attr.UID == to.UID {
		return err
	}
	return file.(fs.Changer).SetAttr(ctx, fs.Change{UID: &to.UID, GID: &to.GID})
}

// unlessGone forgives a file that a job has removed meanwhile.
func unlessGone(err error) error {
	if errors.Is(err, syscall.ENOENT) {
		return nil
	}
	return err
}
