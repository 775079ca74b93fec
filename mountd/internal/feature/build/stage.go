package build

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"

	"harness/cas"
	"harness/fs"
	"harness/mountd/image"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/build/copier"
	"harness/mountd/internal/feature/build/dockerfile"
	"harness/mountd/wire"
)

func (b *build) baseOf(stage *dockerfile.Stage) *base {
	return b.bases[baseName{stage.Image, stage.IsBase}]
}

// runStage returns the disk that its last step leaves.
func (b *build) runStage(ctx context.Context, stage *dockerfile.Stage) (disk cas.Root, err error) {
	defer b.closeBox()
	b.Report(wire.BuildEvent{Step: stage.Brief(), Line: stage.Line})
	base, steps := b.baseOf(stage), stage.Steps
	disk = base.disk
	if stage.Base != nil {
		disk = b.disks[stage.Base]
	}
	if len(steps) == 0 && disk.Size < base.shape.Disk {
		// The image has to become a disk all the same.
		steps = []dockerfile.Step{{Instruction: stage.Instruction, Config: stage.Config}}
	}
	for _, step := range steps {
		if disk, err = b.runStep(ctx, stage, step, disk); err != nil {
			return disk, err
		}
	}
	return disk, nil
}

// runStep takes a zero disk for the stage's image, if that is not a built one.
//
// A key names the very disk that its step began on, and not the steps that led
// there. So a step that runs again, and may differ, hides all that followed it.
func (b *build) runStep(ctx context.Context, stage *dockerfile.Stage, step dockerfile.Step, before cas.Root) (cas.Root, error) {
	base := b.baseOf(stage)
	inputs, err := b.inputsOf(ctx, step)
	if err != nil {
		return before, step.Blame(err)
	}
	key := keyOf(b.setting, base.digest, base.shape.Disk, before, inputs)
	b.keys = append(b.keys, key)
	disk, cached := cas.Root{}, false
	if b.box == nil && !b.NoCache && !step.Fresh {
		disk, cached = b.steps.find(key, b.pin)
	}
	if step.Instruction != stage.Instruction {
		b.Report(wire.BuildEvent{Step: step.Brief(), Line: step.Line, Cached: cached})
	}
	if cached {
		return disk, nil
	}
	if b.box == nil {
		shape := base.shape
		shape.Disk, shape.Env, shape.Start = max(shape.Disk, before.Size), nil, ""
		if stage.Base == nil && before == base.disk {
			shape.Disk = base.shape.Disk // so that one which is too small is refused
		}
		if err := b.openBox(shape, b.settings(), before, fmt.Sprintf("before line %d", step.Line)); err != nil {
			return before, step.Blame(err)
		}
	}
	if err = b.perform(ctx, step); err == nil {
		err = b.shareRun(ctx, step)
	}
	if err != nil {
		return before, b.failedIn(ctx, step.Blame(err), step.Config, step.Vars)
	}
	commit, err := b.box.CommitDisk(ctx, step.Brief(), func(shape *sandbox.Shape) { configure(shape, step.Config) })
	if err != nil {
		return before, step.Blame(err)
	}
	b.pin(commit.Disk())
	return commit.Disk(), b.steps.add(key, commit.Disk())
}

// inputsOf returns all of a step that its result depends on.
func (b *build) inputsOf(ctx context.Context, step dockerfile.Step) (_ []any, err error) {
	switch {
	case step.Run != nil:
		return []any{"run", step.Run, step.Vars, step.Config.WorkDir, step.Config.User}, nil
	case step.Copy == nil:
		return []any{"folder", step.Config.WorkDir, step.Config.User}, nil
	}
	digests := b.digests[step.Copy]
	if step.Copy.From != nil {
		digests, err = b.digestSources(ctx, step.Copy)
	}
	return []any{"copy", step.Copy, digests}, err
}

func (b *build) perform(ctx context.Context, step dockerfile.Step) error {
	if step.Run != nil {
		return b.runCommand(ctx, step)
	}
	if step.Copy == nil {
		return b.makeFolder(ctx, step.Config.WorkDir, step.Config.User)
	}
	target, err := b.targetOf(ctx, step.Copy)
	if err != nil {
		return err
	}
	to, err := b.destination(ctx, target, step.Copy.Chown)
	if err != nil {
		return err
	}
	if to.Mode, err = copier.ParseMode(step.Copy.Chmod); err != nil {
		return err
	}
	sources, err := b.sourcesOf(step.Copy)
	for _, file := range step.Copy.Inline {
		sources = append(sources, copier.Source{Root: copier.Inline(file.Name, file.Text), Pattern: "*"})
	}
	for i := 0; i < len(sources) && err == nil; i++ {
		err = to.Copy(ctx, sources[i])
	}
	return err
}

func (b *build) makeFolder(ctx context.Context, dir, owner string) error {
	if dir == "" || dir == "/" {
		return nil
	}
	to, err := b.destination(ctx, dir, owner)
	if err != nil {
		return err
	}
	return to.MakeFolder(ctx)
}

func (b *build) destination(ctx context.Context, path, owner string) (copier.Destination, error) {
	root, err := b.box.SameDisk(ctx)
	to := copier.Destination{Root: root.WithOwner(nil), Path: path}
	if err != nil || owner == "" {
		return to, err
	}
	if strings.Trim(owner, "0123456789") == "" {
		owner += ":" + owner // as in Docker, a number alone is the group too
	}
	user, err := b.box.User(ctx, owner)
	to.Owner = &copier.Owner{UID: user.UID, GID: user.GID}
	return to, err
}

func (b *build) sourcesOf(c *dockerfile.Copy) (sources []copier.Source, err error) {
	source := copier.Source{Root: b.files.Root()}
	if c.From != nil {
		disk, err := b.host.OpenDisk(sandbox.OfDisk(b.disks[c.From]))
		if err != nil {
			return nil, err
		}
		source = copier.Source{Root: disk.Root(), Litter: litterOf(c.From)}
	}
	if c.Unpack {
		source.Unpack = b.spool()
	}
	for _, source.Pattern = range c.Sources {
		sources = append(sources, source)
	}
	return sources, nil
}

// litterOf lists what a stage has only because it is a disk that has booted.
func litterOf(stage *dockerfile.Stage) []string {
	litter := []string{"/lost+found", "/etc/hostname", "/etc/hosts", "/etc/mtab", "/etc/resolv.conf", "/etc/profile.d/00-harness-path.sh"}
	if stage.Image == image.Scratch {
		return append(litter, "/dev/", "/etc/", "/etc/profile.d/", "/proc/", "/root/", "/run/", "/run/lock/", "/sys/", "/tmp/")
	}
	return litter
}

func (b *build) digestSources(ctx context.Context, c *dockerfile.Copy) (digests []string, err error) {
	sources, err := b.sourcesOf(c)
	for _, source := range sources {
		digest, err := source.Digest(ctx)
		switch {
		case errors.Is(err, syscall.ENOENT) && c.From == nil:
			return nil, fs.Errorf(syscall.ENOENT, "the context has no %.200q; a path starts at the context's top, and must not be in .dockerignore", source.Pattern)
		case errors.Is(err, syscall.ENOENT):
			return nil, fs.Errorf(syscall.ENOENT, "what it copies from has no %.200q; a path there starts at /", source.Pattern)
		case err != nil:
			return nil, err
		}
		digests = append(digests, digest)
	}
	return digests, err
}
