package tree

import (
	"context"
	"strings"
	"syscall"
	"time"

	"harness/cas"
	"harness/fs"
	"harness/mountd/internal/core/sandbox"
)

// commitsDir lists each commit as a link to an unlisted folder beside it, so
// that find, du and grep -r do not read all of history.
func (t *tree) commitsDir(s *sandbox.Sandbox) node {
	linkTo := func(commit *sandbox.Commit) node {
		target := "." + commit.ID.String()
		return link{commit.Time, len(target), false, func(context.Context) (string, error) { return target, nil }, whileKept(s, commit)}
	}
	return folder{
		modified:   s.Info().Created,
		steadiness: s.Listed,
		ready:      s.AwaitCreation,
		children: func() []child {
			var children []child
			for _, commit := range s.Commits() {
				children = append(children, child{commit.ID.String(), linkTo(commit)})
			}
			return children
		},
		find: func(name string) node {
			digits, unlisted := strings.CutPrefix(name, ".")
			id, err := cas.ParseHash(digits)
			commit := s.Kept(id)
			switch {
			case err != nil || commit == nil:
				return nil
			case unlisted:
				return t.commitDir(s, commit)
			}
			return linkTo(commit)
		},
	}
}

func (t *tree) commitDir(s *sandbox.Sandbox, commit *sandbox.Commit) node {
	children := func() []child {
		fact := func(text string) node {
			return fixedFile{text: asLine(text), perm: 0o444, modified: commit.Time, caching: fs.Frozen}
		}
		parent := ""
		if !commit.Parent.IsZero() {
			parent = commit.Parent.String()
		}
		children := []child{
			{"changes", changesFile{t: t, s: s, commit: commit}},
			{"chunks", chunksDir{t: t, commit: commit}},
			{"fs", commitRoot{t: t, s: s, commit: commit}},
			{"id", fact(commit.ID.String())},
			{"manifest", manifestFile{t: t, commit: commit}},
			{"message", fact(commit.Message)},
			{"parent", fact(parent)},
			{"time", fact(commit.Time.UTC().Format(time.RFC3339))},
		}
		if commit.DiskOnly() {
			children = append(children, child{"disk-only", fact("This commit holds no memory or processes, so checking it out boots its disk.")})
		}
		for _, name := range machineTrees() {
			if root, ok := commit.Tree(name); ok {
				children = append(children, child{name, storedFile{store: t.host.Store, root: root, modified: commit.Time}})
			}
		}
		return children
	}
	return folder{modified: commit.Time, caching: fs.Frozen, children: children, steadiness: whileKept(s, commit)}
}

func whileKept(s *sandbox.Sandbox, commit *sandbox.Commit) steadiness {
	return func() bool { return s.Kept(commit.ID) != nil }
}

func machineTrees() []string {
	return []string{sandbox.MemoryTree, sandbox.DiskTree, sandbox.StateTree}
}

// A storedFile is one of a commit's trees.
type storedFile struct {
	isFile
	store    *cas.Store
	root     cas.Root
	modified time.Time
}

func (f storedFile) Stat(context.Context) (fs.Attr, error) {
	return newAttr(syscall.S_IFREG|0o444, f.root.Size, f.modified, fs.Frozen), nil
}

func (f storedFile) Open(_ context.Context, flags int) (fs.Handle, error) {
	// QEMU opens a memory file for writing too, and never writes it.
	if flags&syscall.O_ACCMODE == syscall.O_WRONLY || flags&syscall.O_TRUNC != 0 {
		return nil, syscall.EROFS
	}
	return fs.ReadHandle(f.store.OpenTree(f.root)), nil
}
