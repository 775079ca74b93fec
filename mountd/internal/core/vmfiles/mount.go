package vmfiles

import (
	"log/slog"
	"os"

	"harness/cas"
	"harness/fs/fuse"
)

// readAhead is how much memory one page fault loads. A restored guest touches
// pages all over, so more would mostly load what it never reads.
const readAhead = 16 << 10

// A Mount is Files as other processes see them.
type Mount struct {
	*Files
	server *fuse.Server
}

// Open mounts dir, clearing what a killed daemon left there.
func Open(dir string, store *cas.Store, log *slog.Logger) (*Mount, error) {
	if err := fuse.ClearStale(dir); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	files := New(dir, store)
	// Root's VMMs run as users of their own. The home's mode keeps others out.
	server, err := fuse.Mount(dir, files, fuse.Options{
		Name: "harness-vm", AllowOther: os.Geteuid() == 0, MaxReadAhead: readAhead, Log: log})
	if err != nil {
		return nil, err
	}
	return &Mount{files, server}, nil
}

// Close unmounts it.
func (m *Mount) Close() error { return m.server.Unmount() }
