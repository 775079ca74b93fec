// Package desktop is the computer_use capability: an X server and a browser in
// the guest, a picture of their screen, and a pointer and keyboard for them.
//
// All of its state is the machine's, so commits and forks cover it. What a user
// gives is checked here, and reaches the guest only as a program's arguments.
package desktop

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"harness/fs"
	"harness/mountd/image"
	"harness/mountd/internal/capability"
	"harness/mountd/internal/core/sandbox"
)

// The screen's size in pixels.
const (
	Width  = 1280
	Height = 800
)

const (
	capabilityID = "computer_use"
	guestDir     = "/opt/harness/desktop"
	program      = guestDir + "/desktop"
	// actionTime leaves room to start a browser that has crashed, under emulation.
	actionTime = 10 * time.Minute
)

//go:embed desktop.sh
var script string

// Capability says what computer_use adds to a sandbox.
func Capability() capability.Capability {
	size := fmt.Sprintf("%dx%d\n", Width, Height)
	return capability.Capability{ID: capabilityID, Label: "Desktop", Description: "See and use a browser on a screen.",
		Env: []string{"DISPLAY=:0"}, Start: program + " start",
		Adds: image.Addition{Name: capabilityID, Dir: guestDir, Version: size + script,
			// Without dbus-x11, apt would bring systemd for the browser's toolkit.
			Packages: []string{"chromium", "dbus-x11", "fonts-liberation", "fonts-noto-color-emoji", "fonts-wqy-microhei",
				"matchbox-window-manager", "x11-xserver-utils", "xdotool", "xvfb"},
			Fill: func(_ context.Context, folder string) error {
				return errors.Join(os.WriteFile(filepath.Join(folder, "desktop"), []byte(script), 0o700),
					os.WriteFile(filepath.Join(folder, "size"), []byte(size), 0o600))
			}}}
}

// Check refuses a sandbox that has no desktop.
func Check(s sandbox.Handle) error {
	if s.Info().Shape.Has(capabilityID) {
		return nil
	}
	return fs.Errorf(syscall.ENOENT, "sandbox %s has no desktop; create one with capabilities=%s", s.Name(), capabilityID)
}

// Do carries out an action, waking the sandbox if need be. It returns when the
// browser has come to rest, or has been given some seconds to.
func Do(ctx context.Context, s *sandbox.Sandbox, action Action) error {
	if err := Check(s); err != nil {
		return err
	}
	return s.RunUnlisted(context.WithoutCancel(ctx), append([]string{program}, action...), actionTime)
}
