package wire

import (
	"fmt"
	"strings"
	"syscall"

	"harness/fs"
)

// Merge brings file changes into the live disk.
type Merge struct {
	// Ref is a ref, or the name of a sandbox for its live disk.
	Ref   string   `json:"ref"`
	Paths []string `json:"paths,omitempty"` // /workspace if there are none
	// Ours and Theirs settle each conflict with that side's whole file.
	Ours   bool `json:"ours,omitempty"`
	Theirs bool `json:"theirs,omitempty"`
	DryRun bool `json:"dry_run,omitempty"`
}

// Merged is what a merge did, or would do. Its paths are as in a FileChange.
type Merged struct {
	Changes   []FileChange `json:"changes"`
	Conflicts []Conflict   `json:"conflicts"`
	// LeftOut is what their side changed that is ignored, git's own, or a special file.
	LeftOut []string `json:"left_out"`
	// Before is the commit to check out to undo the merge. A merge that had nothing to do makes none.
	Before string `json:"before,omitempty"`
	// Source is the commit that was merged, unless that was a live disk and no commit was needed.
	Source string `json:"source,omitempty"`
	// Bases are the common commits that the changes start from.
	Bases []string `json:"bases"`
}

// A Conflict is a path that a merge left as it is, with all below it.
type Conflict struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

// Err is EBUSY if there are conflicts, and names the first of them.
func (m Merged) Err() error {
	const most = 20
	if len(m.Conflicts) == 0 {
		return nil
	}
	var named []string
	for _, conflict := range m.Conflicts[:min(len(m.Conflicts), most)] {
		named = append(named, fmt.Sprintf("%s (%s)", conflict.Path, conflict.Reason))
	}
	if len(m.Conflicts) > most {
		named = append(named, fmt.Sprintf("and %d more", len(m.Conflicts)-most))
	}
	return fs.Errorf(syscall.EBUSY, "in conflict, and left unchanged: %s; merge again with --ours or --theirs to settle that", strings.Join(named, ", "))
}
