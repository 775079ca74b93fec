package image

import (
	"archive/tar"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"path/filepath"
)

// Image is a root filesystem from which disks are made.
type Image struct {
	Name string
	// Digest identifies the image's files.
	Digest string
	// Env is the environment of commands, as KEY=VALUE.
	Env []string
	// WorkDir is where commands start. It exists on the disk, or is empty.
	WorkDir string
	// User is who runs commands, as guest.CheckUser takes it.
	User string
	// MinDisk is the size in bytes of the smallest disk that WriteDisk makes.
	MinDisk int64
}

// A recipe makes one image.
type recipe struct {
	name, entry string
	env         []string
	user        string
	// debian is set if the image is that system, and so can take more packages.
	debian *system
	// write sends the root filesystem to w as a tar archive.
	write func(ctx context.Context, b *build, w io.Writer) error
}

const (
	guestPath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	hosts     = "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n"
)

func recipes() []recipe {
	return []recipe{
		debianRecipe("debian", "debian13b", debianSystem()),
		debianRecipe(Dev, "dev13", devSystem()),
		debianRecipe(Interpreter, "jupyter13", jupyterSystem()),
		debianRecipe("debian12", "debian", system{release: debian12()}),
		{name: "busybox", entry: "busybox", env: []string{guestPath, "HOME=/root"}, write: writeBusybox},
	}
}

func debianRecipe(name, entry string, s system) recipe {
	return recipe{name: name, entry: entry, env: []string{guestPath, "HOME=/root", "LANG=C.UTF-8"}, debian: &s, write: s.write}
}

// Scratch is the image with no files, which is only of use to a Dockerfile. No list shows it.
const Scratch = "scratch"

func findRecipe(name string) (recipe, bool) {
	if name == Scratch {
		return recipe{name: name, entry: name, env: []string{guestPath, "HOME=/root"},
			write: func(_ context.Context, _ *build, w io.Writer) error { return tar.NewWriter(w).Close() }}, true
	}
	for _, r := range recipes() {
		if r.name == name {
			return r, true
		}
	}
	return recipe{}, false
}

func (c Cache) has(name string) bool {
	e, err := c.entry(name)
	if err != nil {
		return false
	}
	_, err = e.read()
	return !errors.Is(err, os.ErrNotExist)
}

// BuiltIn lists the images that harness can build, the default one first.
func BuiltIn() []string {
	var names []string
	for _, r := range recipes() {
		names = append(names, r.name)
	}
	return names
}

// Names lists the built-in images that every host should have, the default one first.
func Names() []string { return []string{"debian", "busybox"} }

// Image returns the named image, building or fetching it if need be. The name
// is one of BuiltIn, a registry's reference that has a tag, digest or slash, or
// the absolute path of an archive or a folder. A reference that the cache knows
// is not looked up again, and a path is read again if its files have changed.
func (c Cache) Image(ctx context.Context, name string) (Image, error) {
	var rec record
	var err error
	if r, ok := findRecipe(name); ok {
		rec, err = c.builtIn(ctx, r)
	} else {
		rec, err = c.imported(ctx, name)
	}
	if err != nil {
		return Image{}, err
	}
	return Image{Name: name, Digest: rec.Digest, Env: rec.Env, WorkDir: rec.WorkDir, User: *cmp.Or(rec.User, new(string)), MinDisk: rec.Size}, nil
}

func (c Cache) builtIn(ctx context.Context, r recipe) (record, error) {
	e, err := c.entry(r.entry)
	if err != nil {
		return record{}, err
	}
	e.name = r.name
	if err := c.renewKernel(ctx, r); err != nil {
		return record{}, err
	}
	rec, err := e.ensure(ctx, r.build)
	rec.Env, rec.User = r.env, &r.user
	return rec, err
}

func (c Cache) entryOf(name, digest string) (entry, error) {
	if r, ok := findRecipe(name); ok {
		return c.entry(r.entry)
	}
	return c.importedEntry(name, digest)
}

func (r recipe) build(ctx context.Context, b *build) (record, error) {
	return b.makeImage(ctx, func(s *stage) (record, error) {
		sum := sha256.New()
		err := pipe(func(w io.Writer) error {
			return r.write(ctx, b, w)
		}, func(archive io.Reader) error {
			return s.unpack(ctx, io.TeeReader(archive, sum), false)
		})
		return record{Digest: hex.EncodeToString(sum.Sum(nil))}, err
	})
}

// makeImage makes a disk of what fill stages.
func (b *build) makeImage(ctx context.Context, fill func(*stage) (record, error)) (record, error) {
	if err := require(mke2fs(), debugfs(), resize2fs()); err != nil {
		return record{}, err
	}
	files, err := newStage(filepath.Join(b.scratch, "stage"))
	if err != nil {
		return record{}, err
	}
	rec, err := fill(files)
	if err != nil {
		return record{}, err
	}
	b.step("making the filesystem")
	rec.Size, err = formatDisk(ctx, files, filepath.Join(b.out, baseDisk))
	return rec, err
}
