package sandbox

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"

	"harness/cas"
	"harness/fs"
)

// An Arrival is history from another host. It has passed CheckBranches and
// CheckCommit, and its bringer holds its records and trees in the store.
type Arrival struct {
	Commits  []cas.Hash // to keep
	Branches map[string]cas.Hash
	// Boot starts a machine from its disk, and leaves its memory unused.
	Boot bool
}

// A CloneOrder describes a sandbox that is to be made from an Arrival.
type CloneOrder struct {
	Name, Branch string
	Backend      string // empty for the one that captured it or, at a boot, the best
	Settings     Settings
	// Prepare runs before the guest does.
	Prepare func(*Sandbox) error
}

// Clone makes a running sandbox, or nothing at all.
func (h *Host) Clone(order CloneOrder, arrival Arrival) (*Sandbox, error) {
	tip, err := h.ReadCommit(arrival.Branches[order.Branch])
	if err != nil {
		return nil, err
	}
	s, first, err := h.prepare(order.Name, tip.snapshot.Shape, order.Backend)
	if err != nil {
		return nil, err
	}
	return s, s.make(Cloned, first, func(ctx context.Context, c *change) (*Commit, error) {
		wanted := order.Backend
		if wanted == "" && !arrival.Boot && tip.snapshot.HasMemory() && h.mayPick(tip.snapshot.Platform.VMM) {
			wanted = tip.snapshot.Platform.VMM
		}
		h.provide(wanted)
		start, err := h.startOf(ctx, tip, arrival.Boot, order.Backend)
		if err == nil {
			err = c.receive(arrival)
		}
		if err != nil {
			return nil, err
		}
		maps.Copy(c.refs, arrival.Branches)
		c.record.Branch, c.record.Settings = order.Branch, order.Settings
		return start, order.Prepare(s)
	}, true)
}

// startOf returns a commit as this host is to start it: for a boot, without its memory.
func (h *Host) startOf(ctx context.Context, commit *Commit, boot bool, backend string) (*Commit, error) {
	if boot || !commit.snapshot.HasMemory() {
		disk := *commit
		disk.snapshot.Trees = maps.Clone(commit.snapshot.Trees) // the host state comes along
		delete(disk.snapshot.Trees, MemoryTree)
		delete(disk.snapshot.Trees, StateTree)
		return &disk, nil
	}
	if captured := commit.snapshot.Platform.VMM; backend == "" && !h.mayPick(captured) {
		return nil, fs.Errorf(syscall.ENOTSUP, "the memory of commit %s is %s's, which runs only what names it; add --backend %[2]s, or --boot to start it from its disk",
			Short(commit.ID), captured)
	}
	_, err := h.Backends.For(ctx, commit.snapshot.Platform)
	if captured := commit.snapshot.Platform.VMM; err == nil && backend != "" && backend != captured {
		err = fmt.Errorf("it was captured by %s, and %s was asked for", captured, backend)
	}
	if err != nil {
		return nil, fs.Errorf(syscall.ENOTSUP, "this host cannot restore the memory of commit %s: %w; add --boot to start it from its disk", Short(commit.ID), err)
	}
	return commit, nil
}

func (c *change) receive(arrival Arrival) error {
	for _, id := range arrival.Commits {
		commit, err := c.s.host.ReadCommit(id)
		if err != nil {
			return err
		}
		c.kept = append(c.kept, commit)
	}
	return nil
}

// Descends reports whether a stored commit is the other, or comes after it.
func (h *Host) Descends(id, ancestor cas.Hash) bool {
	for !id.IsZero() && id != ancestor {
		commit, _ := h.Store.Commit(id) // Nothing is known to come before a damaged one.
		id = commit.Parent
	}
	return !id.IsZero()
}

// Merge moves each branch forward to the arrival's, and checks it out if it is
// the current one. Where the two have diverged it keeps both, theirs as a branch
// in the folder of that name, and then returns ESTALE.
func (s *Sandbox) Merge(ctx context.Context, arrival Arrival, folder string) error {
	return s.step(ctx, "pull", func(ctx context.Context) error {
		c := s.begin()
		defer c.close()
		if err := c.receive(arrival); err != nil {
			return err
		}
		var diverged []string
		for _, name := range slices.Sorted(maps.Keys(arrival.Branches)) {
			theirs := arrival.Branches[name]
			if s.host.Descends(s.refs[name], theirs) {
				continue
			}
			if s.commits[theirs] == nil && !slices.Contains(arrival.Commits, theirs) {
				return fs.Errorf(syscall.EAGAIN, "commit %s was dropped during the pull; pull again", Short(theirs))
			}
			as := name
			if !c.canAdvance(name, theirs) {
				if as = c.nameAside(folder, name, theirs); as == "" {
					return fs.Errorf(syscall.EEXIST, "%s has diverged, and no name is free for theirs; rename the branch %s", name, folder)
				}
				diverged = append(diverged, fmt.Sprintf("%s has diverged, and theirs is now the branch %s", name, as))
			}
			c.refs[as] = theirs
		}
		if err := s.applyMerge(ctx, c, arrival.Boot); err != nil || len(diverged) == 0 {
			return err
		}
		return fs.Errorf(syscall.ESTALE, "%s; take theirs with branch -f, or keep yours with push -f", strings.Join(diverged, "; "))
	})
}

// canAdvance reports whether a branch can be made, or moved with nothing left behind.
func (c *change) canAdvance(name string, to cas.Hash) bool {
	if _, planned := c.refs[name]; planned {
		return false
	}
	if ours, exists := c.s.refs[name]; exists {
		return c.s.host.Descends(to, ours)
	}
	for other := range c.refs {
		if strings.HasPrefix(other, name+"/") || strings.HasPrefix(name, other+"/") {
			return false
		}
	}
	return checkBranchName(name) == nil && c.s.checkBranchFree(name, false) == nil
}

func (c *change) nameAside(folder, name string, theirs cas.Hash) string {
	for _, aside := range []string{folder + "/" + name, folder + "/" + Short(theirs), folder + "-" + Short(theirs)} {
		// The machine is never moved to what has diverged.
		if c.s.refs[aside] == theirs || c.refs[aside] == theirs || aside != c.s.record.Branch && c.canAdvance(aside, theirs) {
			return aside
		}
	}
	return ""
}

func (s *Sandbox) applyMerge(ctx context.Context, c *change, boot bool) error {
	branch := s.record.Branch
	id, moved := c.refs[branch]
	if !moved || id == s.refs[branch] {
		return c.apply()
	}
	tip, err := s.host.ReadCommit(id)
	if err != nil {
		return err
	}
	pinned := ""
	if s.record.Pinned {
		pinned = s.record.Backend
	}
	if _, err := s.host.startOf(ctx, tip, boot, pinned); err != nil {
		return err
	}
	return s.checkout(ctx, c, tip, position{Head: id, Branch: branch, MovesBranch: true}, CheckoutOptions{Boot: boot})
}
