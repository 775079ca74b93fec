package outside

import (
	"context"
	"errors"
	"path"
	"slices"
	"syscall"

	"harness/fs"
	"harness/guest"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/workspace"
)

// Share mounts a folder of the host in the guest, in place of any share there.
func (w *World) Share(ctx context.Context, s *sandbox.Sandbox, share sandbox.Share) (err error) {
	if share.Env != "" && !sandbox.IsVariable(share.Env) {
		return fs.Errorf(syscall.EINVAL, "%.40q cannot name a variable; use letters, digits and '_'", share.Env)
	}
	if path.IsAbs(share.Host) {
		if share.Host, err = w.hostFolder(share.Host); err != nil {
			return err
		}
	}
	share.Guest = path.Clean(share.Guest)
	return s.ConfigureGuest(ctx, func(ctx context.Context, settings *sandbox.Settings, client *guest.Client) error {
		if client == nil {
			return fs.Errorf(syscall.EHOSTDOWN, "sandbox %s is stopped; start it first", s.Name())
		}
		settings.Shares = append(withoutShare(settings.Shares, share.Guest), share)
		return mount(ctx, client, settings.Workspace, share)
	})
}

// Unshare ends the share at a guest's folder.
func Unshare(ctx context.Context, s *sandbox.Sandbox, at string) error {
	at = path.Clean(at)
	return s.ConfigureGuest(ctx, func(ctx context.Context, settings *sandbox.Settings, client *guest.Client) error {
		others := withoutShare(settings.Shares, at)
		if len(others) == len(settings.Shares) {
			return fs.Errorf(syscall.ENOENT, "nothing is shared at %.80q; the sandbox's ctl lists its shares", at)
		}
		if settings.Shares = others; client == nil {
			return nil
		}
		// One whose folder was missing at the last restore is not mounted.
		if err := client.Unmount(ctx, at); !errors.Is(err, syscall.ENOENT) {
			return err
		}
		return nil
	})
}

func withoutShare(all []sandbox.Share, at string) []sandbox.Share {
	return slices.DeleteFunc(slices.Clone(all), func(s sandbox.Share) bool { return s.Guest == at })
}

// mount holds the folder open for as long as the link lasts.
func mount(ctx context.Context, client *guest.Client, under string, share sandbox.Share) error {
	folder, err := workspace.OpenShare(under, share.Host, share.ReadOnly)
	if err != nil {
		return err
	}
	if err := client.Mount(ctx, share.Guest, folder.Root()); err != nil {
		return errors.Join(err, folder.Close())
	}
	go func() {
		<-client.Done()
		_ = folder.Close()
	}()
	return nil
}
