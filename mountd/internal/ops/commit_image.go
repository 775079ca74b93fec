package ops

import (
	"cmp"
	"slices"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/build"
	"harness/mountd/wire"
)

// CommitImage commits, and keeps that commit as a built image too, which outlives the sandbox.
type CommitImage struct {
	On
	Image    string `json:"image"`
	DiskOnly bool   `json:"disk_only,omitempty"` // the image's sandboxes boot
}

func (r CommitImage) run(c *call) (wire.Image, error) {
	if err := cmp.Or(build.CheckName(r.Image), c.checkBuiltName(r.Image)); err != nil {
		return wire.Image{}, err
	}
	image := sandbox.Built{Name: sandbox.BuiltName(r.Image), Maker: c.maker()}
	made, err := Commit{Commit: wire.Commit{Message: "snapshot " + image.Name}}.run(c)
	if err != nil {
		return wire.Image{}, err
	}
	_, commit, err := c.resolve(made.ID)
	if err != nil {
		return wire.Image{}, err
	}
	if commit.Unfrozen() {
		return wire.Image{}, fs.Errorf(syscall.EAGAIN, "the guest did not settle for its commit, so that is no image; try again when it is less busy")
	}
	image, err = c.sandbox.SaveAsImage(image, commit, !r.DiskOnly, func(old sandbox.Built) error {
		if image.Maker != "" && old.Maker != image.Maker {
			return fs.Errorf(syscall.EPERM, "the image %s was made with other rights, and replacing it needs an unlimited token", old.Name)
		}
		return nil
	})
	return describeBuilt(image), err
}

// inheritEnv puts the variables of the sandbox that an image was made from under a draft's own.
func inheritEnv(d *draft, image sandbox.Built) {
	if image.Origin == nil {
		return
	}
	env := image.Origin.Env
	for _, pair := range d.Settings.Env {
		env = withoutVariable(env, pair)
	}
	d.Settings.Env = slices.Concat(env, d.Settings.Env)
}
