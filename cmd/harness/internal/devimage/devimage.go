// Package devimage picks the image of a sandbox that is made for an agent, when
// nobody has named one. That is dev, and debian where dev can't serve.
package devimage

import (
	"context"
	"slices"
	"strings"

	"harness/mountd"
	"harness/mountd/image"
	"harness/mountd/wire"
)

// Plain is the image that stands in for dev.
const Plain = "debian"

// formerPlain is what release 599b804 called debian, and all that its cache has.
const formerPlain = "debian12"

// minDisk is the smallest disk that holds dev and leaves room to work.
const minDisk = 2 << 30

// A Cache lists the images that a daemon has ready.
type Cache interface {
	Images(context.Context) ([]wire.Image, error)
}

// Create calls create with the image to use, given the size of disk that was asked
// for, if any. If that is not dev, the sandbox's notes say why.
func Create(ctx context.Context, cache Cache, disk string, create func(image string) (wire.Sandbox, error)) (wire.Sandbox, error) {
	plain, why := Plain, "dev needs a disk of 2G"
	// The daemon says what is wrong with a size that can't be read.
	if size, err := mountd.ParseSize(disk); err != nil || size == 0 || size >= minDisk {
		box, err := create(image.Dev)
		if err == nil {
			return box, nil
		}
		plain = standIn(ctx, cache)
		if plain == "" {
			return box, err
		}
		why = "dev could not be built; harness setup tries again: " + err.Error()
	}
	box, err := create(plain)
	box.Notes = append(box.Notes, "its image is "+plain+", which has no Python, Node or compiler, as "+why)
	return box, err
}

// standIn returns the Debian of a host that has been offline since before there was
// dev, or "". There, a create that failed has not got as far as running anything.
func standIn(ctx context.Context, cache Cache) string {
	images, _ := cache.Images(ctx) // if it won't say, the first failure stands
	if slices.ContainsFunc(images, isDev) {
		return ""
	}
	for _, name := range []string{Plain, formerPlain} {
		if slices.ContainsFunc(images, func(i wire.Image) bool { return i.Name == name }) {
			return name
		}
	}
	return ""
}

// isDev also knows dev with capabilities, which may be built without dev itself.
func isDev(i wire.Image) bool { return strings.HasPrefix(i.Name+"+", image.Dev+"+") }
