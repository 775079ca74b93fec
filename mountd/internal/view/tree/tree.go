// Package tree shows the sandboxes as files. It is a view: it keeps nothing
// but temporary files and caches.
//
// Looking never changes or wakes anything outside a sandbox's fs/. The calls
// for which the kernel holds a folder's lock (lookup, create, mkdir, rename
// and rmdir) never wait for a sandbox.
package tree

import (
	"context"
	"crypto/rand"
	"syscall"
	"time"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/agent"
	"harness/mountd/internal/feature/outside"
	"harness/mountd/internal/view/ctl"
)

type tree struct {
	host      *sandbox.Host
	world     *outside.World
	agents    *agent.Service
	runner    []string
	started   time.Time
	temporary *temporaryFiles
	caches    *commitCaches

	fingerprintKey string
}

// New returns the root of the tree. Each sandbox's run file executes runner,
// followed by the sandbox's ID, "--" and the arguments.
func New(host *sandbox.Host, world *outside.World, agents *agent.Service, runner []string) fs.Dir {
	t := &tree{host: host, world: world, agents: agents, runner: runner, started: time.Now(), temporary: newTemporaryFiles(), caches: newCommitCaches(),
		fingerprintKey: rand.Text()}
	describe := func(context.Context) string { return ctl.DescribeRoot(host) + ctl.DescribeRemotes(world) }
	files := folder{modified: t.started, children: func() []child {
		children := []child{
			{"ctl", ctlFile{ctl.Root(host, world), &host.Backlog, describe}},
			{"err", errFile(&host.Backlog, host.Refusal)},
		}
		for _, s := range host.List() {
			children = append(children, child{s.Name(), t.sandboxDir(s)})
		}
		return children
	}}
	files.find = t.findInRoot(files)
	return rootDir{controlDir{files, t.temporary, ""}, host}
}

// In rootDir, mkdir and rmdir make and remove sandboxes.
type rootDir struct {
	controlDir
	host *sandbox.Host
}

func (d rootDir) Make(ctx context.Context, name string, spec fs.Spec) (fs.Node, error) {
	if spec.Mode&syscall.S_IFMT != syscall.S_IFDIR {
		return nil, syscall.EPERM
	}
	if err := report(d.host, "mkdir "+name, d.host.CreateLater(name)); err != nil {
		return nil, err
	}
	node, _, err := d.Lookup(ctx, name)
	return node, err
}

func (d rootDir) Remove(ctx context.Context, name string, dir bool) error {
	if !dir {
		return d.controlDir.Remove(ctx, name, dir)
	}
	s, err := d.host.Get(name)
	if err == nil && s.Info().Settings.Git.PushOnExit {
		return report(d.host, "rmdir "+name, fs.Errorf(syscall.EBUSY, "%s has to push first, and rmdir cannot wait; write rm %[1]s to ctl", name))
	}
	var done <-chan error
	if err == nil {
		done, err = s.RemoveLater(ctx)
	}
	if err = report(d.host, "rmdir "+name, err); err != nil {
		return err
	}
	go func() {
		if err := <-done; err != nil {
			d.host.Report(err)
		}
	}()
	return nil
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
