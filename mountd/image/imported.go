package image

import (
	"context"
	"os"
	"path/filepath"
	"syscall"

	reference "github.com/google/go-containerregistry/pkg/name"

	"harness/fs"
)

// IsPath reports whether an image's name is a path, and so reads the host's files.
func IsPath(name string) bool { return filepath.IsAbs(name) }

// An origin is an image from elsewhere, as it is now.
type origin struct {
	digest string // names the cache's entry
	stage  func(context.Context, *build, *stage) (record, error)
}

// pathEdition is part of a path's digest. Raising it has paths read again, for
// something more that their entries are to hold.
const pathEdition = 2

// importedPrefix starts the names of entries that are known by their digest.
const importedPrefix = "sha256-"

func (c Cache) importedEntry(name, digest string) (entry, error) {
	e, err := c.entry(importedPrefix + filepath.Base(digest))
	// It may come from private files or a private registry.
	e.name, e.access = name, 0o700
	return e, err
}

// canonical returns the one spelling of a path or reference that the cache
// uses. The reference is nil for a path.
func canonical(name string) (string, reference.Reference, error) {
	if IsPath(name) {
		return filepath.Clean(name), nil, nil
	}
	ref, err := parseReference(name)
	if err != nil {
		return "", nil, err
	}
	return ref.Name(), ref, nil
}

// imported returns the record of a path or a reference, importing it if need be.
func (c Cache) imported(ctx context.Context, name string) (record, error) {
	key, ref, err := canonical(name)
	if err != nil {
		return record{}, err
	}
	known, _ := c.readAlias(key) // an unreadable one is written anew
	var from origin
	if ref == nil {
		from, err = pathOrigin(ctx, key)
	} else if from = c.cached(ref, known); from.digest == "" {
		from, err = pull(ctx, ref)
	}
	if err != nil {
		return record{}, err
	}
	e, err := c.importedEntry(name, from.digest)
	if err != nil {
		return record{}, err
	}
	rec, err := e.ensure(ctx, from.build)
	if err != nil {
		return rec, err
	}
	now := alias{Name: name, Digest: from.digest}
	if known.Digest == from.digest {
		now.User = known.User
	}
	if rec.User == nil && ref != nil {
		if now.User == nil {
			now.User = c.recallUser(ctx, ref, from.digest)
		}
		rec.User = now.User
	}
	if known.Digest == now.Digest && known.User == now.User {
		return rec, nil
	}
	return rec, c.setAlias(ctx, key, &now)
}

// cached returns the origin of a reference that needs no registry, if it is one.
func (c Cache) cached(ref reference.Reference, known alias) origin {
	digest := known.Digest
	if pinned, ok := ref.(reference.Digest); ok && digest == "" {
		digest = pinned.DigestStr()[len("sha256:"):]
	}
	e, err := c.importedEntry(ref.String(), digest)
	if err == nil {
		_, err = e.read()
	}
	if err != nil {
		return origin{}
	}
	return origin{digest, func(context.Context, *build, *stage) (record, error) {
		return record{}, fs.Errorf(syscall.ESTALE, "it was removed just now: try again")
	}}
}

func pathOrigin(ctx context.Context, path string) (origin, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return origin{}, fs.Errorf(fs.Errno(err), "cannot read the image: %w", err)
	case info.IsDir():
		return folderOrigin(ctx, path)
	case info.Mode().IsRegular():
		return tarballOrigin(path, info)
	}
	return origin{}, fs.Errorf(syscall.EINVAL, "the image %s is neither an archive nor a folder", path)
}

func (from origin) build(ctx context.Context, b *build) (record, error) {
	return b.makeImage(ctx, func(s *stage) (record, error) {
		rec, err := from.stage(ctx, b, s)
		if err == nil {
			rec.Digest, err = from.digest, provision(s, &rec)
		}
		return rec, err
	})
}
