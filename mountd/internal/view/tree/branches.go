package tree

import (
	"context"
	"strings"
	"syscall"

	"harness/cas"
	"harness/mountd/internal/core/sandbox"
)

// commitLink leads to a commit that may be known only once the sandbox is made.
func commitLink(s *sandbox.Sandbox, climb string, id func() cas.Hash) link {
	target := func(id cas.Hash) string { return climb + "commits/" + id.String() }
	info := s.Info()
	modified := info.Created
	if commit := s.Kept(id()); commit != nil {
		modified = commit.Time
	}
	return link{modified, len(target(cas.Hash{})), info.Status == sandbox.Starting, func(ctx context.Context) (string, error) {
		if err := s.AwaitCreation(ctx); err != nil {
			return "", err
		}
		if id := id(); !id.IsZero() {
			return target(id), nil
		}
		return "", syscall.ENOENT
	}, func() bool { return s.Listed() && (!id().IsZero() || s.Info().Head.IsZero()) }}
}

func headLink(s *sandbox.Sandbox) link {
	return commitLink(s, "", func() cas.Hash { return s.Info().Head })
}

// branchesDir shows the branches whose names begin with prefix, which is empty
// or ends in a slash.
func branchesDir(s *sandbox.Sandbox, prefix string) node {
	children := func() []child {
		info, branches := s.Info(), s.Branches()
		if len(branches) == 0 && info.Status == sandbox.Starting {
			branches = []sandbox.Branch{{Name: info.Branch}}
		}
		var children []child
		for _, branch := range branches {
			rest, below := strings.CutPrefix(branch.Name, prefix)
			name, _, nested := strings.Cut(rest, "/")
			switch {
			case !below || len(children) > 0 && children[len(children)-1].name == name:
			case nested:
				children = append(children, child{name, branchesDir(s, prefix+name+"/")})
			default:
				climb := strings.Repeat("../", 1+strings.Count(prefix, "/"))
				children = append(children, child{name, commitLink(s, climb, func() cas.Hash { return s.Tip(branch.Name) })})
			}
		}
		return children
	}
	return folder{modified: s.Info().Created, children: children, steadiness: func() bool {
		return s.Listed() && (prefix == "" || len(children()) > 0)
	}}
}
