package client

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"syscall"
	"time"

	"harness/fs"
	"harness/mountd/wire"
)

// A Copy is a file or a folder to carry between the host and a sandbox. As with
// cp -a, it goes into a destination that is a folder, and otherwise takes the
// destination's name; a source that ends in "/." means a folder's contents.
type Copy struct {
	Sandbox   string
	Ref       string // the commit to read; empty for the live disk
	User      string // who owns what is uploaded; empty for the sandbox's user
	GuestPath string
	HostPath  string
	Progress  io.Writer         // if set, is written all that is carried
	Skipped   func(name string) // if set, is told of each special file that is left out
}

func (c Copy) withDefaults() Copy {
	if c.Progress == nil {
		c.Progress = io.Discard
	}
	if c.Skipped == nil {
		c.Skipped = func(string) {}
	}
	return c
}

func (c Copy) route() string {
	query := url.Values{"path": {c.GuestPath}, "ref": {c.Ref}}
	if c.User != "" {
		query.Set("user", c.User)
	}
	return sandboxPath(c.Sandbox, "/archive?"+query.Encode())
}

// Upload copies from the host to a sandbox.
func (c *Client) Upload(ctx context.Context, order Copy) error {
	order = order.withDefaults()
	if _, err := os.Lstat(order.HostPath); err != nil {
		return err
	}
	body, pipe := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		archive := tar.NewWriter(io.MultiWriter(pipe, order.Progress))
		err := order.pack(archive, order.HostPath, wire.ArchiveTop(order.HostPath))
		if err == nil {
			err = archive.Close()
		}
		packed <- err
		pipe.CloseWithError(err)
	}()
	response, err := c.send(ctx, http.MethodPut, order.route(), "application/x-tar", body)
	_ = body.Close()
	if err == nil {
		err = response.Body.Close()
	}
	// A closed pipe only means that the daemon had answered.
	if cause := <-packed; cause != nil && !errors.Is(cause, io.ErrClosedPipe) {
		return cause
	}
	return err
}

// MakeFolder makes a guest's folder, and any that are missing above it. As with
// an upload, they are made with root's rights, and belong to the sandbox's user.
func (c *Client) MakeFolder(ctx context.Context, sandbox, dir string) error {
	err := c.uploadEmptyFolder(ctx, sandbox, dir)
	if above := path.Dir(dir); errors.Is(err, syscall.ENOENT) && above != dir {
		if err = c.MakeFolder(ctx, sandbox, above); err == nil {
			err = c.uploadEmptyFolder(ctx, sandbox, dir)
		}
	}
	return err
}

// uploadEmptyFolder leaves a folder that is there already as it is.
func (c *Client) uploadEmptyFolder(ctx context.Context, sandbox, dir string) error {
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	if err := errors.Join(archive.WriteHeader(&tar.Header{Name: "./", Typeflag: tar.TypeDir, Mode: 0o755, ModTime: time.Now()}), archive.Close()); err != nil {
		return err
	}
	response, err := c.send(ctx, http.MethodPut, Copy{Sandbox: sandbox, GuestPath: dir}.route(), "application/x-tar", &packed)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func (c Copy) pack(archive *tar.Writer, path, name string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	var target string
	switch info.Mode().Type() {
	case 0, os.ModeDir, os.ModeNamedPipe:
	case os.ModeSymlink:
		if target, err = os.Readlink(path); err != nil {
			return err
		}
	default:
		if path == c.HostPath {
			return errSpecial(path)
		}
		c.Skipped(path)
		return nil
	}
	header, err := tar.FileInfoHeader(info, target)
	if err != nil {
		return err
	}
	header.Name, header.Format = name, tar.FormatPAX
	if info.Mode().IsRegular() {
		return packFile(archive, header, path)
	}
	if err := archive.WriteHeader(header); err != nil || !info.IsDir() {
		return err
	}
	entries, err := os.ReadDir(path)
	for i := 0; err == nil && i < len(entries); i++ {
		err = c.pack(archive, path+"/"+entries[i].Name(), name+"/"+entries[i].Name())
	}
	return err
}

func errSpecial(path string) error {
	return fs.Errorf(syscall.EINVAL, "%s is not a file, a folder or a link, so it cannot be copied", path)
}

// packFile opens the file first, so that an unreadable one replaces nothing.
func packFile(archive *tar.Writer, header *tar.Header, path string) error {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	if _, err := io.CopyN(archive, file, header.Size); err != nil {
		return fmt.Errorf("copying %s: %w", path, err)
	}
	return nil
}
