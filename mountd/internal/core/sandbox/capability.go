package sandbox

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"harness/fs"
	"harness/guest"
)

// A Capability is something that a new sandbox may ask for.
type Capability struct {
	ID, Label, Description string
	// Installs tells that it adds to the image.
	Installs bool
}

// Has reports whether the capability was asked for.
func (s Shape) Has(capability string) bool { return slices.Contains(s.Capabilities, capability) }

// tidyCapabilities forgives stray spaces, letter case, empty items and repeats.
func tidyCapabilities(asked []string) (ids []string) {
	for _, id := range asked {
		if id = strings.ToLower(strings.TrimSpace(id)); id != "" && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	return ids
}

// granted adds capabilities, and the variable that tells the guest of them.
func (s Shape) granted(asked []string) Shape {
	const variable = "SIDECAR_CAPABILITIES="
	if s.Capabilities = tidyCapabilities(slices.Concat(s.Capabilities, asked)); len(s.Capabilities) > 0 {
		s.Env = slices.DeleteFunc(slices.Clone(s.Env), func(setting string) bool { return strings.HasPrefix(setting, variable) })
		s.Env = append(s.Env, variable+strings.Join(s.Capabilities, ","))
	}
	return s
}

func (h *Host) checkCapabilities(asked []string) error {
	var offered []string
	for _, c := range h.Images.Capabilities() {
		offered = append(offered, c.ID)
	}
	for _, id := range tidyCapabilities(asked) {
		if !slices.Contains(offered, id) {
			return fs.Errorf(syscall.ENOTSUP, "this host lacks the capability %.80q; it has %s", id, strings.Join(offered, ", "))
		}
	}
	return nil
}

// checkInstalled refuses what a copy of a commit's disk would need added.
func (h *Host) checkInstalled(asked, commit Shape) error {
	for _, c := range h.Images.Capabilities() {
		if c.Installs && asked.Has(c.ID) && !commit.Has(c.ID) {
			return fs.Errorf(syscall.ENOTSUP, "%s was made without the capability %s, and a commit cannot be added to; start from an image", asked.Image, c.ID)
		}
	}
	return nil
}

// serviceTime is how long a start script may take, under emulation.
const serviceTime = 30 * time.Minute

// startServices runs a start script in a guest that has just booted.
func (v *vm) startServices(ctx context.Context, script string) error {
	if script == "" {
		return nil
	}
	if _, err := runUnlisted(ctx, v.client, guest.Command{Script: []byte(script), Env: v.shape.Env, Timeout: serviceTime}, 0); err != nil {
		return fmt.Errorf("starting what the capabilities add: %w", err)
	}
	return nil
}

// startServicesLater does so without holding up the commands that wait for the boot.
func (s *Sandbox) startServicesLater() {
	booted := vm{client: s.vm.client, shape: s.vm.shape}
	go func() { s.warnIf(booted.startServices(s.host.ctx, booted.shape.Start), "a start script failed") }()
}
