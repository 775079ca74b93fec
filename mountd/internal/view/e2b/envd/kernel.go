package envd

import (
	"bytes"
	"io"
	"path"
	"strconv"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/view/e2b/call"
	"harness/mountd/wire"
)

// Some of the kernel's files never end, or wait for more.
const (
	maxKernelFile    = 4 << 20
	kernelPatienceMS = 30_000
)

func isKernels(name string) bool {
	name = path.Clean(name)
	return strings.HasPrefix(name, "/proc/") || strings.HasPrefix(name, "/sys/")
}

// readKernels reads a file in /proc or /sys, which only a command may.
func readKernels(c *call.Call, name string) (io.ReadSeekCloser, error) {
	const script, missing = `[ -e "$1" ] || exit 44; exec head -c "$2" "$1"`, 44
	result, err := call.Ask(c, ops.Exec{On: c.On(), Exec: wire.Exec{User: "root", Cwd: "/", TimeoutMS: kernelPatienceMS,
		Command: wire.Command{Args: []string{"/bin/sh", "-c", script, "sh", name, strconv.Itoa(maxKernelFile + 1)}}}})
	content := result.StdoutBase64
	if content == nil {
		content = []byte(result.Stdout)
	}
	switch {
	case err != nil:
		return nil, err
	case result.ExitCode == missing:
		return nil, fs.Errorf(syscall.ENOENT, "path %.200q does not exist", name)
	case result.TimedOut || len(content) > maxKernelFile:
		return nil, fs.Errorf(syscall.EFBIG, "%.200q did not end in time, or within %s; read it with a command", name, sandbox.FormatSize(maxKernelFile))
	case result.ExitCode != 0:
		return nil, fs.Errorf(syscall.EINVAL, "%.200q cannot be read: %.300s", name, strings.TrimSpace(result.Stderr))
	}
	return inMemory{bytes.NewReader(content)}, nil
}

type inMemory struct{ *bytes.Reader }

func (inMemory) Close() error { return nil }
