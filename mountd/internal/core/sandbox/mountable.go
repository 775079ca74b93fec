package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"harness/cas"
	"harness/mountd/internal/core/machine"
	"harness/vmm"
)

// The host's kernel mounts the disk of a container or of gVisor, and must never be given one that a
// VM's guest or another host wrote. A disk is mountable only if the home has a mark
// for it: an empty file named by the hash of its content. So no commit can claim to
// be, however it came here. A mark that is lost costs only a copy, so none is synced.

// markLife is how long a mark outlives all use of its disk, at the least.
const markLife = 24 * time.Hour

func (h *Host) marksDir() string    { return filepath.Join(h.Dir, "mountable") }
func markName(disk cas.Root) string { return fmt.Sprintf("%s-%d", disk.Hash, disk.Size) }

func (h *Host) mountable(disk cas.Root) bool {
	_, err := os.Stat(filepath.Join(h.marksDir(), markName(disk)))
	return err == nil
}

func (h *Host) markMountable(disk cas.Root) {
	err := os.MkdirAll(h.marksDir(), 0o700)
	if err == nil {
		err = os.WriteFile(filepath.Join(h.marksDir(), markName(disk)), nil, 0o600)
	}
	if err != nil {
		h.Log.Warn("a container's disk will have to be copied before its next boot", "error", err)
	}
	if disk.Hash[0] == 0 { // for one disk in 256
		h.sweepMarks()
	}
}

func (h *Host) sweepMarks() {
	used := map[string]bool{}
	for _, s := range h.List() {
		s.mu.Lock()
		used[markName(s.record.Disk)] = true
		for _, commit := range s.commits {
			used[markName(commit.Disk())] = true
		}
		s.mu.Unlock()
	}
	marks, _ := os.ReadDir(h.marksDir()) // what stays is swept next time
	for _, mark := range marks {
		if used[mark.Name()] {
			continue
		}
		if info, err := mark.Info(); err == nil && time.Since(info.ModTime()) > markLife {
			_ = os.Remove(filepath.Join(h.marksDir(), mark.Name()))
		}
	}
}

// template marks one that is mounted: this host formatted its disk, and only its kernel has written it.
func (h *Host) template(shape Shape, backend string, pin func(machine.Snapshot)) (machine.Snapshot, error) {
	snap, err := h.machines.Template(shape, backend, pin)
	if err == nil && snap.Platform.MountsDisk() {
		h.markMountable(snap.Trees[DiskTree])
	}
	return snap, err
}

func (r *record) mountsDisk() bool { return vmm.Platform{VMM: r.Backend}.MountsDisk() }

// diskIsMountable counts the overlays too, which only the record's back end has written.
func (s *Sandbox) diskIsMountable() bool {
	return s.record.mountsDisk() && s.host.mountable(s.record.Disk)
}

// noteStored is told each tree that the sandbox's own disk is stored as, before the record names it.
func (s *Sandbox) noteStored(disk cas.Root) {
	if s.diskIsMountable() {
		s.host.markMountable(disk)
	}
}

// makeMountable comes before every boot and restore. It replaces a disk that is to be
// mounted with a copy of its files, unless it is mountable. No commit changes. gVisor
// finds its open files again by their paths, so its memory goes with the copy too.
func (s *Sandbox) makeMountable(backend vmm.Backend) (err error) {
	if !backend.Platform().MountsDisk() {
		return nil
	}
	if err := vmm.RoomToMount(s.host.Dir); err != nil || s.diskIsMountable() {
		return err
	}
	c := s.begin()
	defer c.close()
	if err := s.sealDisk(c); err != nil {
		return err
	}
	if c.record.Disk, err = s.host.machines.Rebuild(c.tx, backend, s.disk); err != nil {
		return err
	}
	s.host.markMountable(c.record.Disk)
	if err := c.apply(); err != nil {
		return err
	}
	s.rebaseDisk()
	s.host.noteGarbage()
	return nil
}
