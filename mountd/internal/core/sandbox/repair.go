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

	"harness/cas"
)

// ExpectStore refuses a home that has sandboxes' folders and no store. A new store
// would know none of them, and they would be deleted.
func ExpectStore(home, store string) error {
	folders, _ := os.ReadDir(filepath.Join(home, "sandboxes"))
	if len(folders) == 0 {
		return nil
	}
	return cas.Expect(store)
}

// A Review is what the repair of a store means for its home's sandboxes.
type Review struct {
	Sandboxes, Commits int      // that the store has now
	Losses             []string // a sentence for each
	Unwanted           []string // repos that are of no use as they are
	// Strays are the paths in the home that no longer fit the store, and that a
	// daemon would delete or misread.
	Strays []string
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
			// Templates, and the disks of last syncs, only save time.
			if len(losses[repo.Name]) > 0 || repaired.Doubtful && repo.State == nil {
				v.Unwanted = append(v.Unwanted, repo.Name)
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
			if disk := filepath.Join("sandboxes", id, "disk"); repaired.Doubtful && !r.fits(filepath.Join(home, disk)) {
				v.Strays = append(v.Strays, disk)
				v.Losses = append(v.Losses, r.Name+": its newest record is lost, so its disk is back as it was last stored")
			}
		}
	}
	v.Commits = len(commits)
	folders, err := os.ReadDir(filepath.Join(home, "sandboxes"))
	for _, folder := range folders {
		if !known[folder.Name()] {
			v.Strays = append(v.Strays, filepath.Join("sandboxes", folder.Name()))
			v.Losses = append(v.Losses, fmt.Sprintf("sandbox %s: the store has no record of it, and only its folder is left", folder.Name()))
		}
	}
	if errors.Is(err, os.ErrNotExist) {
		err = nil
	}
	return v, err
}

// fits reports whether the overlays in dir were surely written on this record's disk.
func (r record) fits(dir string) bool {
	overlays, _ := os.ReadDir(dir)
	_, err := os.Stat(filepath.Join(dir, fmt.Sprint(r.FirstOverlay, ".overlay")))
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
