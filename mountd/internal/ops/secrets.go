package ops

import (
	"harness/mountd/internal/feature/secret"
	"harness/mountd/wire"
)

// A request that names no sandbox is about the secrets that all have.
func secretRows() []Operation {
	return []Operation{
		row(Secrets{}, Administering).orAll(),
		row(SetSecret{}, Administering).orAll(),
		row(RemoveSecret{}, Administering).orAll(),
	}
}

func (c *call) secrets() secret.Secrets { return c.features.Secrets.Of(c.sandbox) }

// Secrets lists them, without their values.
type Secrets struct{ On }

func (Secrets) run(c *call) ([]wire.Secret, error) {
	return describeAll(c.secrets().List(), func(s secret.Info) wire.Secret {
		s.Hosts = c.features.Secrets.Vault.HideValues(s.Hosts) // a host may have been given before the value that it is
		return wire.Secret(s)
	}), nil
}

// SetSecret makes or changes a secret. Whoever logs requests must leave its Value out.
type SetSecret struct {
	On
	Name string `json:"name"`
	wire.SetSecret
}

func (r SetSecret) run(c *call) (wire.Done, error) {
	var value []byte
	if r.Value != nil {
		value = append([]byte{}, *r.Value...)
	} else if len(r.Hosts) == 0 {
		return done(errMissing("hosts or value"))
	}
	if err := c.features.Secrets.Vault.CheckMisplaced(r.Name, r.Hosts, value); err != nil {
		return done(err)
	}
	return done(c.secrets().Set(c.ctx, r.Name, r.Hosts, value))
}

// RemoveSecret removes one.
type RemoveSecret struct {
	On
	Name string `json:"name"`
}

func (r RemoveSecret) run(c *call) (wire.Done, error) {
	return done(c.secrets().Remove(c.ctx, r.Name))
}
