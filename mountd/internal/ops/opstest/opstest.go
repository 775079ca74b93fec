// Package opstest runs the operations for a test: every feature, on the core of
// package coretest. Its guests have no network, terminal or shared folder.
package opstest

import (
	"path/filepath"
	"slices"
	"testing"

	"harness/mountd/internal/core/coretest"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature"
	"harness/mountd/internal/feature/egress"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/token"
	"harness/mountd/wire"
)

// An Env is a daemon without its views. It does not outlast a Restart.
type Env struct {
	*coretest.Env
	Features *feature.Set
	Tokens   *token.Store
	Ops      *ops.Service
}

// New starts one on an empty home. Its default network policy is none.
func New(t testing.TB, limits ops.Limits) *Env {
	t.Helper()
	e := &Env{}
	t.Cleanup(func() { // after the host's
		if e.Features != nil {
			e.Must(e.Features.Close())
		}
	})
	var err error
	e.Env = coretest.New(t, coretest.Options{Extensions: func(host *sandbox.Host) []sandbox.Extension {
		if e.Features, err = feature.Open(host, feature.Config{Net: egress.Policy{Mode: egress.None}}); err != nil {
			t.Fatal(err)
		}
		return e.Features.Extensions()
	}})
	t.Cleanup(e.Features.Agents.Close)
	e.Tokens, err = token.Open(filepath.Join(e.Host.Dir, "tokens.json"))
	e.Must(err)
	e.Ops = ops.New(ops.Config{Host: e.Host, Features: e.Features, Tokens: e.Tokens, Limits: limits})
	return e
}

// Small asks for the smallest sandbox, with more keys as KEY, VALUE, ….
func Small(name string, more ...string) wire.Create {
	shape := coretest.Shape()
	keys := wire.Keys{"image": {shape.Image}, "memory": {sandbox.FormatSize(shape.Memory)}, "disk": {sandbox.FormatSize(shape.Disk)}}
	for pair := range slices.Chunk(more, 2) {
		keys.Add(pair[0], pair[1])
	}
	return wire.Create{Name: name, Keys: keys}
}
