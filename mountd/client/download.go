package client

import (
	"archive/tar"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"harness/fs"
	"harness/mountd/wire"
)

// Download copies from a sandbox to the host. It writes nothing outside the
// destination, whatever comes, and drops set-ID bits and special files.
func (c *Client) Download(ctx context.Context, order Copy) error {
	order = order.withDefaults()
	response, err := c.send(ctx, http.MethodGet, order.route(), "", nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	err = order.unpack(tar.NewReader(io.TeeReader(response.Body, order.Progress)))
	// The daemon's own reason, if it has one, follows the archive.
	_, _ = io.CopyN(io.Discard, response.Body, 64<<10)
	var reason wire.Error
	if json.Unmarshal([]byte(response.Trailer.Get(wire.ArchiveError)), &reason) == nil {
		return reason.Err()
	}
	return err
}

func (c Copy) unpack(archive *tar.Reader) error {
	// The name on the host follows from what was asked for, never from the answer.
	top := wire.ArchiveTop(c.GuestPath)
	header, err := archive.Next()
	if err != nil {
		return fmt.Errorf("reading the archive: %w", err)
	}
	if !slices.Contains([]byte{tar.TypeReg, tar.TypeDir, tar.TypeSymlink}, header.Typeflag) {
		return errSpecial(c.GuestPath)
	}
	destination := c.HostPath
	info, err := os.Stat(destination)
	switch isFile := header.Typeflag == tar.TypeReg; {
	case err == nil && info.IsDir() && top == ".":
		return c.unpackBelow(archive, func() (*os.Root, error) { return os.OpenRoot(destination) }, top)
	case err == nil && info.IsDir():
		destination += "/" + top
	case err == nil && (!info.Mode().IsRegular() || filepath.Dir(destination) == "/dev" || filepath.Dir(destination) == "/dev/fd"):
		// Such as /dev/stdout, which is to be written to and never replaced.
		if !isFile || !strings.HasPrefix(filepath.Clean(destination), "/dev/") {
			return fs.Errorf(syscall.EEXIST, "%s is a special file; name another destination", destination)
		}
		return pour(destination, archive)
	case err != nil && wire.WantsFolder(destination) && header.Typeflag != tar.TypeDir:
		return err
	}
	dir, name := filepath.Split(strings.TrimRight(destination, "/"))
	parent, err := os.OpenRoot(dir + ".")
	if err != nil {
		return err
	}
	defer parent.Close()
	if err := c.place(parent, name, header, archive); err != nil || header.Typeflag != tar.TypeDir {
		return err
	}
	if err := c.unpackBelow(archive, func() (*os.Root, error) { return parent.OpenRoot(name) }, top); err != nil {
		return err
	}
	return stamp(parent, name, header)
}

func pour(device string, content io.Reader) error {
	file, err := os.OpenFile(device, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}

// unpackBelow puts the entries under top into a folder.
func (c Copy) unpackBelow(archive *tar.Reader, open func() (*os.Root, error), top string) error {
	root, err := open()
	if err != nil {
		return err
	}
	defer root.Close()
	var folders []*tar.Header
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return fmt.Errorf("reading the archive: %w", err)
		}
		name, below := strings.CutPrefix(header.Name, top+"/")
		if header.Name = path.Clean(name); !below || !filepath.IsLocal(name) || header.Name == "." {
			return fs.Errorf(syscall.EPROTO, "the archive holds %.200q, which was not asked for", name)
		}
		if err := c.place(root, header.Name, header, archive); err != nil {
			return err
		}
		if header.Typeflag == tar.TypeDir {
			folders = append(folders, header)
		}
	}
	// Folders come last, as filling one changes its time and needs leave to write.
	for _, folder := range slices.Backward(folders) {
		if err := stamp(root, folder.Name, folder); err != nil {
			return err
		}
	}
	return nil
}

// place makes one entry. It replaces a link that is in the way, and does not
// follow it; and a file that is there stays until the new one is whole.
func (c Copy) place(root *os.Root, name string, header *tar.Header, content io.Reader) (err error) {
	draft := path.Join(path.Dir(name), ".harness-"+rand.Text())
	switch header.Typeflag {
	case tar.TypeDir:
		return placeFolder(root, name)
	case tar.TypeReg:
		err = writeFile(root, draft, content)
	case tar.TypeSymlink:
		err = root.Symlink(header.Linkname, draft)
	default:
		c.Skipped(path.Join(c.GuestPath, name))
		return nil
	}
	if err == nil {
		err = stamp(root, draft, header)
	}
	if err == nil {
		err = root.Rename(draft, name)
	}
	if err != nil {
		_ = root.Remove(draft)
		return fmt.Errorf("writing %q: %w", filepath.Join(root.Name(), name), withoutPath(err))
	}
	return nil
}

// withoutPath hides the draft's name.
func withoutPath(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	return err
}

func placeFolder(root *os.Root, name string) error {
	info, err := root.Lstat(name)
	if err == nil && info.IsDir() {
		if info.Mode()&0o700 == 0o700 {
			return nil
		}
		return root.Chmod(name, info.Mode()|0o700)
	}
	if err == nil && info.Mode().Type() == os.ModeSymlink {
		_ = root.Remove(name) // Mkdir tells if this failed
	}
	return root.Mkdir(name, 0o700)
}

func writeFile(root *os.Root, name string, content io.Reader) error {
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}

// stamp gives a node its entry's mode and times.
func stamp(root *os.Root, name string, header *tar.Header) error {
	dir, err := root.Open(path.Dir(name))
	if err != nil {
		return err
	}
	defer dir.Close()
	times := []unix.Timespec{{Nsec: unix.UTIME_OMIT}, {Sec: header.ModTime.Unix(), Nsec: int64(header.ModTime.Nanosecond())}}
	if at := header.AccessTime; !at.IsZero() {
		times[0] = unix.Timespec{Sec: at.Unix(), Nsec: int64(at.Nanosecond())}
	}
	// Root.Chtimes would follow a link.
	err = unix.UtimesNanoAt(int(dir.Fd()), path.Base(name), times, unix.AT_SYMLINK_NOFOLLOW)
	if err != nil || header.Typeflag == tar.TypeSymlink {
		return err
	}
	mode := header.FileInfo().Mode()
	return root.Chmod(name, mode.Perm()|mode&os.ModeSticky)
}
