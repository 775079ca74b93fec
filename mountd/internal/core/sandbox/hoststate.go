package sandbox

import (
	"io"
	"maps"
	"slices"
	"strings"

	"harness/cas"
)

// HostState is files on the host that are part of every commit, and so go back
// with the machine. Each extension has its own, by name.
type HostState map[string]*io.SectionReader

const hostStateTrees = "host/"

func hostStateFolder(e Extension) string { return hostStateTrees + e.Name() + "/" }

// heldFiles is the host state of one instant. It stays as it is until store or release.
type heldFiles struct {
	files HostState
	dones []func()
	err   error
}

func (s *Sandbox) holdHostState() heldFiles {
	held := heldFiles{files: HostState{}}
	held.err = s.host.extensions.try(func(e Extension) error {
		state, done, err := e.Save(s)
		for name, file := range state {
			held.files[hostStateFolder(e)+name] = file
		}
		if done != nil {
			held.dones = append(held.dones, done)
		}
		return err
	})
	return held
}

// store returns a copy of a snapshot's trees, with these files for its host state.
func (h *heldFiles) store(tx *cas.Tx, others map[string]cas.Root) (map[string]cas.Root, error) {
	defer h.release()
	trees, err := maps.Clone(others), h.err
	maps.DeleteFunc(trees, func(name string, _ cas.Root) bool { return strings.HasPrefix(name, hostStateTrees) })
	for name, file := range h.files {
		if err == nil {
			trees[name], err = tx.WriteTree(cas.Empty(0), file.Size(), file, []cas.Extent{{Length: file.Size()}})
		}
	}
	return trees, err
}

// release may be repeated.
func (h *heldFiles) release() {
	for _, done := range slices.Backward(h.dones) {
		done()
	}
	h.dones = nil
}

// rewind tells the extensions of the commit that the machine is to run from.
func (s *Sandbox) rewind(cause Cause, commit *Commit) {
	var jobs []string
	for _, saved := range commit.snapshot.Jobs {
		jobs = append(jobs, saved.Record.Name)
	}
	s.host.extensions.each(func(e Extension) {
		move := Move{Cause: cause, Commit: commit, State: HostState{}, Jobs: jobs}
		for name, root := range commit.snapshot.Trees {
			if name, ok := strings.CutPrefix(name, hostStateFolder(e)); ok {
				tree := s.host.Store.OpenTree(root)
				defer tree.Close()
				move.State[name] = io.NewSectionReader(tree, 0, tree.Size())
			}
		}
		s.warnIf(e.Rewind(s, move), "rewinding "+e.Name()+" failed")
	})
}
