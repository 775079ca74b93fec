package sandbox

import (
	"context"
	"io"
	"maps"
	"strings"

	"harness/cas"
)

// A Companion keeps files on the host that are part of every commit, and so go
// back with the machine. Its methods are called in a sandbox's turn.
type Companion interface {
	// Mark returns the files as of this instant, which stay readable until done.
	Mark(*Sandbox) (files Files, done func(), err error)
	// Rewind comes before a machine runs from a commit, which has those jobs running.
	Rewind(s *Sandbox, files Files, jobs []string) error
	// Forget ends all that a removed sandbox had.
	Forget(*Sandbox)
}

// Files are a Companion's, by name.
type Files map[string]*io.SectionReader

const companionTrees = "host/"

// markCompanion returns what gives a snapshot the files of this instant, and
// must be called.
func (s *Sandbox) markCompanion() func(*cas.Tx, *snapshot) error {
	if s.host.Companion == nil {
		return func(*cas.Tx, *snapshot) error { return nil }
	}
	files, done, err := s.host.Companion.Mark(s)
	return func(tx *cas.Tx, snap *snapshot) error {
		defer done()
		trees := map[string]cas.Root{}
		maps.Copy(trees, snap.Trees)
		maps.DeleteFunc(trees, func(name string, _ cas.Root) bool { return strings.HasPrefix(name, companionTrees) })
		for name, file := range files {
			if err == nil {
				trees[companionTrees+name], err = tx.WriteTree(cas.Empty(0), file.Size(), file, []cas.Extent{{Length: file.Size()}})
			}
		}
		snap.Trees = trees
		return err
	}
}

// rewindCompanion only warns of a failure, since the machine has moved already.
func (s *Sandbox) rewindCompanion(snap snapshot) {
	if s.host.Companion == nil {
		return
	}
	files := Files{}
	for name, root := range snap.Trees {
		if name, ok := strings.CutPrefix(name, companionTrees); ok {
			tree := s.host.Store.OpenTree(root)
			defer tree.Close()
			files[name] = io.NewSectionReader(tree, 0, tree.Size())
		}
	}
	var jobs []string
	for _, saved := range snap.Jobs {
		jobs = append(jobs, saved.Record.Name)
	}
	s.warnIf(s.host.Companion.Rewind(s, files, jobs), "rewinding the agents' sessions failed")
}

func (s *Sandbox) forgetCompanion() {
	if s.host.Companion != nil {
		s.host.Companion.Forget(s)
	}
}

// Settle returns when the commands that came before are done.
func (s *Sandbox) Settle(ctx context.Context) error {
	return s.do(ctx, func(context.Context) error { return nil })
}

// Agent holds the settings of a sandbox's coding agents. The core only keeps them.
type Agent struct {
	Harness      string `json:"harness,omitempty"`
	Model        string `json:"model,omitempty"`
	SystemPrompt string `json:"system_prompt,omitempty"`
	Ask          bool   `json:"ask,omitempty"` // before every tool call
	Policy       Policy `json:"policy,omitzero"`
}

// A Policy says which of an agent's tool calls are refused.
type Policy struct {
	DeniedTools    []string `json:"denied_tools,omitempty"`
	DeniedCommands []string `json:"denied_commands,omitempty"`
	DenyNetwork    bool     `json:"deny_network,omitempty"`
	Unguarded      []string `json:"unguarded,omitempty"`
}

// CheckSessionName refuses what could not name an agent's session.
func CheckSessionName(name string) error { return checkName("session", name) }
