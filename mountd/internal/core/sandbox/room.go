package sandbox

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"

	"harness/cas"
	"harness/fs"
	"harness/mountd/internal/core/machine"
	"harness/vmm"
)

// A full disk is no state of a sandbox. It is looked for whenever somebody asks,
// so it shows at once, and is gone as soon as there is room.

func lacksRoom(err error) bool { return errors.Is(err, syscall.ENOSPC) }

// full says why the host's disk has no room for a machine of that back end, or is nil.
func (h *Host) full(backend string) error {
	err := h.Store.Room()
	if err == nil && (vmm.Platform{VMM: backend}).MountsDisk() {
		err = vmm.RoomToMount(h.Dir)
	}
	if !lacksRoom(err) {
		return nil
	}
	return fmt.Errorf("the host's disk is full: %w", err)
}

func (info Info) withRoom(h *Host) Info {
	if info.Status == Ready || info.lackedRoom {
		info.Status, info.Failure = Ready, h.full(info.Backend)
		if info.Failure != nil {
			info.Status = Broken
		}
	}
	return info
}

// Refusal is what err shows: the last refusal, and a line for as long as the disk is full.
func (s *Sandbox) Refusal() string {
	return withLine(s.LastRefusal.Refusal(), s.host.full(s.infoByState().Backend))
}

// Refusal is that for the daemon's own err.
func (h *Host) Refusal() string { return withLine(h.LastRefusal.Refusal(), h.full("")) }

func withLine(text string, err error) string {
	if err == nil {
		return text
	}
	return strings.TrimLeft(strings.TrimRight(text, "\n")+"\n"+err.Error(), "\n")
}

// A refuser is a file server that may refuse a write, where a VM's would wait for room.
type refuser interface {
	Refused(*cas.View) <-chan struct{}
}

// endIfRefused ends a container once its disk takes no more writes, as only a
// boot makes its filesystem writable again. The caller holds the command lock.
func (s *Sandbox) endIfRefused(m *machine.Machine) {
	files, ok := s.host.Files.(refuser)
	if !ok {
		return
	}
	refused := files.Refused(s.disk)
	go func() {
		select {
		case <-refused:
		case <-m.Done():
			return
		}
		_ = s.do(context.Background(), func(context.Context) error {
			if s.machine != m {
				return nil
			}
			s.dropMachine()
			s.jobs.LoseAll()
			return s.fail(fs.Errorf(syscall.ENOSPC,
				"%s was ended, as the host's disk had no room for its writes; with room, its next use boots it with all that it had fsynced", s.Name()))
		})
	}()
}
