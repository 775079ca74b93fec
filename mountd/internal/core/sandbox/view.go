package sandbox

import (
	"context"
	"strings"
	"syscall"

	"harness/fs"
	"harness/fs/ninep"
)

// LiveView is LiveRoot for the files that commands see, which include shares and
// all else that is mounted. What it can't show gives an error that is EREMOTE too.
func (s *Sandbox) LiveView() ninep.Tree {
	return s.liveTree(func(ctx context.Context) (*ninep.Client, func(), error) {
		if err := s.Backlog.waitForCommands(ctx); err != nil {
			return nil, nil, err
		}
		return s.viewNow(ctx)
	}).WithGuard(s.guardView)
}

// OpenLiveView is OpenLiveDisk for the files that commands see, as in LiveView.
func (s *Sandbox) OpenLiveView(ctx context.Context) (LiveDisk, error) {
	d, err := s.openLive(ctx, s.viewNow)
	d.Root = d.Root.WithGuard(s.guardView)
	return d, err
}

// viewNow gives the disk if the guest's init has no view. guardView then keeps out from under the mounts.
func (s *Sandbox) viewNow(ctx context.Context) (*ninep.Client, func(), error) {
	client, release, err := s.use(ctx)
	if err != nil {
		return nil, nil, err
	}
	var files *ninep.Client
	done := func() {}
	if client.HasView() {
		files, done, err = client.View(ctx)
	} else {
		files, err = client.Files(ctx)
	}
	if err != nil {
		release()
		return nil, nil, err
	}
	return files, func() { done(); release() }, nil
}

const commandsOnly = "/proc, /sys and the kernel's modules can be used only by commands, such as cat"

func (s *Sandbox) guardView(ctx context.Context, path string, _ bool) error {
	if strings.HasPrefix(path+"/", "/proc/") || strings.HasPrefix(path+"/", "/sys/") {
		return unseen{fs.Errorf(syscall.EPERM, commandsOnly)}
	}
	client, release, err := s.use(ctx)
	if err != nil {
		return err
	}
	release()
	if client.HasView() {
		return nil
	}
	return s.KeepOffMounts(syscall.ENOSYS, "this guest's init is too old to show it; stop and start the sandbox to get a new one")(ctx, path, false)
}

// KeepOffMounts returns a guard for the disk that refuses, for that reason, what lies beneath a mount.
func (s *Sandbox) KeepOffMounts(kind syscall.Errno, reason string) ninep.Guard {
	return func(ctx context.Context, path string, _ bool) error {
		point, err := s.mountOver(ctx, path)
		if point != "" {
			return unseen{fs.Errorf(kind, "%.200q is a mount, and %s", point, reason)}
		}
		return err
	}
}

// guardDisk refuses a change that no command would see.
func (s *Sandbox) guardDisk(ctx context.Context, path string, changing bool) error {
	if !changing {
		return nil
	}
	point, err := s.mountOver(ctx, path)
	if point != "" {
		err = fs.Errorf(syscall.EROFS, "%.200q was not changed: fs/ is the disk, and there the guest sees a mount, %.200q; use harness cp or a command", "fs"+path, point)
		s.Report(err)
	}
	return err
}

func (s *Sandbox) mountOver(ctx context.Context, path string) (string, error) {
	if err := s.Backlog.waitForCommands(ctx); err != nil {
		return "", err
	}
	client, release, err := s.use(ctx)
	if err != nil {
		return "", err
	}
	defer release()
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	return client.MountOver(ctx, path)
}

// unseen is the refusal of a mount. A copy of the folder around it goes on, and leaves it empty.
type unseen struct{ error }

func (e unseen) Unwrap() []error { return []error{e.error, syscall.EREMOTE} }
