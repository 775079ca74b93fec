// Package tree shows the sandboxes as files. It is a view: it keeps nothing
// but temporary files and caches. It reads the core directly, as its user is the
// daemon's owner, and asks package ops for every operation.
//
// Looking never changes or wakes anything outside a sandbox's fs/. The calls
// for which the kernel holds a folder's lock (lookup, create, mkdir, rename
// and rmdir) never wait for a sandbox.
package tree

import (
	"context"
	"crypto/rand"
	"path/filepath"
	"syscall"
	"time"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/agent"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/view/ctl"
)

type tree struct {
	host      *sandbox.Host
	do        ops.Doer
	agents    *agent.Service
	runner    []string
	started   time.Time
	temporary *temporaryFiles
	caches    *commitCaches
	deeds     deeds
	authors   authors

	fingerprintKey string
}

// A Root is the top folder of the tree.
type Root interface {
	fs.Dir
	ShelveStrays() error
}

// New returns the root of the tree. Each sandbox's run file executes runner,
// followed by the sandbox's ID, "--" and the arguments.
func New(host *sandbox.Host, agents *agent.Service, do ops.Doer, runner []string) Root {
	t := &tree{host: host, do: do, agents: agents, runner: runner, started: time.Now(), caches: newCommitCaches(),
		temporary: newTemporaryFiles(filepath.Join(host.Dir, shelfFolder)), fingerprintKey: rand.Text()}
	own := folder{children: func() []child {
		return []child{
			{"ctl", ctlFile{ctl.Root(do, host), &host.Backlog, t.describer(ops.DescribeHost{})}},
			{"err", errFile(&host.Backlog, host.Refusal)},
		}
	}}
	files := folder{modified: t.started, find: t.findInRoot(own), children: func() []child {
		children := own.children()
		// A sandbox may have that name, and then comes first.
		if _, err := host.Get(readmeName); err != nil {
			children = append(children, t.readme(rootReadme))
		}
		for _, s := range host.List() {
			children = append(children, child{s.Name(), t.sandboxDir(s)})
		}
		return children
	}}
	return rootDir{controlDir{files, t.temporary, ""}, t}
}

// findInRoot adds names that no sandbox can have. They are not listed, so that
// the root lists only ctl, err, README and sandboxes. Every path passes through
// here, so it does not go through all sandboxes.
func (t *tree) findInRoot(own folder) func(name string) node {
	return func(name string) node {
		switch name {
		case ".secrets":
			return t.secretsDir(ops.On{}, t.host)
		case ".events":
			return trailFile{t: t}
		case ".trails":
			return t.trailsDir()
		case ".images":
			return t.imagesFile()
		case ".removed":
			return t.removedFile()
		case ".df":
			return t.spaceFile()
		}
		if found := own.child(name); found != nil {
			return found
		}
		if s, err := t.host.Get(name); err == nil {
			return t.sandboxDir(s)
		}
		if name == readmeName {
			return t.readme(rootReadme).node
		}
		return nil
	}
}

// In rootDir, mkdir and rmdir make and remove sandboxes.
type rootDir struct {
	controlDir
	t *tree
}

func (d rootDir) Make(ctx context.Context, name string, spec fs.Spec) (fs.Node, error) {
	if spec.Mode&syscall.S_IFMT != syscall.S_IFDIR {
		return nil, syscall.EPERM
	}
	if err := report(d.t.host, "mkdir "+name, d.t.run(ctx, ops.CreateLater{Name: name})); err != nil {
		return nil, err
	}
	node, _, err := d.Lookup(ctx, name)
	return node, err
}

func (d rootDir) Remove(ctx context.Context, name string, dir bool) error {
	if !dir {
		return d.controlDir.Remove(ctx, name, dir)
	}
	s, err := d.t.host.Get(name)
	if err == nil {
		err = d.t.run(ctx, ops.RemoveLater{On: ops.At(s)})
	}
	return report(d.t.host, "rmdir "+name, err)
}

// run is for a request whose result no file shows.
func (t *tree) run(ctx context.Context, request ops.Request) error {
	_, err := t.do(ctx, request)
	return err
}

type reporter interface{ Report(error) }

// report shows the outcome of something other than a ctl line in an err file.
func report(to reporter, what string, err error) error {
	if err != nil {
		err = fs.Errorf(fs.Errno(err), "\"%s\": %w", ctl.OneLine(what), err)
	}
	to.Report(err)
	return err
}
