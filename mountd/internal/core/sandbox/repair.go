package sandbox

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"harness/cas"
	"harness/fs"
	"harness/fs/atomicfile"
)

// ErrNoStore is a home's loss of its whole store, which no repair can make good.
var ErrNoStore = errors.New("the whole store is gone")

// ExpectStore refuses a home that has sandboxes' folders and no store. A new store
// would know none of them.
func ExpectStore(home, store string) error {
	folders, _ := os.ReadDir(filepath.Join(home, "sandboxes"))
	if len(folders) == 0 {
		return nil
	}
	// The folder may still be there, as the place where a disk was mounted.
	if entries, err := os.ReadDir(store); errors.Is(err, os.ErrNotExist) || err == nil && !slices.ContainsFunc(entries, isContent) {
		return fs.Errorf(syscall.EIO, "%w: %s is missing or empty, and held all history; put it back, or restore a backup. To give up every sandbox instead, move %s out of the home",
			ErrNoStore, store, filepath.Join(home, "sandboxes"))
	}
	return cas.Expect(store)
}

func isContent(entry os.DirEntry) bool {
	return entry.Name() != "lost+found"
}

// A Review is what the repair of a store means for its home's sandboxes.
type Review struct {
	Sandboxes, Commits int      // that the store has now
	Losses             []string // a sentence for each
	Unwanted           []string // repos that are of no use as they are
	// Strays are the paths in the home that no longer fit the store, and that a
	// daemon would delete or misread.
	Strays []string

	reset []record // whose disks go back to what the store has
}

// ReviewRepair changes nothing.
func ReviewRepair(home string, repaired cas.Repaired) (Review, error) {
	var v Review
	losses := map[string][]cas.Loss{}
	for _, loss := range repaired.Losses {
		losses[loss.Repo] = append(losses[loss.Repo], loss)
	}
	known, commits := map[string]bool{}, map[cas.Hash]bool{}
	for _, repo := range repaired.Repos {
		id, isSandbox := strings.CutPrefix(repo.Name, sandboxRepos)
		var r record
		switch {
		case !isSandbox:
			// Templates, steps and the disks of last syncs only save time, and an image can be built again.
			if len(losses[repo.Name]) > 0 || repaired.Doubtful && repo.State == nil {
				v.Unwanted = append(v.Unwanted, repo.Name)
				if image, isBuilt := strings.CutPrefix(repo.Name, builtRepos); isBuilt {
					v.Losses = append(v.Losses, fmt.Sprintf("image %s: it is damaged, and is removed; build it again", image))
				}
			}
		case json.Unmarshal(repo.State, &r) != nil:
			v.Unwanted = append(v.Unwanted, repo.Name)
			v.Losses = append(v.Losses, fmt.Sprintf("sandbox %s: its record is lost, and so is the sandbox", id))
		default:
			known[id] = true
			if r.Removed == nil {
				v.Sandboxes++
			} else {
				r.Name += " (removed)"
			}
			for _, commit := range repo.Kept {
				commits[commit] = true
			}
			v.describe(r, losses[repo.Name])
			v.reviewFolder(home, r, repaired.Doubtful)
		}
	}
	v.Commits = len(commits)
	folders, err := os.ReadDir(filepath.Join(home, "sandboxes"))
	for _, folder := range folders {
		if !known[folder.Name()] {
			v.Strays = append(v.Strays, filepath.Join("sandboxes", folder.Name()))
			l, _ := readLabel(filepath.Join(home, "sandboxes", folder.Name()))
			v.Losses = append(v.Losses, fmt.Sprintf("sandbox %s: the store has no record of it, and only its folder is left, sandboxes/%s",
				cmp.Or(l.Name, folder.Name()), folder.Name()))
		}
	}
	if errors.Is(err, os.ErrNotExist) {
		err = nil
	}
	return v, err
}

func (v *Review) reviewFolder(home string, r record, doubtful bool) {
	dir := filepath.Join(home, "sandboxes", r.ID)
	why := "its newest record is lost"
	if !r.isBehind(dir) && (!doubtful || r.fits(filepath.Join(dir, "disk"))) {
		missing := r.missingFrom(dir)
		if missing == "" {
			return
		}
		why = missing + " is missing"
	}
	v.reset = append(v.reset, r)
	v.Losses = append(v.Losses, fmt.Sprintf("%s: %s, so its disk is back as it was last stored", r.Name, why))
	// An overlay is of no use without all that it was written on.
	if _, err := os.Stat(filepath.Join(dir, "disk")); err == nil {
		v.Strays = append(v.Strays, filepath.Join("sandboxes", r.ID, "disk"))
	}
}

// MendFolders makes the sandboxes' folders fit their records, once the strays are out of the way.
func (v *Review) MendFolders(home string) error {
	for _, r := range v.reset {
		dir := filepath.Join(home, "sandboxes", r.ID)
		disk := filepath.Join(dir, "disk")
		err := removeLabel(dir)
		if err == nil || errors.Is(err, os.ErrNotExist) {
			err = os.MkdirAll(disk, 0o700)
		}
		for _, n := range r.neededOverlays() {
			err = errors.Join(err, os.WriteFile(filepath.Join(disk, overlayName(n)), nil, 0o600)) // an overlay with no writes
		}
		for _, folder := range []string{disk, dir, filepath.Dir(dir), home} {
			err = errors.Join(err, atomicfile.SyncFolder(folder))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// fits reports whether the overlays in dir were surely written on this record's disk.
func (r record) fits(dir string) bool {
	overlays, _ := os.ReadDir(dir)
	_, err := os.Stat(filepath.Join(dir, overlayName(r.FirstOverlay)))
	return len(overlays) == 0 || err == nil && r.Paused == nil
}

func (v *Review) describe(r record, losses []cas.Loss) {
	trees := map[cas.Root]string{r.Disk: DiskTree}
	if r.Paused != nil {
		for name, root := range r.Paused.Trees {
			trees[root] = name
		}
	}
	parts := map[cas.Hash][]string{}
	for _, loss := range losses {
		part := fmt.Sprintf("up to %s of %s", FormatSize(loss.Bytes), cmp.Or(loss.Tree, trees[loss.Root]))
		if loss.Root == (cas.Root{}) {
			part = "its record, and is dropped"
		}
		if !slices.Contains(parts[loss.Commit], part) {
			parts[loss.Commit] = append(parts[loss.Commit], part)
		}
	}
	for _, id := range slices.SortedFunc(maps.Keys(parts), func(a, b cas.Hash) int { return slices.Compare(a[:], b[:]) }) {
		subject := "commit " + id.String()
		if id.IsZero() {
			subject = "its present state"
		}
		v.Losses = append(v.Losses, fmt.Sprintf("%s: %s has lost %s", r.Name, subject, strings.Join(parts[id], ", ")))
	}
}
