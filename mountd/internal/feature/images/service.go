// Package images shows users the cache of images, and guests the modules of
// their kernel, read-only. Removing an image takes nothing from a sandbox.
package images

import (
	"context"

	"harness/guest"
	"harness/mountd/image"
	"harness/mountd/internal/core/sandbox"
)

// A Service has the images of one daemon. It is an extension of the core.
type Service struct {
	sandbox.NoHooks
	host    *sandbox.Host
	cache   image.Cache
	modules moduleFolders
}

// New returns a service for a host that has not started yet.
func New(host *sandbox.Host, cache image.Cache) *Service {
	return &Service{host: host, cache: cache, modules: moduleFolders{cache: cache}}
}

// Close comes after the host's.
func (v *Service) Close() error { return v.modules.close() }

// Name implements sandbox.Extension.
func (*Service) Name() string { return "images" }

// Connect implements sandbox.Extension.
func (v *Service) Connect(_ context.Context, _ sandbox.Handle, client *guest.Client) {
	client.MountModules(modulesOf{&v.modules, client.Init().Kernel})
}

// Dir returns the cache's folder.
func (v *Service) Dir() (string, error) {
	if v.cache.Dir != "" {
		return v.cache.Dir, nil
	}
	return image.DefaultDir()
}

// List lists those in the cache.
func (v *Service) List() ([]image.Listing, error) { return v.cache.List() }

// UserUnknown is the cache's.
func (v *Service) UserUnknown(name string) bool { return v.cache.UserUnknown(name) }

// Remove takes an image out of the cache, and drops its templates.
func (v *Service) Remove(ctx context.Context, name string) error {
	if err := v.cache.Remove(ctx, name); err != nil {
		return err
	}
	v.host.DropTemplates(name)
	return nil
}
