package coretest

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/core/vmfiles"
	"harness/vmm"
	"harness/vmm/inprocess"
)

// opener does for a machine what the mount does for a VMM.
func opener(files *vmfiles.Files) inprocess.Opener {
	return func(path string) (fs.Handle, error) {
		ctx := context.Background()
		node, _, err := files.Lookup(ctx, filepath.Base(path))
		if err != nil {
			return nil, err
		}
		handle, err := node.(fs.File).Open(ctx, os.O_RDWR)
		if errors.Is(err, syscall.EROFS) {
			handle, err = node.(fs.File).Open(ctx, os.O_RDONLY)
		}
		if _, sized := handle.(fs.Node); sized || err != nil {
			return handle, err
		}
		return sizedHandle{handle, node}, nil
	}
}

type sizedHandle struct {
	fs.Handle
	fs.Node
}

// backends offers one.
type backends struct{ only vmm.Backend }

func (b backends) Backend(_ context.Context, name string) (vmm.Backend, error) {
	if name != "" && name != b.only.Platform().VMM {
		return nil, fs.Errorf(syscall.EINVAL, "there is no back end %q", name)
	}
	return b.only, nil
}

func (b backends) For(_ context.Context, from vmm.Platform) (vmm.Backend, error) {
	return b.only, b.only.Platform().Restores(from)
}

// images has an empty disk under every name.
type images struct{}

func (images) Kernel(context.Context) (vmm.Kernel, string, error) { return vmm.Kernel{}, "none", nil }

func (images) Image(_ context.Context, name string, _ []string) (sandbox.Image, error) {
	return sandbox.Image{Name: name, Digest: name, WriteDisk: func(_ context.Context, size int64, path string) error {
		if err := os.WriteFile(path, nil, 0o600); err != nil {
			return err
		}
		return os.Truncate(path, size)
	}}, nil
}

func (images) Capabilities() []sandbox.Capability { return nil }
