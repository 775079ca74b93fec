package tree_test

import (
	"context"
	"errors"
	"syscall"
	"testing"

	"harness/fs"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/ops/opstest"
	"harness/mountd/internal/view/tree"
)

// The rm of busybox tries rmdir on a folder even if it could not empty it.
func TestRemovingRecursivelyTakesNoJobAndNoSession(t *testing.T) {
	env := opstest.New(t, ops.Limits{})
	env.Create("box")
	process := func(id int) context.Context { return context.WithValue(t.Context(), fs.ProcessKey{}, id) }
	enter := func(dir fs.Dir, name string) fs.Dir {
		node, _, err := dir.Lookup(t.Context(), name)
		env.Must(err)
		return node.(fs.Dir)
	}
	box := enter(tree.New(env.Host, env.Features.Agents, env.Ops.As(ops.Owner()), nil), "box")
	for _, name := range []string{"agents", "jobs"} {
		parent := enter(box, name)
		_, err := parent.(fs.Maker).Make(t.Context(), "work", fs.Spec{Mode: syscall.S_IFDIR})
		env.Must(err)
		work := enter(parent, "work")
		entries, err := work.List(process(1))
		env.Must(err)
		for _, entry := range entries {
			if work.(fs.Remover).Remove(process(1), entry.Name, false) == nil {
				t.Errorf("%s/work/%s was deleted", name, entry.Name)
			}
		}
		if err := parent.(fs.Remover).Remove(process(1), "work", true); !errors.Is(err, syscall.EPERM) {
			t.Errorf("rm -r in %s gave %v", name, err)
		}
		if err := parent.(fs.Remover).Remove(process(2), "work", true); err != nil {
			t.Errorf("rmdir in %s gave %v", name, err)
		}
	}
}
