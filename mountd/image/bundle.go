package image

import (
	"context"
	"io"
	"path"
	"slices"
	"strings"
	"syscall"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"harness/fs"
)

// A bundle opens the files of an archive or a folder, and none outside it.
type bundle func(name string) (io.ReadCloser, error)

func (open bundle) blob(name string) blob {
	return func() (io.ReadCloser, error) { return open(name) }
}

func (open bundle) byDigest(digest v1.Hash) blob {
	return open.blob(path.Join("blobs", digest.Algorithm, digest.Hex))
}

// A savedImage is an entry of the manifest.json that docker save writes.
type savedImage struct {
	Config string
	Layers []string
}

// stage stages the image in the bundle. It reports false, having done nothing,
// for one that is neither an OCI layout nor from docker save.
func (open bundle) stage(ctx context.Context, b *build, s *stage) (rec record, isImage bool, err error) {
	var configuration blob
	var layers []blob
	if saved, err := decodeJSON[[]savedImage](open.blob("manifest.json")); err == nil && len(saved) > 0 && saved[0].Config != "" {
		if slices.ContainsFunc(saved, func(other savedImage) bool { return other.Config != saved[0].Config }) {
			return record{}, true, errSeveral()
		}
		configuration = open.blob(saved[0].Config)
		for _, layer := range saved[0].Layers {
			layers = append(layers, open.blob(layer))
		}
	} else if _, err := decodeJSON[struct{}](open.blob("oci-layout")); err == nil {
		manifest, err := open.manifest(open.blob("index.json"), 0)
		if err != nil {
			return record{}, true, err
		}
		configuration = open.byDigest(manifest.Config.Digest)
		for _, layer := range manifest.Layers {
			layers = append(layers, open.byDigest(layer.Digest))
		}
	} else {
		return record{}, false, nil
	}
	rec, err = applyLayers(ctx, b, s, configuration, layers)
	return rec, true, err
}

func errSeveral() error {
	return fs.Errorf(syscall.EINVAL, "it holds several images: save only one")
}

// manifest follows an index to its one image for the guest's platform.
func (open bundle) manifest(index blob, depth int) (v1.Manifest, error) {
	list, err := decodeJSON[v1.IndexManifest](index)
	if err != nil {
		return v1.Manifest{}, err
	}
	var chosen *v1.Descriptor
	var others []string
	for _, d := range list.Manifests {
		switch {
		case d.Platform != nil && (d.Platform.OS != guestOS || d.Platform.Architecture != guestArch):
			others = append(others, d.Platform.String())
		case chosen == nil:
			chosen = &d
		case chosen.Digest != d.Digest && (depth == 0 || d.Platform == nil):
			return v1.Manifest{}, errSeveral()
		}
	}
	const maxNesting = 4
	switch {
	case chosen == nil && len(others) > 0:
		return v1.Manifest{}, errPlatform(strings.Join(others, ", "))
	case chosen == nil || depth == maxNesting:
		return v1.Manifest{}, fs.Errorf(syscall.EINVAL, "its index leads to no image")
	case chosen.MediaType.IsIndex():
		return open.manifest(open.byDigest(chosen.Digest), depth+1)
	}
	return decodeJSON[v1.Manifest](open.byDigest(chosen.Digest))
}

func errNotInBundle(name string) error {
	return fs.Errorf(syscall.EINVAL, "the image refers to %.200q, which is not a file in it", name)
}
