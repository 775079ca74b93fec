package image

import (
	"context"
	"fmt"
	"time"

	reference "github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"harness/guest"
)

// recallTime is how long a host that may be offline waits for a registry that it can do without.
const recallTime = 5 * time.Second

// userOf returns the USER that an image's configuration names.
func userOf(c config) (*string, error) {
	if err := guest.CheckUser(c.Config.User); err != nil {
		return nil, fmt.Errorf("the image's USER: %w", err)
	}
	return &c.Config.User, nil
}

// UserUnknown reports whether an image in the cache runs as root only because its
// registry has yet to be asked for its USER.
func (c Cache) UserUnknown(name string) bool {
	key, ref, err := canonical(name)
	if err != nil || ref == nil {
		return false
	}
	known, err := c.readAlias(key)
	if err != nil || known.User != nil {
		return false
	}
	e, err := c.importedEntry(name, known.Digest)
	if err != nil {
		return false
	}
	rec, err := e.read()
	return err == nil && rec.User == nil
}

// recallUser asks the registry for the USER of an image whose entry was made
// without it. If that fails it returns nil, and the image runs as root as it did.
func (c Cache) recallUser(ctx context.Context, ref reference.Reference, digest string) *string {
	ctx, cancel := context.WithTimeout(ctx, recallTime)
	defer cancel()
	var user *string
	img, err := openRemote(ctx, ref.Context().Digest("sha256:"+digest))
	if err == nil {
		user, err = remoteUser(img)
	}
	if err != nil && c.Progress != nil {
		fmt.Fprintf(c.Progress, "%s: it runs as root until its registry can be asked for its USER (%v)\n", ref, err)
	}
	return user
}

func remoteUser(img v1.Image) (*string, error) {
	manifest, err := img.Manifest()
	if err != nil {
		return nil, err
	}
	described, err := decodeJSON[config](configOf(img, manifest))
	if err != nil {
		return nil, err
	}
	return userOf(described)
}
