package machine

import (
	"cmp"
	"context"
	"crypto/rand"
	"strings"
	"syscall"

	"harness/fs"
	"harness/guest"
)

// Run runs a command of the daemon's own, which is no job of a
// sandbox, and returns up to limit bytes of its output.
func Run(ctx context.Context, client *guest.Client, command guest.Command, limit int) ([]byte, error) {
	tooSlow := fs.Errorf(syscall.ETIMEDOUT, "the guest did not finish within %s; it may be busy, or short of memory", command.Timeout)
	ctx, cancel := context.WithTimeoutCause(ctx, command.Timeout, tooSlow)
	defer cancel()
	command.ID, command.Dir = "harness/"+rand.Text(), cmp.Or(command.Dir, "/")
	process, err := client.Start(ctx, command)
	if err != nil {
		return nil, err
	}
	defer client.Release(command.ID)
	stdout, stderr := &firstBytes{limit: limit}, &firstBytes{limit: maxComplaint}
	ended := make(chan error, 1)
	go func() {
		exit, err := process.Copy(stdout, stderr)
		switch said := strings.TrimSpace(string(stderr.kept)); {
		case err != nil:
		case exit.TimedOut:
			err = tooSlow
		case exit != guest.Exit{}:
			err = fs.Errorf(syscall.EIO, "it failed in the guest, which said %q", said)
		}
		ended <- err
	}()
	select {
	case err := <-ended:
		return stdout.kept, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

const maxComplaint = 1000

// A firstBytes keeps the start of what is written to it.
type firstBytes struct {
	kept  []byte
	limit int
}

func (f *firstBytes) Write(p []byte) (int, error) {
	f.kept = append(f.kept, p[:min(len(p), f.limit-len(f.kept))]...)
	return len(p), nil
}
