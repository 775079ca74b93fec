package secret

import (
	"cmp"
	"context"
	"encoding/pem"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"harness/guest"
	"harness/mountd/internal/core/sandbox"
)

// refreshTime bounds the wait for guests after a change. One that misses it is told before its next job.
const refreshTime = 5 * time.Second

// Connect implements sandbox.Extension.
func (v *Service) Connect(ctx context.Context, s sandbox.Handle, client *guest.Client) {
	v.guests.Store(s, client)
	if _, err := v.JobEnv(ctx, s, client); err != nil {
		v.log.Warn("equipping the guest failed", "sandbox", s.Name(), "error", err)
		s.Report(err)
	}
	go func() {
		<-client.Done()
		v.guests.CompareAndDelete(s, client)
	}()
}

// JobEnv makes a guest trust the home's CA if it has secrets, and not otherwise.
// It returns the placeholders, and any variables that the trust needs.
func (v *Service) JobEnv(ctx context.Context, s sandbox.Handle, client *guest.Client) ([]string, error) {
	placeholders := v.Vault.Env(s.ID())
	if len(placeholders) == 0 || s.Info().Settings.Bare {
		return client.Trust(ctx, nil, nil)
	}
	env, err := client.Trust(ctx, v.Vault.CA(), v.trust())
	if err != nil {
		return nil, fmt.Errorf("giving the guest the certificates that its secrets need: %w", err)
	}
	return append(placeholders, env...), nil
}

// refresh tells an owner's running guests of a change, for the programs that run in them already.
func (v *Service) refresh(ctx context.Context, owner string) {
	ctx, cancel := context.WithTimeout(ctx, refreshTime)
	defer cancel()
	var told sync.WaitGroup
	for key, client := range v.guests.Range {
		if s := key.(sandbox.Handle); (owner == All || owner == s.ID()) && s.Info().State == sandbox.Running {
			told.Go(func() { _, _ = v.JobEnv(ctx, s, client.(*guest.Client)) })
		}
	}
	told.Wait()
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
