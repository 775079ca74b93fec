package ops

import (
	"io"
	"path"
	"syscall"

	"harness/fs"
	"harness/fs/ninep"
	"harness/mountd/internal/archive"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/livefile"
	"harness/mountd/wire"
)

func fileRows() []Operation {
	return []Operation{
		row(ReadFile{}, Reading),
		row(WriteFile{}, Writing),
		row(RemoveFile{}, Writing),
		row(Download{}, Reading),
		row(Upload{}, Writing),
		row(CommitFiles{}, Reading),
	}
}

// OnPath names a file of a sandbox.
type OnPath struct {
	On
	Path string `json:"path"`
}

// OnFile names a file of a running guest by a path that starts at its root.
type OnFile struct {
	OnPath
	Relative bool `json:"relative,omitempty"` // it starts where commands do instead
}

// fromStart makes a path absolute, as a command of that user would take it.
func (c *call) fromStart(name, user string) (string, error) {
	workDir := c.sandbox.Info().Shape.WorkDir
	if path.IsAbs(name) || workDir != "" && !wire.StartsAtHome(name) {
		return wire.GuestPath(name, workDir, ""), nil // the guest need not be asked
	}
	found, err := c.sandbox.User(c.ctx, user)
	return wire.GuestPath(name, workDir, found.Home), Blame("user", err)
}

// A Finder looks a request's path up as it is at that moment. With follow it
// goes through a link at the end.
type Finder func(follow bool) (*livefile.Place, error)

// A FileWork runs the view's work on a request's path, and gives that work's
// error its true cause. What the work has replaced or removed is durable.
type FileWork func(work func(Finder) error) error

func (r OnFile) work(c *call, user string) (_ FileWork, err error) {
	if r.Relative {
		if r.Path, err = c.fromStart(r.Path, user); err != nil {
			return nil, err
		}
	}
	return func(work func(Finder) error) error {
		return c.onLiveDisk(user, func(root ninep.Tree) error {
			return work(func(follow bool) (*livefile.Place, error) { return livefile.Find(c.ctx, root, r.Path, follow) })
		})
	}, nil
}

// openLive opens the files that commands see. A caller who may run no command gets
// the disk alone: a share is a folder of the host, and /run holds scripts and keys.
func (c *call) openLive() (sandbox.LiveDisk, error) {
	if c.caller.Check(Writing) == nil {
		return c.sandbox.OpenLiveView(c.ctx)
	}
	disk, err := c.sandbox.OpenLiveDisk(c.ctx)
	disk.Root = disk.Root.WithGuard(c.sandbox.KeepOffMounts(syscall.EPERM, "a token that is limited to reading sees only the disk"))
	return disk, err
}

// onLiveDisk gives what work makes to the user, or to the sandbox's.
func (c *call) onLiveDisk(user string, work func(root ninep.Tree) error) error {
	disk, err := c.openLive()
	if err != nil {
		return err
	}
	owner := c.sandbox.Owner(user)
	if user != "" { // even if nothing is made
		if _, _, err := owner(c.ctx); err != nil {
			return Blame("user", err)
		}
	}
	return disk.Explain(c.ctx, work(disk.Root.WithOwner(owner)))
}

// ReadFile gives a file to read, or a folder to list.
type ReadFile struct{ OnFile }

func (r ReadFile) run(c *call) (FileWork, error) { return r.work(c, "") }

// WriteFile gives a file to make or replace.
type WriteFile struct {
	OnFile
	User string `json:"user,omitempty"` // whose a new file is, if not the sandbox's user's
}

func (r WriteFile) run(c *call) (FileWork, error) { return r.work(c, r.User) }

// RemoveFile gives a file to remove.
type RemoveFile struct{ OnFile }

func (r RemoveFile) run(c *call) (FileWork, error) { return r.work(c, "") }

// An Archive is files that have been found, to be written as a tar. They outlast
// a drop of their commit until Release.
type Archive struct {
	Pack    func(io.Writer) error
	Release func()
}

// Download gives the files at a path as an archive.
type Download struct {
	OnPath
	Ref string `json:"ref,omitempty"` // empty for the live disk
}

func errNoPath() error {
	return fs.Errorf(syscall.EINVAL, "path: name a file or a folder in the guest")
}

func (r Download) run(c *call) (Archive, error) {
	if r.Path == "" {
		return Archive{}, errNoPath()
	}
	if r.Ref != "" {
		disk, err := c.openDisk(r.Ref)
		if err != nil {
			return Archive{}, err
		}
		shape := disk.commit.Shape()
		return r.find(c, disk, wire.GuestPath(r.Path, shape.WorkDir, shape.HomeDir()), func(err error) error { return err })
	}
	name, err := c.fromStart(r.Path, "")
	if err != nil {
		return Archive{}, err
	}
	live, err := c.openLive()
	if err != nil {
		return Archive{}, err
	}
	return r.find(c, Disk{Root: live.Root, Release: func() {}}, name, func(err error) error { return live.Explain(c.ctx, err) })
}

func (r Download) find(c *call, disk Disk, name string, explain func(error) error) (Archive, error) {
	source, err := archive.Find(c.ctx, disk.Root, name)
	if err != nil {
		disk.Release()
		return Archive{}, explain(err)
	}
	source.Live = r.Ref == ""
	return Archive{Release: disk.Release, Pack: func(w io.Writer) error { return explain(source.Pack(c.ctx, w, wire.ArchiveTop(r.Path))) }}, nil
}

// Upload gives what durably unpacks a tar at a path.
type Upload struct {
	OnPath
	Ref  string `json:"ref,omitempty"`  // refused, so that it is not taken to have been obeyed
	User string `json:"user,omitempty"` // whose the files are, if not the sandbox's user's
}

func (r Upload) run(c *call) (func(io.Reader) error, error) {
	switch {
	case r.Path == "":
		return nil, errNoPath()
	case r.Ref != "":
		return nil, fs.Errorf(syscall.EINVAL, "ref: a commit never changes; copy to the live disk, and commit")
	}
	name, err := c.fromStart(r.Path, r.User)
	return func(tar io.Reader) error {
		return c.onLiveDisk(r.User, func(root ninep.Tree) error { return archive.Unpack(c.ctx, root, name, tar) })
	}, err
}

// A Disk is a commit's files. They outlast a drop of the commit until Release.
type Disk struct {
	Root    fs.Dir
	Release func()
	commit  *sandbox.Commit
}

// CommitFiles opens the files of a commit.
type CommitFiles struct {
	On
	Ref string `json:"ref"`
}

func (r CommitFiles) run(c *call) (Disk, error) { return c.openDisk(r.Ref) }

// openDisk takes a ref as the caller gave it.
func (c *call) openDisk(ref string) (Disk, error) {
	_, commit, err := c.resolve(ref)
	if err != nil {
		return Disk{}, err
	}
	return c.openDiskOf(commit)
}

func (c *call) openDiskOf(commit *sandbox.Commit) (Disk, error) {
	pin := c.host.Store.OpenTree(commit.Disk())
	return c.readDisk(commit, func() { _ = pin.Close() })
}

// readDisk calls release if it fails.
func (c *call) readDisk(commit *sandbox.Commit, release func()) (Disk, error) {
	image, err := c.host.OpenDisk(commit)
	if err != nil {
		release()
		return Disk{}, err
	}
	return Disk{Root: image.Root(), Release: release, commit: commit}, nil
}
