package image

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"syscall"

	"harness/fs"
)

const (
	guestOS   = "linux"
	guestArch = "amd64"

	maxJSON = 8 << 20
	maxEnv  = 128 << 10
)

// A config is what a guest can use of an OCI image's configuration.
type config struct {
	OS, Architecture string
	Config           struct {
		Env        []string
		WorkingDir string
		User       string
	}
	RootFS struct {
		DiffIDs []string `json:"diff_ids"`
	}
}

// A blob is a layer or a JSON document, from a registry or an archive.
type blob func() (io.ReadCloser, error)

func decodeJSON[T any](open blob) (value T, err error) {
	r, err := open()
	if err != nil {
		return value, err
	}
	defer r.Close()
	text, err := io.ReadAll(io.LimitReader(r, maxJSON))
	if err != nil {
		return value, err
	}
	if err := json.Unmarshal(text, &value); err != nil {
		return value, fs.Errorf(syscall.EINVAL, "the image's description is damaged or over %d MiB: %w", maxJSON>>20, err)
	}
	return value, nil
}

// applyLayers stages an OCI image, and returns its ENV, WORKDIR and USER.
func applyLayers(ctx context.Context, b *build, s *stage, configuration blob, layers []blob) (record, error) {
	c, err := decodeJSON[config](configuration)
	switch {
	case err != nil:
		return record{}, err
	case (c.OS != "" && c.OS != guestOS) || (c.Architecture != "" && c.Architecture != guestArch):
		return record{}, errPlatform(c.OS + "/" + c.Architecture)
	case len(layers) > maxLayers:
		return record{}, errTooLarge()
	case len(layers) != len(c.RootFS.DiffIDs):
		return record{}, fs.Errorf(syscall.EINVAL, "it has %d layers and describes %d: is it a container image?", len(layers), len(c.RootFS.DiffIDs))
	case len(strings.Join(c.Config.Env, " ")) > maxEnv:
		return record{}, fs.Errorf(syscall.EFBIG, "an image's ENV may be at most %d KiB", maxEnv>>10)
	}
	user, err := userOf(c)
	if err != nil {
		return record{}, err
	}
	for i, layer := range layers {
		b.step(fmt.Sprintf("unpacking layer %d of %d", i+1, len(layers)))
		if err := applyLayer(ctx, s, layer, c.RootFS.DiffIDs[i]); err != nil {
			return record{}, fmt.Errorf("layer %d: %w", i+1, err)
		}
	}
	rec := record{Env: c.Config.Env, User: user}
	if c.Config.WorkingDir != "" {
		rec.WorkDir = path.Join("/", c.Config.WorkingDir)
	}
	return rec, nil
}

func errPlatform(has string) error {
	return fs.Errorf(syscall.ENOEXEC, "the image is for %.200q, and a guest is %s/%s", has, guestOS, guestArch)
}

func applyLayer(ctx context.Context, s *stage, open blob, diffID string) error {
	packed, err := open()
	if err != nil {
		return err
	}
	defer packed.Close()
	return inflate(ctx, packed, func(plain io.Reader) error {
		sum := sha256.New()
		plain = io.TeeReader(plain, sum)
		if err := s.unpack(ctx, plain, true); err != nil {
			return err
		}
		if _, err := io.Copy(io.Discard, plain); err != nil {
			return err
		}
		if fmt.Sprintf("sha256:%x", sum.Sum(nil)) != diffID {
			return fs.Errorf(syscall.EIO, "its content does not match its digest: get the image again")
		}
		return nil
	})
}

// provision adds what a container engine would, and settles the environment.
func provision(s *stage, rec *record) error {
	if _, err := s.folder(rec.WorkDir, true); err != nil {
		return fmt.Errorf("the image's WORKDIR: %w", err)
	}
	for _, m := range []member{
		{Header: tar.Header{Typeflag: tar.TypeDir, Name: "tmp", Mode: 0o1777}},
		{Header: tar.Header{Typeflag: tar.TypeDir, Name: "root", Mode: 0o700}},
		{tar.Header{Typeflag: tar.TypeReg, Name: "etc/hosts", Mode: 0o644, Size: int64(len(hosts))}, hosts},
	} {
		old, err := s.find(m.Name)
		if err == nil && (old == nil || (old.kind() == syscall.S_IFREG && old.size == 0)) {
			err = s.add(&m.Header, strings.NewReader(m.content), false)
		}
		if err != nil {
			return fmt.Errorf("adding /%s: %w", m.Name, err)
		}
	}
	// It names the machine that the image was made on. init provides the guest's own.
	if etc, err := s.folder("etc", false); err == nil && etc != nil {
		delete(etc.names, "hostname")
	}
	// Each setting has to fit on one line of an env file.
	rec.Env = slices.DeleteFunc(rec.Env, func(setting string) bool {
		return strings.Index(setting, "=") < 1 || strings.ContainsAny(setting, "\x00\n")
	})
	for _, fallback := range []string{guestPath, "HOME=/root"} {
		key := fallback[:strings.Index(fallback, "=")+1]
		if !slices.ContainsFunc(rec.Env, func(setting string) bool { return strings.HasPrefix(setting, key) }) {
			rec.Env = append(rec.Env, fallback)
		}
	}
	return nil
}
