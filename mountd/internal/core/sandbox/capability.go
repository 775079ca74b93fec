package sandbox

import (
	"slices"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/machine"
)

func (h *Host) checkCapabilities(asked []string) error {
	var offered []string
	for _, c := range h.Images.Capabilities() {
		offered = append(offered, c.ID)
	}
	for _, id := range machine.TidyCapabilities(asked) {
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
