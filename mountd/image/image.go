package image

import (
	"context"
	"io"
	"path/filepath"
	"strings"
	"syscall"

	"harness/fs"
)

// Image is a root filesystem from which disks are made.
type Image struct {
	Name string
	// Digest identifies the image's files.
	Digest string
	// Env is the environment of commands, as KEY=VALUE.
	Env []string
	// MinDisk is the size in bytes of the smallest disk that WriteDisk makes.
	MinDisk int64
}

// A recipe makes one image.
type recipe struct {
	name string
	env  []string
	// write sends the root filesystem to w as a tar archive.
	write func(ctx context.Context, b *build, w io.Writer) error
}

const (
	guestPath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	hosts     = "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n"
)

func recipes() []recipe {
	return []recipe{
		{"debian", []string{guestPath, "HOME=/root", "LANG=C.UTF-8"}, writeDebian},
		{"busybox", []string{guestPath, "HOME=/root"}, writeBusybox},
	}
}

// Names lists the images, the default one first.
func Names() []string {
	var names []string
	for _, r := range recipes() {
		names = append(names, r.name)
	}
	return names
}

// Image returns the named image, building it if need be.
func (c Cache) Image(ctx context.Context, name string) (Image, error) {
	r, e, err := c.lookUp(name)
	if err != nil {
		return Image{}, err
	}
	rec, err := e.ensure(ctx, r.build)
	if err != nil {
		return Image{}, err
	}
	return Image{Name: name, Digest: rec.Digest, Env: r.env, MinDisk: rec.Size}, nil
}

func (c Cache) lookUp(name string) (recipe, entry, error) {
	for _, r := range recipes() {
		if r.name == name {
			e, err := c.entry(name)
			return r, e, err
		}
	}
	return recipe{}, entry{}, fs.Errorf(syscall.ENOENT, "there is no image %q: use %s", name, strings.Join(Names(), " or "))
}

func (r recipe) build(ctx context.Context, b *build) (record, error) {
	if err := require(mke2fs(), debugfs(), resize2fs()); err != nil {
		return record{}, err
	}
	var files *stage
	err := pipe(func(w io.Writer) error {
		return r.write(ctx, b, w)
	}, func(archive io.Reader) (err error) {
		files, err = unpack(archive, filepath.Join(b.scratch, "stage"))
		return err
	})
	if err != nil {
		return record{}, err
	}
	b.step("making the filesystem")
	size, err := formatDisk(ctx, files, filepath.Join(b.out, baseDisk))
	return record{Digest: files.digest, Size: size}, err
}
