package secret

import (
	"cmp"
	"context"
	"encoding/pem"
	"fmt"
	"os"
	"slices"

	"harness/guest"
	"harness/mountd/internal/core/sandbox"
)

const (
	bundleName = "ca-certificates.crt"
	aptName    = "apt.conf"
)

// Connect implements sandbox.Extension.
func (v *Service) Connect(ctx context.Context, s sandbox.Handle, client *guest.Client) {
	if _, err := v.JobEnv(ctx, s, client); err != nil {
		v.log.Warn("equipping the guest failed", "sandbox", s.Name(), "error", err)
		s.Report(err)
	}
}

// JobEnv makes a guest that has secrets trust the home's CA, and returns
// the variables that say so and the placeholders.
func (v *Service) JobEnv(ctx context.Context, s sandbox.Handle, client *guest.Client) ([]string, error) {
	env := v.Vault.Env(s.ID())
	if len(env) == 0 {
		return nil, nil
	}
	const bundle = guest.FilesDir + "/" + bundleName
	for _, name := range []string{"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "PIP_CERT"} {
		env = append(env, name+"="+bundle)
	}
	env = append(env, "APT_CONFIG="+guest.FilesDir+"/"+aptName)
	if err := client.PutFile(ctx, bundleName, v.trust()); err != nil {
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
