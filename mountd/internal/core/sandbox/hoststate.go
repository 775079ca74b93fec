package sandbox

import (
	"io"
	"maps"
	"strings"

	"harness/cas"
)

// HostState is files on the host that are part of every commit, and so go back
// with the machine. Each extension has its own, by name.
type HostState map[string]*io.SectionReader

const hostStateTrees = "host/"

func hostStateFolder(e Extension) string { return hostStateTrees + e.Name() + "/" }

// markHostState returns what gives a snapshot the files of this instant, and
// must be called.
func (s *Sandbox) markHostState() func(*cas.Tx, *snapshot) error {
	files := HostState{}
	var dones []func()
	err := s.host.extensions.try(func(e Extension) error {
		state, done, err := e.Save(s)
		for name, file := range state {
			files[hostStateFolder(e)+name] = file
		}
		if done != nil {
			dones = append(dones, done)
		}
		return err
	})
	return func(tx *cas.Tx, snap *snapshot) error {
		for _, done := range dones {
			defer done()
		}
		trees := map[string]cas.Root{}
		maps.Copy(trees, snap.Trees)
		maps.DeleteFunc(trees, func(name string, _ cas.Root) bool { return strings.HasPrefix(name, hostStateTrees) })
		for name, file := range files {
			if err == nil {
				trees[name], err = tx.WriteTree(cas.Empty(0), file.Size(), file, []cas.Extent{{Length: file.Size()}})
			}
		}
		snap.Trees = trees
		return err
	}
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
