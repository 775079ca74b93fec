package image

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	reference "github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"harness/fs"
)

// parseReference takes only what is plainly meant for a registry, so that a
// mistyped name or a relative path is never sent to one.
func parseReference(text string) (reference.Reference, error) {
	isFile := regexp.MustCompile(`^[.~]|^[^:]*\.(tar|tgz|gz|zst|xz)$|[:/]$`).MatchString(text)
	ref, err := reference.ParseReference(text)
	if err != nil || isFile || !strings.ContainsAny(text, ":@/") {
		return nil, fs.Errorf(syscall.ENOENT, "there is no image %q: use %s, a reference with a tag, digest or slash (ubuntu:24.04), or the absolute path of an archive or folder",
			text, strings.Join(BuiltIn(), ", "))
	}
	if isLoopback(ref.Context().RegistryStr()) {
		return reference.ParseReference(text, reference.Insecure)
	}
	return ref, nil
}

func isLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	address, err := netip.ParseAddr(host)
	return host == "localhost" || (err == nil && address.IsLoopback())
}

// A tlsOnly transport allows plain HTTP only from a loopback registry to
// loopback. The library alone would allow it to private addresses too.
type tlsOnly struct {
	registry string
	next     http.RoundTripper
}

func (t tlsOnly) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Scheme == "https" || (isLoopback(t.registry) && isLoopback(r.URL.Host)) {
		return t.next.RoundTrip(r)
	}
	if r.Body != nil {
		r.Body.Close()
	}
	return nil, fs.Errorf(syscall.EPROTO, "%s must use HTTPS: plain HTTP is only for registries on loopback", r.URL.Host)
}

// openRemote asks the registry what ref stands for now.
func openRemote(ctx context.Context, ref reference.Reference) (v1.Image, error) {
	client := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         remote.DefaultTransport.(*http.Transport).DialContext,
		TLSHandshakeTimeout: 15 * time.Second, ResponseHeaderTimeout: time.Minute, IdleConnTimeout: 10 * time.Second,
	}
	return remote.Image(ref, remote.WithContext(ctx), remote.WithUserAgent("harness"),
		remote.WithAuthFromKeychain(authn.DefaultKeychain),
		remote.WithPlatform(v1.Platform{OS: guestOS, Architecture: guestArch}),
		remote.WithTransport(tlsOnly{ref.Context().RegistryStr(), client}))
}

func pull(ctx context.Context, ref reference.Reference) (origin, error) {
	img, err := openRemote(ctx, ref)
	if err != nil {
		return origin{}, explainPull(ref, err)
	}
	digest, err := img.Digest()
	if err != nil {
		return origin{}, explainPull(ref, err)
	}
	return origin{digest.Hex, func(ctx context.Context, b *build, s *stage) (record, error) {
		rec, err := download(ctx, b, s, img)
		return rec, explainPull(ref, err)
	}}, nil
}

func download(ctx context.Context, b *build, s *stage, img v1.Image) (record, error) {
	manifest, err := img.Manifest()
	if err != nil {
		return record{}, err
	}
	var layers []blob
	var size int64
	for _, layer := range manifest.Layers {
		if size += min(max(layer.Size, 0), maxImageBytes+1); size > maxImageBytes {
			return record{}, errTooLarge()
		}
		if layer.Size < 0 || len(layer.URLs) > 0 {
			return record{}, fs.Errorf(syscall.EINVAL, "the image has a layer that is not in its registry")
		}
		layers = append(layers, func() (io.ReadCloser, error) {
			found, err := img.LayerByDigest(layer.Digest)
			if err != nil {
				return nil, err
			}
			return found.Compressed()
		})
	}
	return applyLayers(ctx, b, s, configOf(img, manifest), layers)
}

func configOf(img v1.Image, manifest *v1.Manifest) blob {
	return func() (io.ReadCloser, error) {
		if manifest.Config.Size < 0 || manifest.Config.Size > maxJSON {
			return nil, fs.Errorf(syscall.EFBIG, "an image's description may be at most %d MiB", maxJSON>>20)
		}
		text, err := img.RawConfigFile()
		return io.NopCloser(bytes.NewReader(text)), err
	}
}

func explainPull(ref reference.Reference, err error) error {
	var refusal *transport.Error
	switch {
	case err == nil:
		return nil
	case !errors.As(err, &refusal):
	case refusal.StatusCode == http.StatusNotFound:
		return fs.Errorf(syscall.ENOENT, "the registry has no image %s: check its name and tag", ref)
	case refusal.StatusCode == http.StatusUnauthorized || refusal.StatusCode == http.StatusForbidden:
		return fs.Errorf(syscall.EACCES, "the registry refuses %s: check its name, or run docker login %s", ref, ref.Context().RegistryStr())
	}
	return fs.Errorf(fs.Errno(err), "cannot pull %s: %w", ref, err)
}
