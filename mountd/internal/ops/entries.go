package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"syscall"

	"harness/fs"
	"harness/fs/ninep"
	"harness/guest"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/livefile"
	"harness/mountd/internal/spool"
	"harness/mountd/wire"
)

// These use a guest's files as its own programs do: a write goes into the file
// itself, and no change waits for the disk.
func entryRows() []Operation {
	return []Operation{
		row(StatFile{}, Inspecting),
		row(ListFolder{}, Inspecting),
		row(OpenFile{}, Inspecting),
		row(OverwriteFile{}, Managing),
		row(CreateFolder{}, Managing),
		row(MoveFile{}, Managing),
		row(RemoveTree{}, Managing),
		row(WatchFolder{}, Managing), // it sees more than the disk, and costs the guest memory
	}
}

// ErrNoUser is wrapped by the error for a user whom the guest does not have.
var ErrNoUser = errors.New("user")

// findUser takes the empty user for the sandbox's.
func (c *call) findUser(user string) (guest.User, error) {
	found, err := c.sandbox.User(c.ctx, user)
	if fs.Errno(err) == syscall.EINVAL {
		err = fs.Errorf(syscall.EINVAL, "%w: %w", ErrNoUser, err)
	}
	return found, err
}

// OnEntry names a file as a command of that user would.
type OnEntry struct {
	OnPath
	User string `json:"user,omitempty"` // whose home ~ is, and who owns what is made; by default the sandbox's
	// Xattrs is the prefix of the extended attributes that are described or replaced. If it is empty, none are.
	Xattrs string `json:"xattrs,omitempty"`
}

// userFiles are the guest's files for one request.
type userFiles struct {
	*livefile.Describer
	call *call
	root ninep.Tree
	user guest.User
	path string // the request's, made absolute
}

func (f userFiles) absolute(name string) (string, error) {
	if strings.Contains(name, "\x00") {
		return "", fs.Errorf(syscall.EINVAL, "a path cannot hold a NUL")
	}
	return wire.GuestPath(name, f.call.sandbox.Info().Shape.WorkDir, f.user.Home), nil
}

func (f userFiles) find(name string, follow bool) (*livefile.Place, error) {
	return livefile.Find(f.call.ctx, f.root, name, follow)
}

// onEntry has work's errors name the path, which a guest's errno does not.
func onEntry[Out any](c *call, r OnEntry, work func(userFiles) (Out, error)) (out Out, err error) {
	f := userFiles{call: c}
	if f.user, err = c.findUser(r.User); err != nil {
		return out, err
	}
	if f.path, err = f.absolute(r.Path); err != nil {
		return out, err
	}
	disk, err := c.openLive()
	if err != nil {
		return out, err
	}
	f.root = disk.Root.WithOwner(func(context.Context) (uid, gid uint32, err error) { return f.user.UID, f.user.GID, nil })
	f.Describer = livefile.NewDescriber(c.ctx, f.root, r.Xattrs)
	if out, err = work(f); err != nil {
		err = fmt.Errorf("path %.200q: %w", path.Clean(f.path), disk.Explain(c.ctx, err))
	}
	return out, err
}

// StatFile describes a file, a folder or a link.
type StatFile struct{ OnEntry }

func (r StatFile) run(c *call) (livefile.Entry, error) {
	return onEntry(c, r.OnEntry, func(f userFiles) (livefile.Entry, error) { return f.Describe(c.ctx, f.path) })
}

// ListFolder describes what is in a folder.
type ListFolder struct {
	OnEntry
	Depth int `json:"depth,omitempty"` // 1 by default
}

func (r ListFolder) run(c *call) ([]livefile.Entry, error) {
	return onEntry(c, r.OnEntry, func(f userFiles) ([]livefile.Entry, error) { return f.List(c.ctx, f.path, max(1, r.Depth)) })
}

// OpenFile opens a file to be read. Whoever gets it closes it.
type OpenFile struct{ OnEntry }

func (r OpenFile) run(c *call) (livefile.Content, error) {
	return onEntry(c, r.OnEntry, func(f userFiles) (livefile.Content, error) {
		place, err := f.find(f.path, true)
		if err != nil {
			return livefile.Content{}, err
		}
		return place.Content(c.ctx)
	})
}

// OverwriteFile gives what writes a file in place, or makes it, and returns its
// absolute path. The file becomes the user's.
type OverwriteFile struct {
	OnEntry
	Metadata map[string]string `json:"metadata,omitempty"` // its extended attributes, without their prefix
}

func (r OverwriteFile) run(c *call) (func(io.Reader) (string, error), error) {
	return func(content io.Reader) (string, error) {
		return onEntry(c, r.OnEntry, func(f userFiles) (string, error) {
			if strings.HasSuffix(f.path, "/") {
				return "", syscall.EISDIR
			}
			place, err := f.find(f.path, true)
			if err == nil {
				err = place.Overwrite(c.ctx, content, c.holdUpload, f.user.UID, f.user.GID)
			}
			if err == nil && r.Xattrs != "" {
				err = place.SetXattrs(context.WithoutCancel(c.ctx), r.Xattrs, r.Metadata)
			}
			return path.Clean(f.path), err
		})
	}, livefile.CheckXattrs(r.Xattrs, r.Metadata)
}

// holdUpload is a livefile.Hold. A sandbox has only a few at once, each no larger
// than its disk, which bounds what stalled clients take of the host's.
func (c *call) holdUpload(content io.Reader, use func(io.Reader) error) error {
	const atOnce = 4
	release, err := c.quotaLocks.TakeOneOf(c.ctx, c.sandbox.ID()+" held uploads", atOnce)
	if err != nil {
		return err
	}
	defer release()
	held, err := spool.New(c.sandbox.Dir(), c.host.Store.Room)
	if err != nil {
		return err
	}
	defer held.Close()
	most := c.sandbox.Info().Shape.Disk
	if _, err := io.Copy(held, io.LimitReader(content, most+1)); err != nil {
		return err
	}
	if held.Size() > most {
		return fs.Errorf(syscall.ENOSPC, "the new content is larger than the sandbox's disk, of %s, so the file is unchanged", sandbox.FormatSize(most))
	}
	return use(held.Reader())
}

// CreateFolder makes one, and those that lead to it. The error is EEXIST if it is there.
type CreateFolder struct{ OnEntry }

func (r CreateFolder) run(c *call) (livefile.Entry, error) {
	return onEntry(c, r.OnEntry, func(f userFiles) (livefile.Entry, error) {
		place, err := f.find(f.path, true)
		if err == nil {
			err = place.MakeFolder(c.ctx)
		}
		if err != nil {
			return livefile.Entry{}, err
		}
		return f.Describe(c.ctx, f.path)
	})
}

// MoveFile renames a file or a folder, as rename(2) does, and makes the folders that lead to its new place.
type MoveFile struct {
	OnEntry
	Destination string `json:"destination"`
}

func (r MoveFile) run(c *call) (livefile.Entry, error) {
	return onEntry(c, r.OnEntry, func(f userFiles) (livefile.Entry, error) {
		destination, err := f.absolute(r.Destination)
		if err != nil {
			return livefile.Entry{}, err
		}
		from, fromErr := f.find(f.path, false)
		to, toErr := f.find(destination, false)
		if err = cmp.Or(fromErr, toErr); err == nil {
			err = from.MoveTo(c.ctx, to)
		}
		if err != nil {
			return livefile.Entry{}, fmt.Errorf("moving it to %.200q: %w", destination, err)
		}
		return f.Describe(c.ctx, destination)
	})
}

// RemoveTree removes a file, a link, or a folder with all that it holds. There need be none.
type RemoveTree struct{ OnEntry }

func (r RemoveTree) run(c *call) (wire.Done, error) {
	if r.Path == "" {
		return done(errNoPath())
	}
	return onEntry(c, r.OnEntry, func(f userFiles) (wire.Done, error) {
		place, err := f.find(f.path, false)
		if err != nil {
			return done(err)
		}
		return done(place.RemoveAll(c.ctx))
	})
}
