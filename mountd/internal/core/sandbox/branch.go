package sandbox

import (
	"context"
	"strings"
	"syscall"

	"harness/cas"
	"harness/fs"
)

// BranchOptions say how to make a branch.
type BranchOptions struct {
	Ref string // empty for head
	// Force moves the branch if it exists, and checks it out if it is current and Ref is given.
	Force bool
	// Switch makes it the current branch. The machine stays as it is unless
	// Ref is given.
	Switch bool
}

// Branch makes or moves a branch.
func (s *Sandbox) Branch(ctx context.Context, name string, options BranchOptions) error {
	if err := checkBranchName(name); err != nil {
		return err
	}
	return s.do(ctx, func(ctx context.Context) error {
		if err := s.checkBranchFree(name, options.Force); err != nil {
			return err
		}
		c := s.begin()
		defer c.close()
		target := options.Ref
		if target == "" {
			target = head
		}
		commit, err := c.borrow(s, target)
		if err != nil {
			return err
		}
		c.refs[name] = commit.ID
		current := name == s.record.Branch
		if (current || options.Switch) && options.Ref != "" {
			return s.checkout(ctx, c, commit, position{Head: commit.ID, Branch: name, MovesBranch: current}, CheckoutOptions{})
		}
		if options.Switch && !current {
			c.switchBranch(name)
		}
		return c.apply()
	})
}

// switchBranch leaves the machine and head as they are.
func (c *change) switchBranch(name string) {
	c.record.Previous, c.record.Branch = &position{Head: c.record.Head, Branch: c.record.Branch}, name
}

func (s *Sandbox) checkBranchFree(name string, mayExist bool) error {
	for other := range s.refs {
		switch {
		case other == name && !mayExist:
			return fs.Errorf(syscall.EEXIST, "branch %s exists already; move it with branch -f, or choose another name", name)
		case strings.HasPrefix(other, name+"/") || strings.HasPrefix(name, other+"/"):
			return fs.Errorf(syscall.EEXIST, "branch %s exists, and one name cannot be both a branch and a folder of branches; choose another than %s", other, name)
		}
	}
	return nil
}

// DeleteBranch deletes a branch, and leaves its commits.
func (s *Sandbox) DeleteBranch(ctx context.Context, name string) error {
	return s.do(ctx, func(context.Context) error {
		if _, ok := s.refs[name]; !ok {
			return fs.Errorf(syscall.ENOENT, "%s has no branch %.80q; look among its branches, or in its reflog", s.Name(), name)
		}
		if name == s.record.Branch {
			return fs.Errorf(syscall.EBUSY, "%s is the current branch; check out another first", name)
		}
		c := s.begin()
		defer c.close()
		c.refs[name] = cas.Hash{}
		return c.apply()
	})
}
