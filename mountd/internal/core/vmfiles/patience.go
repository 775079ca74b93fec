package vmfiles

import (
	"context"
	"errors"
	"syscall"
	"time"

	"harness/fs"
)

// mustWait tells the errors that a guest is made to wait out: the host's disk is
// full, or a clone's remote is away. Its memory and filesystem would not survive them.
func mustWait(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EHOSTUNREACH)
}

// A patientFile's reads wait for as long as a machine is served with it.
type patientFile struct {
	fs.File
	served func() bool
}

func (f *Files) patient(name string, file fs.File) fs.Node {
	return patientFile{file, func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		return f.files[name] != nil
	}}
}

func (f patientFile) Open(ctx context.Context, flags int) (fs.Handle, error) {
	handle, err := f.File.Open(ctx, flags)
	if err != nil {
		return nil, err
	}
	return patientHandle{handle, f.served}, nil
}

type patientHandle struct {
	fs.Handle
	served func() bool
}

func (h patientHandle) Read(ctx context.Context, p []byte, off int64) (int, error) {
	for {
		n, err := h.Handle.Read(ctx, p, off)
		if !mustWait(err) || !h.served() {
			return n, err
		}
		// A signal to the VMM must not end the wait, or it would see an error.
		time.Sleep(500 * time.Millisecond)
	}
}
