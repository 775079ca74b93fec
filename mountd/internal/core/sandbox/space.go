package sandbox

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// The kinds of Part.
const (
	SandboxPart   = "sandbox"   // what no other sandbox and no template holds
	SharedPart    = "shared"    // what several sandboxes hold
	TemplatesPart = "templates" // which sandboxes share too
	BuiltPart     = "built"     // a built image, whoever shares it; with no name, what several of them share
	StepsPart     = "steps"     // what the cached steps of builds hold besides
	DroppedPart   = "dropped"   // what only a sandbox's dropped commits hold
	RemovedPart   = "removed"   // what only removed sandboxes hold; with no name, what several of them share
	GarbagePart   = "garbage"
	OverheadPart  = "overhead" // the store's index, journal, reserve and dead space
	OtherPart     = "other"    // the rest of the home
)

// A Part is some of the home's space. No byte is in two of them.
type Part struct {
	Kind     string
	ID, Name string // of the sandbox, if it is about one
	Bytes    int64
}

// Space accounts for all of the home but the folder skip, and measures the store anew.
func (h *Host) Space(ctx context.Context, skip string) ([]Part, error) {
	use, err := h.measure(ctx)
	if err != nil {
		return nil, err
	}
	var parts, dropped []Part
	store := filepath.Join(h.Dir, "store")
	counted := []string{skip, store}
	for _, s := range h.List() {
		parts, counted = append(parts, Part{SandboxPart, s.id, s.Name(), use.of(sandboxRank, s.id) + Allocated(s.Dir())}), append(counted, s.Dir())
		if bytes := use.of(undoRank, s.id); bytes > 0 || len(s.Dropped()) > 0 {
			dropped = append(dropped, Part{DroppedPart, s.id, s.Name(), bytes})
		}
	}
	parts = append(parts, Part{Kind: SharedPart, Bytes: use.of(sandboxRank, "")}, Part{Kind: TemplatesPart, Bytes: use.of(templateRank, "")})
	parts = slices.Concat(parts, h.builtParts(use), dropped)
	for _, r := range h.ListRemoved() {
		parts, counted = append(parts, Part{RemovedPart, r.ID, r.Name, use.of(undoRank, r.ID) + Allocated(r.Dir)}), append(counted, r.Dir)
	}
	if shared := use.of(undoRank, ""); shared > 0 {
		parts = append(parts, Part{Kind: RemovedPart, Bytes: shared})
	}
	stored := use.Garbage
	for _, bytes := range use.Owned {
		stored += bytes
	}
	return append(parts, Part{Kind: GarbagePart, Bytes: use.Garbage},
		Part{Kind: OverheadPart, Bytes: max(0, Allocated(store)-stored)},
		Part{Kind: OtherPart, Bytes: Allocated(h.Dir, counted...)}), nil
}

func (h *Host) builtParts(use usage) (parts []Part) {
	for _, b := range h.ListBuilt() {
		parts = append(parts, Part{Kind: BuiltPart, Name: b.Name, Bytes: use.of(builtRank, b.Name)})
	}
	for _, part := range []Part{{Kind: BuiltPart, Bytes: use.of(builtRank, "")}, {Kind: StepsPart, Bytes: use.of(stepRank, "")}} {
		if part.Bytes > 0 {
			parts = append(parts, part)
		}
	}
	return parts
}

// heldForUndo returns what deleting all that was removed or dropped would free.
func (h *Host) heldForUndo(use usage) (total int64) {
	for owner, bytes := range use.Owned {
		if owner.Rank == undoRank {
			total += bytes
		}
	}
	for _, r := range h.ListRemoved() {
		total += Allocated(r.Dir)
	}
	return total
}

// Free returns the room that is left on the home's disk, and its size.
func (h *Host) Free() (free, size int64, err error) {
	var disk syscall.Statfs_t
	err = syscall.Statfs(h.Dir, &disk)
	return int64(disk.Bavail) * disk.Bsize, int64(disk.Blocks) * disk.Bsize, err
}

// Allocated sums the disk space of the files below dir, which may be changing.
// It leaves out the folders to skip, and enters no mount, which may be the daemon's own.
func Allocated(dir string, skip ...string) (total int64) {
	slices.Sort(skip)
	top := dir + "/" // which may be a symlink
	_ = filepath.WalkDir(top, func(path string, entry os.DirEntry, err error) error {
		var stat unix.Statx_t
		if err != nil || unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW|unix.AT_STATX_DONT_SYNC, unix.STATX_BLOCKS, &stat) != nil {
			if entry != nil && entry.IsDir() {
				return filepath.SkipDir
			}
			return nil // it went meanwhile
		}
		if _, skipped := slices.BinarySearch(skip, path); entry.IsDir() && path != top && (skipped || stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0) {
			return filepath.SkipDir
		}
		total += int64(stat.Blocks) * 512
		return nil
	})
	return total
}
