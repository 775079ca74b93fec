//go:build firecracker

package firecracker

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"harness/mountd/rig"
	"harness/vmm"
	"harness/vmm/internal/launch"
)

var recordTo = flag.String("record", "", "write the exchanges to this `folder`")

func TestRealExchanges(t *testing.T) {
	for name, play := range scenarios() {
		t.Run(name, func(t *testing.T) {
			s := realStage(t, 1, smallMemory)
			var seen []*exchange
			start := s.backend.launch
			s.backend.launch = func(spec launch.Spec) (process, error) {
				p, err := start(spec)
				return tappedProcess{p, &seen}, err
			}
			play(t, s)
			if *recordTo == "" {
				return
			}
			// How often a guest refuses before it listens depends on timing.
			seen = slices.CompactFunc(seen, func(a, b *exchange) bool { return *a == *b && a.Received == "" })
			recording, err := json.MarshalIndent(seen, "", "\t")
			check(t, err)
			check(t, os.WriteFile(filepath.Join(*recordTo, name+".json"), append(recording, '\n'), 0o644))
		})
	}
}

type tappedProcess struct {
	process
	seen *[]*exchange
}

func (p tappedProcess) DialUnix(ctx context.Context, name string) (net.Conn, error) {
	conn, err := p.process.DialUnix(ctx, name)
	if err != nil {
		return nil, err
	}
	tapped := tappedConn{conn, &exchange{Socket: name}}
	*p.seen = append(*p.seen, tapped.exchange)
	return tapped, nil
}

type tappedConn struct {
	net.Conn
	*exchange
}

func (c tappedConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.Sent += string(p[:n])
	return n, err
}

func (c tappedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.Received += string(p[:n])
	return n, err
}

func realStage(t testing.TB, cpus int, memory int64) stage {
	b, err := New(t.Context(), Config{})
	check(t, err)
	kernel := rig.Kernel(t)
	return stage{
		backend: b.(*backend),
		kernel:  vmm.Kernel{Image: kernel.Image, Initrd: kernel.Initrd},
		newSpec: func() vmm.Spec {
			return vmm.Spec{
				Dir: t.TempDir(), CPUs: cpus, MemorySize: memory,
				Memory: sparseFile(t, memory).Name(),
				Disk:   rig.Disk(t, "busybox", 128<<20),
				Sink:   holeSink{sparseFile(t, memory), t, memory},
			}
		},
		// The machine has only ever run on zeros, so its capture is all its memory.
		carry: func(from, to vmm.Spec, c vmm.Capture) {
			apply(t, to.Memory, c)
			disk, err := os.ReadFile(from.Disk)
			check(t, err)
			check(t, os.WriteFile(to.Disk, disk, 0o600))
		},
	}
}

func apply(t testing.TB, memory string, c vmm.Capture) {
	file, err := os.OpenFile(memory, os.O_WRONLY, 0)
	check(t, err)
	defer file.Close()
	for _, e := range c.Changed {
		_, err := io.Copy(io.NewOffsetWriter(file, e.Offset), io.NewSectionReader(c.Memory, e.Offset, e.Length))
		check(t, err)
	}
}

func sparseFile(t testing.TB, size int64) *os.File {
	file, err := os.Create(filepath.Join(t.TempDir(), "sparse"))
	check(t, err)
	t.Cleanup(func() { file.Close() })
	check(t, file.Truncate(size))
	return file
}

// A holeSink needs a temporary folder whose holes are exact to the page, as on ext4.
type holeSink struct {
	*os.File
	t    testing.TB
	size int64
}

func (s holeSink) Path() string { return s.Name() }
func (s holeSink) Reset() error { return errors.Join(s.Truncate(0), s.Truncate(s.size)) }

func (s holeSink) Written() (written []vmm.Extent) {
	for end := int64(0); ; {
		start, err := s.Seek(end, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			return written
		}
		check(s.t, err)
		end, err = s.Seek(start, unix.SEEK_HOLE)
		check(s.t, err)
		written = append(written, vmm.Extent{Offset: start, Length: end - start})
	}
}
