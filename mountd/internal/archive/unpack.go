package archive

import (
	"archive/tar"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"harness/fs"
	"harness/mountd/internal/place"
)

// Unpack puts an archive's entries into destination, if that is a folder.
// Otherwise the archive must hold one file or folder, which gets that name.
// It sets no owners. After a failure the whole entries
// before it stay, and the error counts them; no file is left in part.
// A root that is an fs.Syncer is synced once, at the end.
func Unpack(ctx context.Context, root fs.Dir, destination string, r io.Reader) error {
	u := &unpacker{archive: tar.NewReader(r), buffer: make([]byte, bufferSize)}
	err := u.unpack(ctx, root, destination)
	if syncer, ok := root.(fs.Syncer); ok && u.whole > 0 {
		err = cmp.Or(err, syncer.Sync(ctx))
	}
	return err
}

func (u *unpacker) unpack(ctx context.Context, root fs.Dir, destination string) error {
	header, err := u.next()
	if header == nil {
		return err
	}
	if err := u.aim(ctx, root, destination, header); err != nil {
		return err
	}
	for header != nil {
		if err = u.add(ctx, header); err != nil {
			err = place.About(header.Name, err)
		} else {
			u.whole++
			header, err = u.next()
		}
		if err != nil && u.whole > 0 {
			return fmt.Errorf("%w; the entries before that stay unpacked (%d in all)", err, u.whole)
		} else if err != nil {
			return err
		}
	}
	return u.leaveFolders(ctx, "")
}

type unpacker struct {
	archive     *tar.Reader
	buffer      []byte
	whole       int // entries unpacked
	base        *place.Place
	top, rename string       // if set, the archive's one top entry and what to call it
	open        []openFolder // each lies below the one before
	// Entries of one folder come together, so the last one found is kept.
	last     *place.Place
	lastName string
}

// An openFolder waits for its stamp, as filling it changes its time.
type openFolder struct {
	node  fs.Node
	path  string
	stamp fs.Change
}

// leaveFolders stamps the open folders that next does not lie below. So what is
// held follows an archive's depth, and not its length.
func (u *unpacker) leaveFolders(ctx context.Context, next string) error {
	for at, folder := range slices.Backward(u.open) {
		if strings.HasPrefix(next, folder.path+"/") {
			break
		}
		if err := stamp(ctx, folder.node, folder.stamp); err != nil && !isSystems(folder.path, err) {
			return place.About(folder.path, err)
		}
		u.open = slices.Delete(u.open, at, at+1)
	}
	return nil
}

// next returns nil at the end.
func (u *unpacker) next() (*tar.Header, error) {
	header, err := u.archive.Next()
	for err == nil && header.Typeflag == tar.TypeXGlobalHeader {
		header, err = u.archive.Next()
	}
	switch {
	case errors.Is(err, io.EOF):
		return nil, nil
	case err != nil:
		return nil, unreadable(err)
	}
	return header, nil
}

func unreadable(err error) error {
	return fs.Errorf(syscall.EINVAL, "the body is not a whole, uncompressed tar archive: %w", err)
}

func (u *unpacker) aim(ctx context.Context, root fs.Dir, destination string, first *tar.Header) (err error) {
	u.base, err = place.Find(ctx, root, destination, true)
	if err == nil && u.base.IsDir() {
		return nil
	}
	if err == nil && (u.base.Attr.Type() == syscall.S_IFCHR || u.base.Attr.Type() == syscall.S_IFBLK) {
		return fs.Errorf(syscall.EINVAL, "%.300q is a device, which a copy would replace; write to it with a command", destination)
	}
	u.top = path.Clean(first.Name)
	if err == nil {
		u.base, u.rename = u.base.Parent, path.Base(u.base.Path)
		return nil
	}
	if fs.Errno(err) != syscall.ENOENT || strings.HasSuffix(destination, "/") && first.Typeflag != tar.TypeDir {
		return err
	}
	dir, name := path.Split(strings.TrimRight(destination, "/"))
	u.rename = name
	u.base, err = place.Find(ctx, root, dir, true)
	return err
}

// local returns where an entry goes, from the base.
func (u *unpacker) local(name string) (string, error) {
	name = path.Clean(name)
	switch below, inside := strings.CutPrefix(name+"/", u.top+"/"); {
	case !filepath.IsLocal(name):
		return "", fs.Errorf(syscall.EINVAL, "an entry's name must be relative, and must not climb")
	case len(name) >= syscall.PathMax:
		return "", syscall.ENAMETOOLONG
	case u.top == "":
		return name, nil
	case u.top == ".":
		return path.Join(u.rename, name), nil
	case inside:
		return path.Join(u.rename, below), nil
	}
	return "", fs.Errorf(syscall.ENOTDIR, "the archive has several top entries, so its destination must be a folder that exists")
}

// folder finds a folder below the base, and makes those that the archive left out.
func (u *unpacker) folder(ctx context.Context, name string) (*place.Place, error) {
	if name == u.lastName {
		return u.last, nil
	}
	found, err := u.base.Walk(ctx, name+"/", true)
	if fs.Errno(err) == syscall.ENOENT && name != "." {
		if found, err = u.folder(ctx, path.Dir(name)); err == nil {
			if _, err = makeNode(ctx, found, path.Base(name), fs.Spec{Mode: syscall.S_IFDIR | 0o755}); err == nil {
				found, err = found.Child(ctx, path.Base(name))
			}
		}
	}
	if err == nil {
		u.last, u.lastName = found, name
	}
	return found, err
}

func (u *unpacker) add(ctx context.Context, header *tar.Header) error {
	name, err := u.local(header.Name)
	if err != nil {
		return err
	}
	if header.Typeflag == tar.TypeDir {
		dir, err := u.folder(ctx, name)
		// The folder that is copied into keeps its own mode.
		if err == nil && name != "." {
			err = u.leaveFolders(ctx, dir.Path)
			u.open = append(u.open, openFolder{dir.Node, dir.Path, stampOf(header)})
		}
		return err
	}
	dir, err := u.folder(ctx, path.Dir(name))
	if err != nil {
		return err
	}
	node, err := u.make(ctx, dir, path.Base(name), header)
	if fs.Errno(err) == syscall.EEXIST {
		if header.Typeflag == tar.TypeReg || header.Typeflag == tar.TypeGNUSparse {
			return u.replaceFile(ctx, dir, path.Base(name), header)
		}
		if err = remove(ctx, dir, path.Base(name)); err == nil {
			node, err = u.make(ctx, dir, path.Base(name), header)
		}
	}
	if err != nil {
		return err
	}
	return stamp(ctx, node, stampOf(header))
}

// replaceFile keeps the old file until the new one is whole.
func (u *unpacker) replaceFile(ctx context.Context, dir *place.Place, name string, header *tar.Header) error {
	draft := ".harness-" + rand.Text()
	node, err := u.makeFile(ctx, dir, draft)
	if err == nil {
		err = stamp(ctx, node, stampOf(header))
	}
	if err == nil {
		err = rename(ctx, dir, draft, name)
	}
	if err != nil {
		discard(ctx, dir, draft)
	}
	return err
}

// discard works even if the client has left, which ends ctx.
func discard(ctx context.Context, dir *place.Place, name string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	_ = remove(ctx, dir, name)
}

func (u *unpacker) make(ctx context.Context, dir *place.Place, name string, header *tar.Header) (fs.Node, error) {
	spec := fs.Spec{Mode: 0o600, Target: header.Linkname, Rdev: unix.Mkdev(uint32(header.Devmajor), uint32(header.Devminor))}
	switch header.Typeflag {
	case tar.TypeReg, tar.TypeGNUSparse:
		return u.makeFile(ctx, dir, name)
	case tar.TypeLink:
		return u.makeHardLink(ctx, dir, name, header.Linkname)
	case tar.TypeSymlink:
		spec.Mode |= syscall.S_IFLNK
	case tar.TypeFifo:
		spec.Mode |= syscall.S_IFIFO
	case tar.TypeChar:
		spec.Mode |= syscall.S_IFCHR
	case tar.TypeBlock:
		spec.Mode |= syscall.S_IFBLK
	default:
		return nil, fs.Errorf(syscall.EINVAL, "an entry of type %q cannot be unpacked", header.Typeflag)
	}
	return makeNode(ctx, dir, name, spec)
}

func (u *unpacker) makeFile(ctx context.Context, dir *place.Place, name string) (fs.Node, error) {
	creator, err := place.As[fs.Creator](dir.Node)
	if err != nil {
		return nil, err
	}
	node, handle, err := creator.Create(ctx, name, syscall.O_WRONLY|syscall.O_CREAT|syscall.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	var n int
	for offset, ended := int64(0), false; err == nil && !ended; offset += int64(n) {
		n, ended, err = u.fill()
		if err == nil {
			err = write(ctx, handle, u.buffer[:n], offset)
		}
	}
	if err = errors.Join(err, handle.Close()); err != nil {
		discard(ctx, dir, name)
	}
	return node, err
}

// fill reads a whole buffer, as each write to the guest costs a round trip.
func (u *unpacker) fill() (n int, ended bool, err error) {
	for n < len(u.buffer) {
		more, err := u.archive.Read(u.buffer[n:])
		if n += more; errors.Is(err, io.EOF) {
			return n, true, nil
		} else if err != nil {
			return 0, true, unreadable(err)
		}
	}
	return n, false, nil
}

func (u *unpacker) makeHardLink(ctx context.Context, dir *place.Place, name, other string) (fs.Node, error) {
	other, err := u.local(other)
	if err != nil {
		return nil, err
	}
	existing, err := u.base.Walk(ctx, other, false)
	if err != nil {
		return nil, err
	}
	linker, err := place.As[fs.Linker](dir.Node)
	if err != nil {
		return nil, err
	}
	return linker.Link(ctx, name, existing.Node)
}
