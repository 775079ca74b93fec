package image

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"harness/fs"
	"harness/fs/ext4"
	"harness/fs/local"
)

// An Addition is software that is put on top of an image, on the host.
type Addition struct {
	// Name is fit for a file's name.
	Name string
	// Packages are Debian's. Only the images that are Debian can take them.
	Packages []string
	// Fill, if set, fills an empty folder of the host, which becomes Dir in the
	// image and belongs to root. It is called once for each Version.
	Fill         func(ctx context.Context, folder string) error
	Dir, Version string
}

// A part is a tar archive in the cache, from which extended images are made.
type part struct {
	name, version string
	write         func(context.Context, *build, io.Writer) error
}

const partArchive = "files.tar"

func (p part) entryName() string {
	return fmt.Sprintf("part-%s-%.8x", p.name, sha256.Sum256([]byte(p.version)))
}

func extendedKey(name string) string { return "extended " + name }

// Extend returns the named image with additions, building what the cache lacks.
// List and Remove know it as IMAGE+ADDITION+….
func (c Cache) Extend(ctx context.Context, name string, additions []Addition) (Image, error) {
	if len(additions) == 0 {
		return c.Image(ctx, name)
	}
	additions = slices.SortedFunc(slices.Values(additions), func(a, b Addition) int { return strings.Compare(a.Name, b.Name) })
	base, parts, err := c.foundation(ctx, name, additions)
	if err != nil {
		return Image{}, err
	}
	made := alias{Name: name}
	for _, a := range additions {
		if made.Name += "+" + a.Name; a.Fill != nil {
			parts = append(parts, part{a.Name, a.Dir + "\n" + a.Version, a.writeFiles})
		}
	}
	for _, p := range parts {
		made.Parts = append(made.Parts, p.entryName())
	}
	made.Digest = fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, base.Digest, made.Parts)))
	e, err := c.importedEntry(made.Name, made.Digest)
	if err != nil {
		return Image{}, err
	}
	rec, err := e.ensure(ctx, func(ctx context.Context, b *build) (record, error) {
		return b.makeImage(ctx, func(s *stage) (record, error) {
			// A part that is fetched anew may differ, and templates must notice.
			digest, err := c.assemble(ctx, s, base, parts)
			return record{Digest: made.Digest, Version: digest}, err
		})
	})
	if err == nil {
		err = c.rememberExtended(ctx, made)
	}
	return Image{Name: made.Name, Digest: made.Digest + contentMark + rec.Version, Env: base.Env, WorkDir: base.WorkDir, User: base.User, MinDisk: rec.Size}, err
}

// contentMark parts an extended image's digest: its entry's, then its content's.
const contentMark = "."

// foundation returns what lies under the additions' files: an image, or with
// packages a part that holds all of Debian, and an image that has no digest.
func (c Cache) foundation(ctx context.Context, name string, additions []Addition) (Image, []part, error) {
	var packages, askers []string
	for _, a := range additions {
		if len(a.Packages) > 0 {
			packages, askers = append(packages, a.Packages...), append(askers, a.Name)
		}
	}
	if len(packages) == 0 {
		base, err := c.Image(ctx, name)
		return base, nil, err
	}
	r, _ := findRecipe(name)
	if r.debian == nil {
		return Image{}, nil, fs.Errorf(syscall.ENOTSUP, "%s is made of Debian's packages, and cannot be added to the image %.200q; use image=debian or image=dev", askers[0], name)
	}
	whole := *r.debian
	whole.packages = slices.Concat(whole.packages, packages)
	return Image{Env: r.env, User: r.user}, []part{{r.entry + "+" + strings.Join(askers, "+"), strings.Join(packages, " "), whole.write}}, c.renewKernel(ctx, r)
}

// assemble returns a digest of the parts' content.
func (c Cache) assemble(ctx context.Context, s *stage, base Image, parts []part) (string, error) {
	if base.Digest != "" {
		if err := c.stageImage(ctx, s, base); err != nil {
			return "", err
		}
	}
	sum := sha256.New()
	for _, p := range parts {
		e, err := c.entry(p.entryName())
		if err != nil {
			return "", err
		}
		e.name = p.name
		rec, err := e.ensure(ctx, p.build)
		if err != nil {
			return "", err
		}
		fmt.Fprintln(sum, rec.Digest)
		archive, err := os.Open(filepath.Join(e.dir, partArchive))
		if err != nil {
			return "", err
		}
		if err := errors.Join(s.unpack(ctx, archive, false), archive.Close()); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("%.8x", sum.Sum(nil)), nil
}

func (c Cache) stageImage(ctx context.Context, s *stage, img Image) error {
	e, err := c.entryOf(img.Name, img.Digest)
	if err != nil {
		return err
	}
	disk, err := os.Open(filepath.Join(e.dir, baseDisk))
	if err != nil {
		return err
	}
	defer disk.Close()
	filesystem, err := ext4.Open(disk, img.MinDisk)
	if err != nil {
		return err
	}
	return copyTree(ctx, "/", filesystem.Root(), func(header *tar.Header, content io.Reader) error { return s.add(header, content, false) })
}

func (p part) build(ctx context.Context, b *build) (record, error) {
	archive, err := os.Create(filepath.Join(b.out, partArchive))
	if err != nil {
		return record{}, err
	}
	sum := sha256.New()
	err = errors.Join(p.write(ctx, b, io.MultiWriter(archive, sum)), archive.Close())
	return record{Digest: fmt.Sprintf("%x", sum.Sum(nil))}, err
}

func (a Addition) writeFiles(ctx context.Context, b *build, w io.Writer) error {
	b.step("installing")
	folder := filepath.Join(b.scratch, "files")
	if err := os.Mkdir(folder, 0o755); err != nil {
		return err
	}
	if err := a.Fill(ctx, folder); err != nil {
		return err
	}
	root, err := local.Open(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	archive := tar.NewWriter(w)
	err = copyTree(ctx, a.Dir, root, func(header *tar.Header, content io.Reader) error {
		// The host's umask must not shape the image.
		runnable := header.Mode&0o100 != 0
		if header.Mode = 0o644; runnable {
			header.Mode = 0o755
		}
		header.Uid, header.Gid, header.PAXRecords = 0, 0, nil
		err := archive.WriteHeader(header)
		if err == nil && content != nil {
			_, err = io.Copy(archive, content)
		}
		return err
	})
	return errors.Join(err, archive.Close())
}

// rememberExtended lists an extended image, and frees the parts that its last
// build had and this one has not.
func (c Cache) rememberExtended(ctx context.Context, made alias) error {
	known, _ := c.readAlias(extendedKey(made.Name)) // an unreadable one is written anew
	if known.Digest == made.Digest {
		return nil
	}
	outdated := slices.DeleteFunc(known.Parts, func(name string) bool { return slices.Contains(made.Parts, name) })
	return errors.Join(c.setAlias(ctx, extendedKey(made.Name), &made), c.removeParts(ctx, outdated))
}

func (c Cache) removeParts(ctx context.Context, names []string) error {
	for _, name := range names {
		e, err := c.entry(filepath.Base(name))
		if err == nil {
			err = e.remove(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
