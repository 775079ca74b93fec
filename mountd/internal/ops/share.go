package ops

import (
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/wire"
)

func shareRows() []Operation {
	return []Operation{
		row(Share{}, Administering),
		row(Unshare{}, Administering),
	}
}

// Share mounts a folder of the host in the guest, in place of any share there.
type Share struct {
	On
	wire.Share
}

func (r Share) run(c *call) (wire.Done, error) {
	if r.Host == "" || r.Guest == "" {
		return done(errMissing("host or guest"))
	}
	return done(c.features.Shares.Add(c.ctx, c.sandbox, sandbox.Share(r.Share)))
}

// Unshare ends the share at a guest's folder.
type Unshare struct {
	On
	Guest string `json:"guest"`
}

func (r Unshare) run(c *call) (wire.Done, error) {
	if r.Guest == "" {
		return done(errMissing("guest"))
	}
	return done(c.features.Shares.Remove(c.ctx, c.sandbox, r.Guest))
}
