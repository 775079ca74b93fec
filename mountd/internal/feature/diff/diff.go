// Package diff says which files differ between two of a guest's disks: all of
// them, those under some paths, or those of the project in /workspace.
//
// It reads disks and changes nothing. A disk is not trusted: no link on it is
// followed, and none of its files reaches a program on the host.
package diff

import (
	"context"
	"strings"
	"syscall"

	"harness/fs"
	"harness/fs/ext4"
	"harness/mountd/internal/patch"
)

// Options say what to compare, and how to show it.
type Options struct {
	Selection
	// Workspace keeps to the project, less its git folders and what it ignores,
	// and makes the paths of the result relative to it.
	Workspace bool
	Patch     bool
}

// A Change is a path that was added ('A'), modified ('M') or deleted ('D').
type Change struct {
	Kind  byte
	Path  string
	Patch string // its part of the patch, if that was asked for
}

// Compare picks from all the changes between two disks those that options ask for.
func Compare(ctx context.Context, before, after fs.Dir, all []ext4.Change, options Options) ([]Change, error) {
	scope, err := NewScope(ctx, before, after, options.Selection)
	if err != nil {
		return nil, err
	}
	defer scope.Close()
	pair := patch.Pair{Before: before, After: after}
	if options.Workspace {
		if err := scope.keepToWorkspace(); err != nil {
			return nil, err
		}
		pair.Top = Workspace
	}
	var changes []Change
	var paths []string
	for _, change := range all {
		if !scope.Has(change.Path) || change.Path == pair.Top {
			continue
		}
		name := change.Path
		if options.Workspace {
			top, err := scope.LeftOut(ctx, name)
			if err != nil {
				return nil, err
			}
			if top != "" {
				continue
			}
			name = strings.TrimPrefix(name, Workspace+"/")
		}
		changes, paths = append(changes, Change{Kind: change.Kind, Path: name}), append(paths, change.Path)
	}
	if !options.Patch {
		return changes, nil
	}
	parts, err := pair.Make(ctx, paths)
	if err != nil {
		return nil, err
	}
	for i, part := range parts {
		changes[i].Patch = part
	}
	return changes, nil
}

func (s *Scope) keepToWorkspace() error {
	if !s.HasWorkspace() {
		return fs.Errorf(syscall.ENOENT, "neither disk has a folder %s; leave out --workspace, and name the paths to compare", Workspace)
	}
	for _, name := range s.Paths {
		if !Within(name, Workspace) {
			return fs.Errorf(syscall.EINVAL, "%s is outside %s; leave out --workspace to compare it", patch.Quote(name), Workspace)
		}
	}
	if len(s.Paths) == 0 {
		s.Paths = []string{Workspace}
	}
	return s.RefuseGitFolders()
}
