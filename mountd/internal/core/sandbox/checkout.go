package sandbox

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"syscall"

	"harness/cas"
	"harness/fs"
	"harness/vmm"
)

// CheckoutOptions say how to check out.
type CheckoutOptions struct {
	Force bool // do not save the state that is left
	Boot  bool // boot afresh from the commit's disk
}

// A position is where a sandbox stands, or stood before a checkout.
type position struct {
	// Machine is Head or an automatic commit, or zero if only the branch changed.
	Machine cas.Hash `json:"machine"`
	Head    cas.Hash `json:"head"`
	Branch  string   `json:"branch,omitempty"`
	// MovesBranch says that going there moves Branch to Head.
	MovesBranch bool `json:"moves_branch,omitempty"`
	// Resized says that a resize left it, and no checkout.
	Resized bool `json:"resized,omitempty"`
}

// Checkout puts the machine back at a ref, or with "-" undoes the last checkout.
func (s *Sandbox) Checkout(ctx context.Context, target string, options CheckoutOptions) error {
	return s.step(ctx, "checkout", func(ctx context.Context) error {
		c := s.begin()
		defer c.close()
		if target == "-" {
			commit, to, err := s.previous()
			if err != nil {
				return err
			}
			if to.Machine.IsZero() && to.Head == s.record.Head && !options.Boot {
				c.switchBranch(to.Branch)
				return c.apply()
			}
			return s.checkout(ctx, c, commit, to, options)
		}
		commit, err := c.borrow(s, target)
		if err != nil {
			return err
		}
		to := position{Head: commit.ID}
		if r, _ := parseRef(target); r == (ref{base: head}) {
			to.Branch = s.record.Branch
		} else if _, ok := s.refs[target]; ok {
			to.Branch = target
		}
		return s.checkout(ctx, c, commit, to, options)
	})
}

func (s *Sandbox) previous() (*Commit, position, error) {
	if s.record.Previous == nil {
		return nil, position{}, fs.Errorf(syscall.ENOENT, "there is no checkout to undo; name a branch or a commit")
	}
	to := *s.record.Previous
	commit := s.commits[cmp.Or(to.Machine, to.Head)]
	if commit == nil {
		return nil, to, fs.Errorf(syscall.ENOENT, "the state before the last checkout, %s, was dropped; name a branch or a commit",
			Short(cmp.Or(to.Machine, to.Head)))
	}
	if s.commits[to.Head] == nil {
		return commit, position{Machine: commit.ID, Head: commit.ID}, nil
	}
	// A branch that has since moved on, or gone, is left as it is.
	tip, exists := s.refs[to.Branch]
	to.MovesBranch = to.MovesBranch && exists && tip == s.record.Head
	if tip != to.Head && !to.MovesBranch {
		to.Branch = ""
	}
	return commit, to, nil
}

func (s *Sandbox) checkout(ctx context.Context, c *change, commit *Commit, to position, options CheckoutOptions) (err error) {
	if err := c.checkCheckout(commit, to); err != nil {
		return err
	}
	var backend vmm.Backend
	if commit.snapshot.HasMemory() && !options.Boot {
		backend, err = c.backendFor(ctx, commit, CheckedOut)
	} else {
		_, err = s.bootBackend(ctx)
	}
	if err == nil {
		err = s.host.budget.reserve(s, commit.snapshot.Shape.Memory)
	}
	if err != nil {
		return err
	}
	c.pin(commit.snapshot.Snapshot) // it may be the automatic commit that expires now
	left := position{Machine: s.record.Head, Head: s.record.Head, Branch: s.record.Branch, MovesBranch: to.MovesBranch}
	arrive := func() {
		c.record.Previous, c.record.Head, c.record.Branch = &left, to.Head, to.Branch
		if to.MovesBranch {
			c.refs[to.Branch] = to.Head
		}
		c.record.Sources = nil
		if to.Head != commit.ID {
			c.record.Sources = commit.Sources() // its work is uncommitted again
		}
		c.record.moveTo(commit.snapshot, backend)
	}
	s.noticeCrash()
	c.hurried = true
	if s.machine != nil {
		c.stage = s.machine.StageCheckout(backend, commit.snapshot.Snapshot)
	}
	if options.Force && !c.actor.confined() { // what a guest leaves may hold its owner's work
		arrive()
		err = s.abandon(c)
	} else {
		err = s.saveAndEnd(ctx, c, func(snap snapshot) error {
			saved, err := c.addAutomatic(snap, commit)
			if err != nil {
				return err
			}
			left.Machine = saved.ID
			arrive()
			return nil
		})
	}
	if err != nil {
		return err
	}
	s.dropMachine()
	s.rewind(CheckedOut, commit)
	return s.runFrom(ctx, c, commit.snapshot, backend)
}

// addAutomatic saves what checking out target leaves behind. That includes the
// results of jobs that target will set running again.
func (c *change) addAutomatic(snap snapshot, target *Commit) (*Commit, error) {
	snap.Trees = maps.Clone(snap.Trees)
	results, err := c.s.jobs.MarkResults(target.snapshot.Jobs, snap.Jobs).Store(c.tx, snap.Trees)
	if err != nil {
		return nil, err
	}
	snap.Jobs = slices.Concat(snap.Jobs, results)
	saved, err := c.add(c.record.Head, "automatic, before checkout of "+Short(target.ID), snap)
	if err == nil {
		c.record.Automatic = append(c.record.Automatic, saved.ID)
	}
	return saved, err
}

// abandon applies a change that gives up the machine and its disk unsaved.
func (s *Sandbox) abandon(c *change) error {
	s.dropMachine()
	err := s.sealDisk(c)
	if err == nil {
		err = c.apply()
	}
	if err != nil {
		if s.record.State == Running {
			s.jobs.LoseAll()
		}
		return s.fail(err)
	}
	s.rebaseDisk()
	return nil
}

func (c *change) backendFor(ctx context.Context, commit *Commit, cause Cause) (vmm.Backend, error) {
	advice := "checkout --boot starts it from its disk"
	if cause == Forked {
		advice = "no fork can start from it, so run harness checkout --boot " + Short(commit.ID) + " first, and use the commits that you make after that"
	}
	if err := c.checkMemoryFits(commit); err != nil {
		return nil, fs.Errorf(syscall.ENOTSUP, "%w; %s", err, advice)
	}
	backend, err := c.s.host.Backends.For(ctx, commit.snapshot.Platform)
	if err != nil {
		return nil, fs.Errorf(syscall.ENOTSUP, "this host cannot restore the memory of commit %s: %w; %s", Short(commit.ID), err, advice)
	}
	return backend, nil
}

// moveTo makes the record that of a machine about to run from a snapshot. Here
// and in runFrom, a nil back end means a boot.
func (r *record) moveTo(snap snapshot, backend vmm.Backend) {
	r.State, r.Paused, r.ResumeAtStart, r.Crash = Running, nil, false, nil
	r.Shape, r.Disk = snap.Shape, snap.Trees[DiskTree]
	if backend != nil {
		r.Backend = backend.Platform().VMM
	}
}

func (s *Sandbox) runFrom(ctx context.Context, c *change, snap snapshot, backend vmm.Backend) error {
	if backend == nil {
		return s.boot(ctx)
	}
	return s.restore(ctx, backend, snap, c.stage)
}
