package remote

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/gzip"

	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/spool"
)

// exportImage writes an OCI image layout of one layer, as a tar archive.
func (r *Remotes) exportImage(name string, commit *sandbox.Commit) Export {
	return func(ctx context.Context, w io.Writer) error {
		// A layer's name and size come before it, so it is made first.
		layer, err := spool.New(r.dir, r.store.Room)
		if err != nil {
			return err
		}
		defer layer.Close()
		plain, packed := sha256.New(), sha256.New()
		zipper, _ := gzip.NewWriterLevel(io.MultiWriter(layer, packed), gzip.BestSpeed)
		if err := cmp.Or(r.exportFiles(commit)(ctx, io.MultiWriter(zipper, plain)), zipper.Close()); err != nil {
			return err
		}

		file := layout{tar: tar.NewWriter(w)}
		blob := v1.Descriptor{MediaType: types.OCILayer, Size: layer.Size(), Digest: digestOf(packed.Sum(nil))}
		file.add("oci-layout", []byte(`{"imageLayoutVersion":"1.0.0"}`))
		file.copy(blobPath(blob), blob.Size, layer.Reader())
		shape := commit.Shape()
		config := file.addBlob(types.OCIConfigJSON, marshal(v1.ConfigFile{Architecture: "amd64", OS: "linux", Created: v1.Time{Time: commit.Time},
			RootFS: v1.RootFS{Type: "layers", DiffIDs: []v1.Hash{digestOf(plain.Sum(nil))}},
			Config: v1.Config{Env: shape.Env, User: shape.User, WorkingDir: shape.StartDir(), Cmd: []string{"/bin/sh"},
				Labels: map[string]string{"org.opencontainers.image.revision": commit.ID.String()}}}))
		manifest := file.addBlob(types.OCIManifestSchema1,
			marshal(v1.Manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Config: config, Layers: []v1.Descriptor{blob}}))
		repository, tag := repositoryOf(name), sandbox.Short(commit.ID)
		manifest.Annotations = map[string]string{"org.opencontainers.image.ref.name": tag,
			"io.containerd.image.name": "docker.io/library/" + repository + ":" + tag}
		file.add("index.json", marshal(v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: []v1.Descriptor{manifest}}))
		// docker load may read this one alone.
		file.add("manifest.json", marshal([]dockerManifest{{blobPath(config), []string{repository + ":" + tag}, []string{blobPath(blob)}}}))
		if file.err != nil {
			return file.err
		}
		return file.tar.Close()
	}
}

type dockerManifest struct {
	Config           string
	RepoTags, Layers []string
}

var separators = regexp.MustCompile(`[^a-z0-9]+`)

// repositoryOf spells a sandbox's name as an image's must be.
func repositoryOf(name string) string {
	return strings.Trim(separators.ReplaceAllString(strings.ToLower(name), "-"), "-")
}

func digestOf(sum []byte) v1.Hash { return v1.Hash{Algorithm: "sha256", Hex: fmt.Sprintf("%x", sum)} }

func blobPath(d v1.Descriptor) string { return "blobs/sha256/" + d.Digest.Hex }

// marshal is for the image's own types, all of which JSON can hold.
func marshal[T any](value T) []byte {
	text, _ := json.Marshal(value)
	return text
}

// A layout writes nothing more after its first error.
type layout struct {
	tar *tar.Writer
	err error
}

func (l *layout) copy(name string, size int64, content io.Reader) {
	if l.err == nil {
		l.err = l.tar.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: name, Size: size, Mode: 0o644})
	}
	if l.err == nil {
		_, l.err = io.Copy(l.tar, content)
	}
}

func (l *layout) add(name string, content []byte) {
	l.copy(name, int64(len(content)), bytes.NewReader(content))
}

func (l *layout) addBlob(kind types.MediaType, content []byte) v1.Descriptor {
	sum := sha256.Sum256(content)
	d := v1.Descriptor{MediaType: kind, Size: int64(len(content)), Digest: digestOf(sum[:])}
	l.add(blobPath(d), content)
	return d
}
