package guest

import (
	"context"
	"fmt"
	"slices"

	"harness/guest/internal/protocol"
)

// Trust makes the guest's programs trust a certificate authority, and returns
// variables that jobs need for that. Roots, which must include it, are for a guest
// that has none of its own. Both are PEM, and nil for both ends the trust.
func (c *Client) Trust(ctx context.Context, authority, roots []byte) (env []string, err error) {
	const aptFile = "apt.conf"
	bundle := protocol.TrustDir + "/" + protocol.BundleLink
	// An older init leaves the guest's stores alone, so all goes by variables.
	if !slices.Contains(c.peer.Features, protocol.FeatureTrust) {
		bundle = FilesDir + "/" + protocol.RootsFile
		for _, name := range []string{"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "PIP_CERT"} {
			env = append(env, name+"="+bundle)
		}
	}
	env = append(env, "APT_CONFIG="+FilesDir+"/"+aptFile)
	apt := fmt.Appendf(nil, "Acquire::https::CaInfo %q;\n", bundle)
	if authority == nil {
		env, apt = nil, nil
	}
	for _, file := range []struct {
		name string
		data []byte
	}{{protocol.RootsFile, roots}, {aptFile, apt}, {protocol.AuthorityFile, authority}} {
		if err := c.PutFile(ctx, file.name, file.data); err != nil {
			return nil, err
		}
	}
	return env, nil
}
