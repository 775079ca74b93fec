package build

import (
	"context"
	"slices"
	"strings"
	"syscall"

	"harness/cas"
	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/build/dockerfile"
)

// A base is an image that a stage starts from.
type base struct {
	digest  string
	disk    cas.Root        // of a built one
	service sandbox.Service // of a built one
	// shape is what its sandboxes are made of, with the build's sizes.
	shape sandbox.Shape
}

// A baseName tells the result's base from other uses of its image, as only that gets capabilities.
type baseName struct {
	image    string
	ofResult bool
}

// findBase looks among the built images, then the built-in ones, and then in a registry.
func (b *build) findBase(ctx context.Context, name string, ofResult bool) (dockerfile.Config, error) {
	shape := b.Shape
	shape.Image = name
	if !ofResult {
		shape.Capabilities = nil
	}
	// The built-in running template starts from the image of its own name in the cache.
	if b.builtIn == "" {
		if err := b.Provide(ctx, name, b.Backend, b.By); err != nil {
			return dockerfile.Config{}, err
		}
		// Here any name may be a registry's, which a limited token must not hide from those who can pull it.
		if built, found := b.host.HoldBuilt(name, b.pin); found && (built.Maker == "" || b.Maker != "") {
			return b.useBuilt(built, baseName{name, ofResult}, shape)
		}
	}
	// Whoever wrote the Dockerfile must not choose a path of the host, or a sandbox.
	if strings.HasPrefix(name, "/") || strings.HasPrefix(name, ".") || sandbox.IsCommit(name) {
		return dockerfile.Config{}, fs.Errorf(syscall.EINVAL, "%.200q is no stage, and no image that is built, built in or in a registry", name)
	}
	if !isBuiltIn(name) && !strings.ContainsAny(name, ":@") {
		shape.Image += ":latest"
	}
	if err := b.MayUse(shape.Image); err != nil {
		return dockerfile.Config{}, err
	}
	found, err := b.host.Image(ctx, shape.Image, shape.Capabilities)
	if err != nil {
		return dockerfile.Config{}, err
	}
	shape.Env, shape.Start = found.Env, found.Start
	shape = shape.Granted(nil)
	b.bases[baseName{name, ofResult}] = &base{digest: found.Digest, shape: shape}
	return dockerfile.Config{Env: shape.Env, WorkDir: found.WorkDir, User: found.User}, nil
}

func (b *build) useBuilt(built sandbox.Built, name baseName, shape sandbox.Shape) (dockerfile.Config, error) {
	if err := b.MayUse(built.Name); err != nil {
		return dockerfile.Config{}, err
	}
	if at := slices.IndexFunc(shape.Capabilities, func(id string) bool { return !built.Shape.Has(id) }); at >= 0 {
		return dockerfile.Config{}, fs.Errorf(syscall.ENOTSUP, "the image %s was built without the capability %.80s; build that with it first",
			built.Name, shape.Capabilities[at])
	}
	if !b.DiskGiven || !name.ofResult && shape.Disk < built.Disk.Size {
		shape.Disk = built.Disk.Size
	}
	shape.Capabilities, shape.Start = built.Shape.Capabilities, built.Shape.Start
	b.bases[name] = &base{digest: built.Disk.Hash.String(), disk: built.Disk, service: built.Shape.Service, shape: shape}
	return dockerfile.Config{Env: built.Shape.Env, WorkDir: built.Shape.WorkDir, User: built.Shape.User, Shell: built.Shell}, nil
}
