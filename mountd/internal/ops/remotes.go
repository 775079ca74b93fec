package ops

import (
	"cmp"
	"io"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/remote"
	"harness/mountd/wire"
)

// These use the host's folders and credentials.
func remoteRows() []Operation {
	return []Operation{
		row(Remotes{}, Administering),
		row(AddRemote{}, Administering),
		row(RemoveRemote{}, Administering),
		row(RemoteSandboxes{}, Administering),
		row(Push{}, Administering),
		row(CommitAndPush{}, Administering),
		row(Pull{}, Administering),
		row(Clone{}, Administering),
		row(Fetch{}, Administering),
		row(Export{}, Administering),
		row(ExportFile{}, Administering),
		row(Import{}, Administering),
		row(ImportFile{}, Administering),
	}
}

// Remotes lists them by name.
type Remotes struct{ Global }

func (Remotes) run(c *call) ([]wire.Remote, error) {
	return describeAll(c.features.Remotes.List(), func(r remote.Info) wire.Remote {
		return wire.Remote{Name: r.Name, URL: r.URL, Sent: r.Sent, Fetched: r.Fetched, Download: string(r.Download), Error: r.Problem}
	}), nil
}

// AddRemote adds a bucket or a folder.
type AddRemote struct {
	Global
	wire.AddRemote
}

func (r AddRemote) run(c *call) (wire.Done, error) {
	if r.URL == "" {
		return done(errMissing("url"))
	}
	return done(c.features.Remotes.Add(r.Name, r.URL, r.Force))
}

// RemoveRemote forgets one.
type RemoveRemote struct {
	Global
	Name string `json:"name"`
}

func (r RemoveRemote) run(c *call) (wire.Done, error) {
	return done(c.features.Remotes.Remove(c.ctx, r.Name))
}

// RemoteSandboxes lists the names of a remote's sandboxes.
type RemoteSandboxes struct {
	Global
	Name string `json:"name"`
}

func (r RemoteSandboxes) run(c *call) ([]string, error) {
	names, err := c.features.Remotes.Sandboxes(c.ctx, r.Name)
	return append([]string{}, names...), err
}

// Push sends the branches to a remote, or pushes the sandbox's git clone.
type Push struct {
	On
	wire.Push
}

func (r Push) run(c *call) (wire.Pushed, error) {
	switch {
	case !r.OrGit || r.Remote != "" || c.sandbox.Info().Settings.Git.URL == "":
		if err := c.features.Remotes.Push(c.ctx, c.sandbox, r.Remote, r.Force); err != nil {
			return wire.Pushed{}, err
		}
		return wire.Pushed{OK: true, Notes: c.unsent()}, nil
	case r.Force:
		return wire.Pushed{}, fs.Errorf(syscall.EINVAL, "without a remote this pushes the git clone, and never by force; name a remote to push the sandbox")
	}
	err := c.features.Workspace.Push(c.ctx, c.sandbox)
	return wire.Pushed{OK: err == nil}, err
}

// CommitAndPush commits, and pushes to a remote that is given by name or by URL.
type CommitAndPush struct {
	On
	wire.OperatorSnapshot
}

func (r CommitAndPush) run(c *call) (wire.OperatorSnapshotted, error) {
	if r.Destination == "" {
		return wire.OperatorSnapshotted{}, errMissing("destination")
	}
	destination, err := c.features.Remotes.Destination(c.sandbox, r.Destination)
	if err != nil {
		return wire.OperatorSnapshotted{}, Blame("destination", err)
	}
	commit, err := c.sandbox.Commit(c.ctx, sandbox.CommitOptions{Message: "snapshot for " + destination})
	if err != nil {
		return wire.OperatorSnapshotted{}, err
	}
	return wire.OperatorSnapshotted{Success: true, SandboxID: c.sandbox.ID(), SnapshotID: commit.ID.String(), Destination: destination},
		c.features.Remotes.Push(c.ctx, c.sandbox, destination, false)
}

// Pull brings the branches up to a remote's.
type Pull struct {
	On
	wire.Pull
}

func (r Pull) run(c *call) (wire.Sandbox, error) {
	return c.after(c.features.Remotes.Pull(c.ctx, c.sandbox, r.Remote, r.Boot))
}

// Clone makes a running sandbox from a remote's.
type Clone struct {
	Global
	wire.Clone
}

func (r Clone) run(c *call) (wire.Sandbox, error) {
	if r.Source == "" {
		return wire.Sandbox{}, errMissing("source")
	}
	order := Arrival{Name: r.Name, Branch: r.Branch, Backend: r.Backend, Net: r.Net, Boot: r.Boot}.order()
	order.Lazy = r.Lazy
	return c.describeMade(c.features.Remotes.Clone(r.Source, order))
}

// Fetch downloads all that clones lack.
type Fetch struct{ Global }

func (Fetch) run(c *call) (wire.Done, error) { return done(c.features.Remotes.Fetch(c.ctx)) }

// Export gives what writes a history, a commit or its files as one file.
type Export struct {
	On
	Ref    string `json:"ref,omitempty"`
	Format string `json:"format,omitempty"`
}

// Exported is an export that has yet to be written.
type Exported struct {
	Write remote.Export
	Notes []string // on what stays behind
}

func (r Export) run(c *call) (exported Exported, err error) {
	ref, err := c.checkRef(r.Ref)
	if err == nil {
		exported.Write, err = c.features.Remotes.Export(c.sandbox, ref, r.Format)
	}
	if err != nil {
		return exported, err
	}
	if ref == "" && (r.Format == "" || strings.EqualFold(r.Format, "harness")) {
		exported.Notes = c.unsent()
	} else if owner, commit, err := c.sandbox.Resolve(cmp.Or(ref, "HEAD")); err == nil && owner == c.sandbox && commit.ID == owner.Info().Head {
		exported.Notes = c.uncommitted()
	}
	return exported, nil
}

// ExportFile is Export to a file of the daemon's host.
type ExportFile struct {
	Export
	File string `json:"file"`
}

func (r ExportFile) run(c *call) (wire.Pushed, error) {
	export, err := r.Export.run(c)
	if err == nil {
		err = c.features.Remotes.SaveExport(export.Write, r.File)
	}
	return wire.Pushed{OK: err == nil, Notes: export.Notes}, err
}

// An Arrival says how a sandbox from another host is to start. All of it may be left out.
type Arrival struct {
	Name    string `json:"name,omitempty"`
	Branch  string `json:"branch,omitempty"`
	Backend string `json:"backend,omitempty"`
	Net     string `json:"net,omitempty"`
	Boot    bool   `json:"boot,omitempty"`
}

func (a Arrival) order() remote.Order {
	return remote.Order{Name: a.Name, Branch: a.Branch, Backend: strings.ToLower(a.Backend), Net: a.Net, Boot: a.Boot}
}

// Import gives what makes a running sandbox from an export.
type Import struct {
	Global
	Arrival
}

func (r Import) run(c *call) (func(io.Reader) (wire.Sandbox, error), error) {
	return func(export io.Reader) (wire.Sandbox, error) {
		return c.describeMade(c.features.Remotes.Import(export, r.order()))
	}, nil
}

// ImportFile is Import from a file of the daemon's host.
type ImportFile struct {
	Global
	Arrival
	File string `json:"file"`
}

func (r ImportFile) run(c *call) (wire.Sandbox, error) {
	return c.describeMade(c.features.Remotes.ImportFile(r.File, r.order()))
}
