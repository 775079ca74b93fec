// Package share mounts folders of the host in guests, live.
//
// The guest is hostile. A folder is reached only through fs/local, so nothing is
// read or written through a link or outside it, and its own path may have no
// link in it. No set-ID bit, device or owner comes from the guest.
package share

import (
	"context"
	"errors"
	"log/slog"
	"path"
	"slices"
	"syscall"

	"harness/fs"
	"harness/guest"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/hostdir"
)

// A Service has the shares of one daemon. It is an extension of the core.
type Service struct {
	sandbox.NoHooks
	Guard hostdir.Guard
	Log   *slog.Logger
}

// Name implements sandbox.Extension.
func (*Service) Name() string { return "shares" }

// Connect mounts the shares. A guest that lacks one can still be used, and mended.
func (v *Service) Connect(ctx context.Context, s sandbox.Handle, client *guest.Client) {
	settings := s.Info().Settings
	var err error
	for _, share := range settings.Shares {
		err = errors.Join(err, mount(ctx, client, settings.Workspace, share))
	}
	if err != nil {
		v.Log.Warn("mounting a share failed", "sandbox", s.Name(), "error", err)
		s.Report(err)
	}
}

// JobEnv implements sandbox.Extension.
func (*Service) JobEnv(_ context.Context, s sandbox.Handle, _ *guest.Client) (env []string, err error) {
	for _, share := range s.Info().Settings.Shares {
		if share.Env != "" {
			env = append(env, share.Env+"="+share.Guest)
		}
	}
	return env, nil
}

// Add mounts a folder of the host in the guest, in place of any share there.
func (v *Service) Add(ctx context.Context, s *sandbox.Sandbox, share sandbox.Share) (err error) {
	if share.Env != "" && !sandbox.IsVariable(share.Env) {
		return fs.Errorf(syscall.EINVAL, "%.40q cannot name a variable; use letters, digits and '_'", share.Env)
	}
	if path.IsAbs(share.Host) {
		if share.Host, err = v.Guard.Resolve(share.Host); err != nil {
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

// Remove ends the share at a guest's folder.
func (*Service) Remove(ctx context.Context, s *sandbox.Sandbox, at string) error {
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
	folder, err := Open(under, share.Host, share.ReadOnly)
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
