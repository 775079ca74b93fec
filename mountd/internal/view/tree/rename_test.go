package tree_test

import (
	"errors"
	"syscall"
	"testing"

	"harness/fs"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/ops/opstest"
	"harness/mountd/internal/view/tree"
)

func TestMvRenamesASandboxAndReplacesNone(t *testing.T) {
	env := opstest.New(t, ops.Limits{})
	box, other := env.Create("box"), env.Create("other")
	root := tree.New(env.Host, env.Features.Agents, env.Ops.As(ops.Owner()), nil)
	inOther, _, err := root.Lookup(t.Context(), "other")
	env.Must(err)
	for _, test := range []struct {
		to   fs.Node
		name string
		want error
	}{{inOther, "box", syscall.EPERM}, {root, "other", syscall.EEXIST}, {root, "ctl", syscall.EINVAL}, {root, "new", nil}} {
		if err := root.(fs.Renamer).Rename(t.Context(), "box", test.to, test.name); !errors.Is(err, test.want) {
			t.Errorf("moving box to %s gives %v, want %v", test.name, err, test.want)
		}
	}
	if _, _, err := root.Lookup(t.Context(), "box"); !errors.Is(err, syscall.ENOENT) || box.Name() != "new" || !other.Listed() {
		t.Errorf("the sandbox is called %s, and its old name gives %v", box.Name(), err)
	}
}
