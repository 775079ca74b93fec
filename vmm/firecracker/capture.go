package firecracker

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"harness/vmm"
)

const (
	// maxState is far above the state of the largest machine.
	maxState = 16 << 20
	// staleAbove is the private memory that is worth a new VMM. Captures do
	// not grow with it, so a swap only gives memory back to the host.
	staleAbove = 256 << 20
)

// A snapshot is a pause and the dump after it. The two are never parted: in
// 1.16.1 a resume blocks vsock until the guest acknowledges a reset, and only
// a dump, even one that fails, sends that reset.
type snapshot struct {
	done     chan struct{}
	pauseErr error
	dumpErr  error
}

// Capture leaves no disk write in flight because the drive is synchronous and
// runs on the thread that answers the pause. Even when it fails, LinkLost is
// set if the link must be dialled again.
func (m *machine) Capture(ctx context.Context) (vmm.Capture, error) {
	switch {
	case m.spec.Sink == nil:
		return vmm.Capture{}, fmt.Errorf("this machine has no sink to capture into: %w", syscall.EINVAL)
	case m.pause != nil:
		return vmm.Capture{}, fmt.Errorf("this machine is paused already; resume it first: %w", syscall.EBUSY)
	}
	m.captured = false
	if err := ctx.Err(); err != nil {
		return vmm.Capture{}, err
	}
	s := &snapshot{done: make(chan struct{})}
	m.pause = s
	go m.take(context.WithoutCancel(ctx), s)

	lost := vmm.Capture{LinkLost: true}
	if err := s.wait(ctx); err != nil {
		return lost, err
	}
	if s.dumpErr != nil {
		return lost, s.dumpErr
	}
	state, err := readState(m.spec.Dir)
	if err != nil {
		return lost, err
	}
	zeroed, err := m.zeroed()
	if err != nil {
		return lost, fmt.Errorf("can't tell which memory the guest gave back: %w", err)
	}
	m.captured = true
	return vmm.Capture{
		State:    state,
		Changed:  m.spec.Sink.Written(),
		Memory:   m.spec.Sink,
		Zeroed:   zeroed,
		Stale:    m.regions == nil || privateMemory(m.Pid()) > staleAbove,
		LinkLost: true,
	}, nil
}

// take outlives a Capture that gave up. It ends with the VMM at the latest.
func (m *machine) take(ctx context.Context, s *snapshot) {
	defer close(s.done)
	if s.pauseErr = m.call(ctx, runState{"Paused"}); s.pauseErr != nil {
		return
	}
	// The reset reaches only the guest; the host's reader would wait for ever.
	m.replaceLink(nil)

	// A dump that fails late has cleared the dirty log and has not marked the
	// virtio queues again, so only a full one can follow it.
	dump := createSnapshot{Type: "Diff", State: stateFile, Memory: sinkFile}
	if m.logUnsure {
		dump.Type = "Full"
	}
	s.dumpErr = m.call(ctx, dump)
	m.logUnsure = s.dumpErr != nil
}

// wait returns nil once the machine is paused and the dump has been tried.
func (s *snapshot) wait(ctx context.Context) error {
	select {
	case <-s.done:
		return s.pauseErr
	case <-ctx.Done():
		return fmt.Errorf("waiting for firecracker's snapshot: %w", ctx.Err())
	}
}

func (m *machine) Resume(ctx context.Context) error {
	if m.pause == nil {
		// Resuming a running machine would block vsock as well.
		return nil
	}
	if err := m.pause.wait(ctx); err != nil {
		return err
	}
	m.pause = nil
	return m.call(ctx, runState{"Resumed"})
}

// Stored empties the sink. Until then each diff is merged into the earlier
// ones, whose pages the VMM has already forgotten.
func (m *machine) Stored() error {
	if !m.captured {
		return nil
	}
	m.captured = false
	return m.spec.Sink.Reset()
}

// readState reads the state file. The VMM can write to its folder, so the file
// may be a link, a pipe or endless.
func readState(dir string) ([]byte, error) {
	file, err := os.OpenFile(filepath.Join(dir, stateFile), os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, fmt.Errorf("reading firecracker's state: %w", err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() == 0 || info.Size() > maxState {
		return nil, fmt.Errorf("firecracker left no usable state file: %w", syscall.EIO)
	}
	state := make([]byte, info.Size())
	_, err = io.ReadFull(file, state)
	return state, err
}

// privateMemory is the bytes that a process shares with no file, or 0 if that
// can't be learned: it only informs advice.
func privateMemory(pid int) int64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	var total int64
	for line := range strings.Lines(string(status)) {
		if f := strings.Fields(line); len(f) == 3 && (f[0] == "RssAnon:" || f[0] == "VmSwap:") {
			kib, _ := strconv.ParseInt(f[1], 10, 64)
			total += kib << 10
		}
	}
	return total
}
