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

// minDisk is the smallest disk that holds dev and leaves room to work.
const minDisk = 2 << 30

// A Cache lists the images that a daemon has ready.
type Cache interface {
	Images(context.Context) ([]wire.Image, error)
}

// Create calls create with the image to use, given the size of disk that was asked
// for, if any. If that is not dev, the sandbox's notes say why.
func Create(ctx context.Context, cache Cache, disk string, create func(image string) (wire.Sandbox, error)) (wire.Sandbox, error) {
	why := "dev needs a disk of 2G"
	// The daemon says what is wrong with a size that can't be read.
	if size, err := mountd.ParseSize(disk); err != nil || size == 0 || size >= minDisk {
		box, err := create(image.Dev)
		if err == nil || !hasOnlyPlain(ctx, cache) {
			return box, err
		}
		why = "dev could not be built; harness setup tries again: " + err.Error()
	}
	box, err := create(Plain)
	box.Notes = append(box.Notes, "its image is debian, which has no Python, Node or compiler, as "+why)
	return box, err
}

// hasOnlyPlain is true of a host that has been offline since before there was dev.
// There, a create that failed has not got as far as running anything.
func hasOnlyPlain(ctx context.Context, cache Cache) bool {
	images, _ := cache.Images(ctx) // if it won't say, the first failure stands
	return slices.ContainsFunc(images, isPlain) && !slices.ContainsFunc(images, isDev)
}

func isPlain(i wire.Image) bool { return i.Name == Plain }

// isDev also knows dev with capabilities, which may be built without dev itself.
func isDev(i wire.Image) bool { return strings.HasPrefix(i.Name+"+", image.Dev+"+") }
