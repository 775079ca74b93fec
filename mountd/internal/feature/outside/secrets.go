package outside

import (
	"cmp"
	"context"
	"encoding/pem"
	"fmt"
	"os"
	"slices"

	"harness/guest"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/secret"
)

// Secrets are those of one sandbox, or those that all have.
type Secrets struct {
	vault   *secret.Vault
	sandbox *sandbox.Sandbox
}

// Secrets returns a sandbox's or, for nil, those that all have.
func (w *World) Secrets(s *sandbox.Sandbox) Secrets { return Secrets{w.vault, s} }

func (s Secrets) owner() string {
	if s.sandbox == nil {
		return secret.All
	}
	return s.sandbox.ID()
}

// Set makes or changes one. Nil hosts or a nil value stay as they are.
func (s Secrets) Set(ctx context.Context, name string, hosts []string, value []byte) error {
	set := func() error { return s.vault.Set(s.owner(), name, hosts, value) }
	if s.sandbox == nil {
		return set()
	}
	// In its turn, so that no secret outlasts its sandbox.
	return s.sandbox.Configure(ctx, func(*sandbox.Settings) error { return set() })
}

// Remove removes one.
func (s Secrets) Remove(name string) error { return s.vault.Remove(s.owner(), name) }

// List describes them by name, with those that all have.
func (s Secrets) List() []secret.Info { return s.vault.List(s.owner()) }

const (
	bundleName = "ca-certificates.crt"
	aptName    = "apt.conf"
)

// secretsEnv makes a guest that has secrets trust the home's CA, and returns
// the variables that say so and the placeholders.
func (w *World) secretsEnv(ctx context.Context, s sandbox.Handle, client *guest.Client) ([]string, error) {
	env := w.vault.Env(s.ID())
	if len(env) == 0 {
		return nil, nil
	}
	const bundle = guest.FilesDir + "/" + bundleName
	for _, name := range []string{"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "PIP_CERT"} {
		env = append(env, name+"="+bundle)
	}
	env = append(env, "APT_CONFIG="+guest.FilesDir+"/"+aptName)
	if err := client.PutFile(ctx, bundleName, w.trust()); err != nil {
		return nil, fmt.Errorf("giving the guest the certificates that its secrets need: %w", err)
	}
	return env, client.PutFile(ctx, aptName, fmt.Appendf(nil, "Acquire::https::CaInfo %q;\n", bundle))
}

// trustBundle returns the home's CA and the host's roots. It takes certificates
// alone, as a PEM file may hold a key too.
func trustBundle(ca []byte) []byte {
	rest, _ := os.ReadFile(cmp.Or(os.Getenv("SSL_CERT_FILE"), "/etc/ssl/certs/ca-certificates.crt"))
	bundle := slices.Clone(ca)
	for {
		var block *pem.Block
		if block, rest = pem.Decode(rest); block == nil {
			return bundle
		}
		if block.Type == "CERTIFICATE" {
			bundle = append(bundle, pem.EncodeToMemory(block)...)
		}
	}
}
