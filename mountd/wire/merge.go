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
	Paths []string `json:"paths,omitempty"` // if there are none, /workspace, or without one where commands start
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
	// Paths are the files and folders that the merge looked at.
	Paths []string `json:"paths"`
	// Elsewhere has up to 100 places outside them that their side changed, if the request named no path.
	Elsewhere []string `json:"elsewhere"`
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

// Notes tells a person what the lists do not: where the merge went, and how to undo it.
func (m Merged) Notes(request Merge, into string) (notes []string) {
	if len(m.LeftOut) > 0 {
		notes = append(notes, "left out what is ignored, git's own or a special file: "+firstOf(m.LeftOut, 5))
	}
	if len(m.Elsewhere) > 0 {
		notes = append(notes, fmt.Sprintf("left the changes outside %s, which are merged only if you name them: %s", firstOf(m.Paths, 1), firstOf(m.Elsewhere, 8)))
	}
	switch {
	case m.Before != "":
		return append(notes, fmt.Sprintf("merged %s into %s, uncommitted; to undo it, check out HEAD, which is %.12s", request.Ref, into, m.Before))
	case len(m.Changes)+len(m.Conflicts) == 0:
		return append(notes, fmt.Sprintf("%s has nothing new for %s in %s", request.Ref, into, firstOf(m.Paths, 5)))
	}
	return append(notes, "nothing was changed in "+into)
}

// Err is EBUSY if there are conflicts, and names the first of them.
func (m Merged) Err() error {
	if len(m.Conflicts) == 0 {
		return nil
	}
	named := make([]string, len(m.Conflicts))
	for i, conflict := range m.Conflicts {
		named[i] = fmt.Sprintf("%s (%s)", conflict.Path, conflict.Reason)
	}
	return fs.Errorf(syscall.EBUSY, "in conflict, and left unchanged: %s; merge again with --ours or --theirs to settle that", firstOf(named, 20))
}

func firstOf(all []string, most int) string {
	if len(all) <= most {
		return strings.Join(all, ", ")
	}
	return fmt.Sprintf("%s, and %d more", strings.Join(all[:most], ", "), len(all)-most)
}
