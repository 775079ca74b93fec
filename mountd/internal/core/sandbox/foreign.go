package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"

	"harness/cas"
	"harness/fs"
	"harness/guest"
	"harness/mountd/internal/core/job"
	"harness/vmm"
)

// Limits on what comes from another host.
const (
	maxForeignBranches = 4096
	maxOtherTree       = job.OutputLimit // any but memory, the disk and host state
	maxHostState       = 1 << 30         // in all, since a restore writes them to the host
	maxForeignText     = 4096
)

// CheckBranches refuses names that could not all be branches of one sandbox.
func CheckBranches(branches map[string]cas.Hash) error {
	if len(branches) > maxForeignBranches {
		return fs.Errorf(syscall.E2BIG, "%d branches are too many to travel; the limit is %d", len(branches), maxForeignBranches)
	}
	for name, id := range branches {
		if err := checkBranchName(name); err != nil {
			return err
		}
		if id.IsZero() {
			return fs.Errorf(syscall.EINVAL, "branch %s names no commit", name)
		}
		for at, r := range name {
			if _, taken := branches[name[:at]]; r == '/' && taken {
				return fs.Errorf(syscall.EEXIST, "%s cannot be both a branch and the folder of %s; rename one", name[:at], name)
			}
		}
	}
	return nil
}

// CheckCommit refuses a commit from another host that this one must not keep.
// It reads none of its trees.
func CheckCommit(id cas.Hash, stored cas.Commit) error {
	var snap snapshot
	err := json.Unmarshal(stored.Meta, &snap)
	if err := checkFormat("commit "+Short(id), snap.Format); snap.Format != 0 && err != nil {
		return err
	}
	if snap.Trees = stored.Trees; err == nil {
		err = snap.checkForeign()
	}
	if year := stored.Time.Year(); err == nil && (year < 1970 || year > 9999) {
		err = fmt.Errorf("it is of the year %d", year)
	}
	if err != nil {
		return fs.Errorf(syscall.EINVAL, "commit %s is refused: %.300s", Short(id), err.Error())
	}
	return nil
}

func (s snapshot) checkForeign() error {
	shape, err := s.Shape.Checked()
	driver, known := vmm.Lookup(s.Platform.VMM)
	switch _, hasState := s.Trees[StateTree]; {
	case s.Format != format:
		return errors.New("it does not describe a machine")
	case err != nil:
		return err
	case shape.Memory != s.Shape.Memory || shape.Disk != s.Shape.Disk || s.Trees[DiskTree].Size != shape.Disk:
		return errors.New("its disk or memory is not of a size that a machine can have")
	case s.HasMemory() && (s.Trees[MemoryTree].Size != shape.Memory || !hasState):
		return errors.New("its memory does not fit its machine")
	case s.HasMemory() && (!known || driver.SharesKernel):
		// Memory picks its back end, and must not pick a weaker one than a VM.
		return fmt.Errorf("its memory is said to be of %.40q", s.Platform.VMM)
	}
	p := s.Platform
	for _, text := range append([]string{shape.Image, shape.WorkDir, shape.Home, s.Kernel, p.VMM, p.Version, p.Accel, p.CPU, p.Features, p.HostKernel, p.KernelSeries}, s.Shape.Capabilities...) {
		if len(text) > maxForeignText || strings.ContainsFunc(text, func(r rune) bool { return r < ' ' }) {
			return fmt.Errorf("it has %.40q for a name", text)
		}
	}
	for _, pair := range shape.Env {
		if strings.Contains(pair, "\x00") {
			return errors.New("its environment has a NUL byte")
		}
	}
	room := int64(maxHostState)
	for _, name := range slices.Sorted(maps.Keys(s.Trees)) {
		switch size := s.Trees[name].Size; {
		case strings.HasPrefix(name, hostStateTrees):
			if room -= size; room < 0 {
				return fmt.Errorf("its agents' sessions have over %s, which is the limit", FormatSize(maxHostState))
			}
		case name != MemoryTree && name != DiskTree && size > maxOtherTree:
			return fmt.Errorf("its %.80q has %d bytes", name, size)
		}
	}
	return job.CheckSaved(s.Jobs, s.Trees, func(size guest.Size) bool {
		_, err := TerminalSize(int(size.Cols), int(size.Rows))
		return err == nil
	})
}

// Shape returns what the commit's machine is made of.
func (c *Commit) Shape() Shape { return c.snapshot.Shape }
