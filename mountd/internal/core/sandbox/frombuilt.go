package sandbox

import (
	"context"
	"syscall"

	"harness/cas"
	"harness/fs"
	"harness/mountd/internal/core/machine"
	"harness/vmm"
)

// origin returns what a new sandbox starts from, pinned by the change.
func (c *change) origin(ctx context.Context, order Order) (snapshot, error) {
	h, asked := c.s.host, c.record.Shape
	b, isBuilt := h.HoldBuilt(asked.Image, func(root cas.Root) { c.unpins = append(c.unpins, h.Pin(root)) })
	if !isBuilt || order.NotBuilt {
		snap, err := h.source(asked, order.Backend, c.pin)
		if err != nil || !IsCommit(asked.Image) {
			return snapshot{Snapshot: snap}, err
		}
		backend, err := h.Backends.Backend(ctx, order.Backend)
		if err == nil {
			c.willBootOn(backend)
		}
		return snapshot{Snapshot: snap}, err
	}
	backend, err := h.Backends.Backend(ctx, order.Backend)
	if err != nil {
		return snapshot{}, err
	}
	if err := h.checkBuiltWith(asked, b); err != nil {
		return snapshot{}, err
	}
	shape := b.Shape
	shape.CPUs, shape.Memory, shape.Disk = asked.CPUs, asked.Memory, asked.Disk
	// A server that is running already would not see the order's variables, so it starts
	// anew. Nothing could start the processes of a commit again.
	if b.wakesAs(shape, backend) && (len(order.Settings.Env) == 0 || b.Origin != nil) {
		return *b.Running, nil
	}
	c.willBootOn(backend)
	disk, err := c.fit(ctx, backend, shape, b.Disk)
	if err != nil {
		return snapshot{}, err
	}
	// A template must not mount a disk that only a sandbox's boot would vet.
	platform := backend.Platform()
	if shape.Service.Start != "" || platform.DiskOnly() || platform.MountsDisk() && !h.mountable(disk) {
		return snapshot{Snapshot: machine.DiskSnapshot(shape, disk, false)}, nil
	}
	snap, err := h.machines.TemplateOf(Image{Name: b.Name, Digest: b.Digest(), Stored: disk,
		Start: shape.Start, Env: shape.Env, WorkDir: shape.WorkDir, User: shape.User}, shape, backend, c.pin)
	if err == nil && platform.MountsDisk() {
		h.markMountable(snap.Trees[DiskTree])
	}
	snap.Shape.Capabilities = shape.Capabilities
	return snapshot{Snapshot: snap}, err
}

// willBootOn is for a new sandbox. Its boot would copy every file of a disk that
// is to be mounted, unless the record says that no other back end has written it.
func (c *change) willBootOn(backend vmm.Backend) {
	if backend.Platform().MountsDisk() {
		c.record.Backend = backend.Platform().VMM
	}
}

func (b Built) wakesAs(shape Shape, backend vmm.Backend) bool {
	return b.Running != nil && SizeOf(shape) == SizeOf(b.Running.Shape) && backend.Platform().Restores(b.Running.Platform) == nil
}

// Suits reports whether a back end can wake a running template, or could wake none.
func (h *Host) Suits(ctx context.Context, b Built, backendName string) (bool, error) {
	backend, err := h.Backends.Backend(ctx, backendName)
	if err != nil {
		return false, err
	}
	return backend.Platform().DiskOnly() || b.wakesAs(b.Shape, backend), nil
}

func (h *Host) checkBuiltWith(asked Shape, b Built) error {
	for _, c := range h.Images.Capabilities() {
		if c.Installs && asked.Has(c.ID) && !b.Shape.Has(c.ID) {
			return fs.Errorf(syscall.ENOTSUP, "the image %s was built without the capability %s; build it with --capabilities %[2]s", b.Name, c.ID)
		}
	}
	return nil
}

// fit returns a built disk at the size of the shape.
func (c *change) fit(ctx context.Context, backend vmm.Backend, shape Shape, disk cas.Root) (cas.Root, error) {
	switch {
	case shape.Disk == disk.Size:
		return disk, nil
	case shape.Disk < disk.Size:
		return disk, fs.Errorf(syscall.EINVAL, "the image was built on a disk of %s, which can only grow; leave disk out, or build it with a smaller one",
			FormatSize(disk.Size))
	}
	grown, err := c.s.host.machines.Refit(ctx, c.tx, backend, shape, disk)
	if err == nil && backend.Platform().MountsDisk() {
		c.s.host.markMountable(grown)
	}
	return grown, err
}
