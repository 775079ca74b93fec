package build

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"

	"harness/cas"
	"harness/fs"
	"harness/mountd/buildcontext"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/build/copier"
	"harness/mountd/internal/feature/build/dockerfile"
	"harness/mountd/wire"
)

// A build is an order under way.
type build struct {
	*Service
	Order
	files   *copier.Archive // the context
	setting string          // a key of what every step's result depends on
	bases   map[baseName]*base
	disks   map[*dockerfile.Stage]cas.Root // of the stages that are done
	digests map[*dockerfile.Copy][]string  // of the sources in the context
	keys    []string                       // of the steps so far
	box     *sandbox.Sandbox               // that the stage under way runs in, once a step is not cached
	unpins  []func()
}

func (b *build) run(ctx context.Context) (sandbox.Built, error) {
	if old, found := b.host.FindBuilt(b.Name); found {
		if err := b.mayReplace(old); err != nil {
			return sandbox.Built{}, err
		}
	}
	plan, err := b.prepare(ctx)
	if err != nil {
		return sandbox.Built{}, err
	}
	b.removeLeftover(ctx, b.Name)
	defer func() { b.warnIf(b.steps.expire(), "dropping old steps failed") }()
	for _, stage := range plan.Stages {
		if b.disks[stage], err = b.runStage(ctx, stage); err != nil {
			return sandbox.Built{}, err
		}
	}
	if b.Order.Service.Start == "" {
		plan.Notes = append(plan.Notes, plan.Unrun...)
	}
	for _, note := range plan.Notes {
		b.Report(wire.BuildEvent{Note: note})
	}
	return b.finish(ctx, plan.Stages[len(plan.Stages)-1])
}

func (b *build) mayReplace(old sandbox.Built) error {
	if b.Maker != "" && old.Maker != b.Maker {
		return fs.Errorf(syscall.EPERM, "the image %s was built with other rights, and replacing it needs an unlimited token", old.Name)
	}
	return nil
}

func (b *build) spool() *copier.Spool {
	return &copier.Spool{Dir: b.host.ScratchDir(), Limit: b.Shape.Disk}
}

// prepare does all that can fail before a step has run.
func (b *build) prepare(ctx context.Context) (plan dockerfile.Plan, err error) {
	text, err := b.readContext(ctx)
	if err != nil {
		return plan, err
	}
	backend, err := b.host.BackendFor(ctx, b.Backend)
	if err != nil {
		return plan, err
	}
	b.setting = keyOf(b.Maker, backend, b.network.PolicyOf(b.settings()).String())
	findBase := func(name string, ofResult bool) (dockerfile.Config, error) { return b.findBase(ctx, name, ofResult) }
	if b.Recipe != nil {
		plan, err = b.Recipe.Plan(findBase)
	} else {
		plan, err = dockerfile.Parse(text, dockerfile.Options{Target: b.Target, Args: b.Args, Image: findBase})
	}
	b.disks, b.digests = map[*dockerfile.Stage]cas.Root{}, map[*dockerfile.Copy][]string{}
	for _, stage := range plan.Stages {
		for _, step := range stage.Steps {
			if step.Copy != nil && step.Copy.From == nil {
				if b.digests[step.Copy], err = b.digestSources(ctx, step.Copy); err != nil {
					return plan, step.Blame(err)
				}
			}
		}
	}
	return plan, err
}

// readContext returns the Dockerfile, which .dockerignore may name.
func (b *build) readContext(ctx context.Context) (text []byte, err error) {
	if err := b.host.Store.Room(); err != nil {
		return nil, err
	}
	if b.files, err = b.spool().Read(ctx, b.Context); err == nil {
		// A server hears that its client has left only once it has read the whole request.
		_, err = io.Copy(io.Discard, b.Context)
	}
	if err != nil {
		return nil, fmt.Errorf("the context: %w", err)
	}
	if b.Recipe != nil {
		return nil, b.files.MakeContext(func(string) (bool, error) { return false, nil })
	}
	file := cmp.Or(b.File, buildcontext.UsualFile)
	if text, err = b.readText(ctx, file); errors.Is(err, syscall.ENOENT) {
		return nil, fs.Errorf(syscall.ENOENT, "the context has no file %.200q; send the Dockerfile with it", file)
	} else if err != nil {
		return nil, err
	}
	patterns, err := b.readText(ctx, file+buildcontext.IgnoreFile)
	if errors.Is(err, syscall.ENOENT) {
		patterns, err = b.readText(ctx, buildcontext.IgnoreFile)
	}
	if err != nil && !errors.Is(err, syscall.ENOENT) {
		return nil, err
	}
	ignored, err := buildcontext.ParseIgnored(patterns)
	if err != nil {
		return nil, err
	}
	return text, b.files.MakeContext(ignored.Has)
}

func (b *build) readText(ctx context.Context, name string) ([]byte, error) {
	text, err := copier.ReadFile(ctx, b.files.Root(), name, buildcontext.MaxText+1)
	if len(text) > buildcontext.MaxText {
		return nil, buildcontext.ErrTooLong(name)
	}
	return text, err
}

// finish stores the image. Its server starts in a machine of its own, whose
// memory has never held an argument or another stage's files.
func (b *build) finish(ctx context.Context, last *dockerfile.Stage) (_ sandbox.Built, err error) {
	disk, shape := b.disks[last], b.baseOf(last).shape
	shape.Image, shape.Disk = b.Name, disk.Size
	configure(&shape, last.Config)
	shape.Home = b.homeOf(ctx, disk, shape.User)
	var running *sandbox.Commit
	shape.Service = b.serviceOf(last)
	if shape.Service.Start != "" {
		if running, err = b.runService(ctx, shape, disk, last.Config); err != nil {
			return sandbox.Built{}, err
		}
	} else if b.Recipe == nil {
		usual := sandbox.DefaultShape()
		shape.CPUs, shape.Memory = usual.CPUs, usual.Memory
	}
	if err := ctx.Err(); err != nil {
		return sandbox.Built{}, err
	}
	built := sandbox.Built{Shape: shape, Disk: disk, Maker: b.Maker, Shell: last.Config.Shell, Steps: b.keys, BuildID: b.ID, BuiltIn: b.builtIn}
	for _, name := range b.Also {
		built.Name = sandbox.BuiltName(name)
		if _, err := b.host.SaveBuilt(built, running, b.mayReplace); err != nil {
			return sandbox.Built{}, err
		}
	}
	built.Name = b.Name
	return b.host.SaveBuilt(built, running, b.mayReplace)
}

func configure(shape *sandbox.Shape, config dockerfile.Config) {
	*shape = shape.WithUser(config.User, "")
	shape.Env, shape.WorkDir = config.Env, config.WorkDir
}

func dirOf(config dockerfile.Config) string  { return cmp.Or(config.WorkDir, "/") }
func userOf(config dockerfile.Config) string { return cmp.Or(config.User, "root") }

// homeOf reads the disk's /etc/passwd, since no guest may be running. It is empty for root, and if unknown.
func (b *build) homeOf(ctx context.Context, disk cas.Root, user string) string {
	const nameField, idField, homeField = 0, 2, 5
	files, err := b.host.OpenDisk(sandbox.OfDisk(disk))
	if err != nil || user == "" {
		return ""
	}
	user, _, _ = strings.Cut(user, ":")
	accounts, _ := copier.ReadFile(ctx, files.Root(), "/etc/passwd", buildcontext.MaxText)
	for line := range bytes.Lines(accounts) {
		if fields := strings.Split(string(line), ":"); len(fields) > homeField+1 && (fields[nameField] == user || fields[idField] == user) {
			return fields[homeField]
		}
	}
	return ""
}

func (b *build) runService(ctx context.Context, shape sandbox.Shape, disk cas.Root, config dockerfile.Config) (*sandbox.Commit, error) {
	// A recipe's own script has the values of its variables in it.
	b.Report(wire.BuildEvent{Step: "START " + dockerfile.Instruction{Text: cmp.Or(b.Order.Service.Start, "as in the base")}.Brief()})
	settings := b.settings()
	settings.Bare = false // the server must find what it will find in any sandbox
	if err := b.openBox(shape, settings, disk, "the built disk"); err != nil {
		return nil, err
	}
	j, err := b.box.Jobs().Get(sandbox.ServiceJob)
	if err != nil {
		return nil, err
	}
	output := b.follow(ctx, j)
	err = b.box.AwaitService(ctx)
	output.stop()
	if err != nil {
		return nil, b.failedIn(ctx, err, config, nil)
	}
	running, err := b.box.Commit(ctx, sandbox.CommitOptions{Message: "ready"})
	switch {
	case err != nil:
		return nil, err
	case running.Unfrozen():
		return nil, fs.Errorf(syscall.ETIMEDOUT, "the guest did not settle for its commit; try again when the host is less busy")
	case running.DiskOnly():
		b.Report(wire.BuildEvent{Note: "a container saves no memory, so each sandbox from this image starts the server, and waits until it is ready"})
	}
	return running, nil
}

func (b *build) pin(disk cas.Root) { b.unpins = append(b.unpins, b.host.Pin(disk)) }

func (b *build) close() {
	b.closeBox()
	for _, unpin := range b.unpins {
		unpin()
	}
	if b.files != nil {
		_ = b.files.Close()
	}
}
