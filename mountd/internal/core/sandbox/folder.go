package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"harness/cas"
	"harness/fs"
	"harness/fs/atomicfile"
)

const overlaySuffix = ".overlay"

func overlayName(number uint64) string { return fmt.Sprint(number, overlaySuffix) }

// syncFolders makes the way to every sandbox's folder durable. That comes before
// its first record, so no power cut leaves a record without a folder.
func (h *Host) syncFolders() error {
	return errors.Join(atomicfile.SyncFolder(h.sandboxDir("")), atomicfile.SyncFolder(h.Dir))
}

// lastingOverlays returns the overlays that the disk has now, once their names are
// durable. If it cannot tell, it returns those that are recorded.
func (s *Sandbox) lastingOverlays() []uint64 {
	entries, _ := os.ReadDir(s.diskDir())
	var numbers []uint64
	for _, entry := range entries {
		digits, isOverlay := strings.CutSuffix(entry.Name(), overlaySuffix)
		if n, err := strconv.ParseUint(digits, 10, 64); isOverlay && err == nil && n >= s.record.FirstOverlay && !slices.Contains(s.record.Overlays, n) {
			numbers = append(numbers, n)
		}
	}
	if len(numbers) == 0 || atomicfile.SyncFolder(s.diskDir()) != nil {
		return s.record.Overlays
	}
	return slices.Concat(s.record.Overlays, numbers)
}

// noteOverlays writes to the store only if there is a new one.
func (s *Sandbox) noteOverlays() {
	if numbers := s.lastingOverlays(); len(numbers) > len(s.record.Overlays) {
		s.warnIf(s.update(func(r *record) { r.Overlays = numbers }), "recording the disk's overlays failed")
	}
}

// neededOverlays leaves out those that have been stored since they were recorded.
func (r record) neededOverlays() []uint64 {
	return slices.DeleteFunc(slices.Clone(r.Overlays), func(n uint64) bool { return n < r.FirstOverlay })
}

// missingFrom returns the first path that the sandbox's folder must have and has not, or "".
func (r record) missingFrom(dir string) string {
	if r.Unprovisioned {
		return "" // it is about to be removed
	}
	paths := []string{dir}
	if r.FirstOverlay > 0 { // only a disk that was opened can have been sealed
		paths = append(paths, filepath.Join(dir, "disk"))
	}
	for _, n := range r.neededOverlays() {
		paths = append(paths, filepath.Join(dir, "disk", overlayName(n)))
	}
	for _, path := range paths {
		if _, err := os.Stat(path); errors.Is(err, os.ErrNotExist) {
			return path
		}
	}
	return ""
}

// isBehind reports whether the sandbox's folder has seen a later record.
func (r record) isBehind(dir string) bool {
	l, _ := readLabel(dir)
	return l.FirstOverlay > r.FirstOverlay
}

// checkFolders refuses a home whose store and sandboxes' folders are not of one time.
func (h *Host) checkFolders(repos []cas.Repo) error {
	var missing, newer []string
	known := map[string]bool{}
	for _, repo := range repos {
		id, ours := strings.CutPrefix(repo.Name, sandboxRepos)
		if !ours {
			continue
		}
		known[id] = true
		r, err := readRecord(repo)
		if err != nil {
			return fmt.Errorf("loading %s: %w", repo.Name, err)
		}
		if r.isBehind(h.sandboxDir(id)) {
			newer = append(newer, ofSandbox(h.sandboxDir(id), r.Name))
		} else if path := r.missingFrom(h.sandboxDir(id)); path != "" {
			missing = append(missing, ofSandbox(path, r.Name))
		}
	}
	folders, _ := os.ReadDir(h.sandboxDir("")) // if it is missing, so is each
	for _, folder := range folders {
		if dir := h.sandboxDir(folder.Name()); !known[folder.Name()] {
			if l, labelled := readLabel(dir); labelled {
				newer = append(newer, ofSandbox(dir, l.Name))
			}
		}
	}
	switch {
	case len(newer) > 0:
		return fs.Errorf(syscall.EIO, "the store is older than %s; put the newer store back, or run harness repair to set aside what this one does not know", firstFew(newer))
	case len(missing) > 0:
		return fs.Errorf(syscall.EIO, "the home has lost %s, where uncommitted writes are kept; put that back, or run harness repair to go on without it", firstFew(missing))
	}
	return nil
}

func ofSandbox(path, name string) string {
	return fmt.Sprintf("%s (sandbox %s)", path, cmp.Or(name, "unknown"))
}

func firstFew(all []string) string {
	const most = 5
	if len(all) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(all[:most], ", "), len(all)-most)
	}
	return strings.Join(all, ", ")
}
