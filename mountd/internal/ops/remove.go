package ops

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/wire"
)

func removeRows() []Operation {
	return []Operation{
		row(Remove{}, Writing),
		row(RemoveLater{}, Administering),
		row(Purge{}, Administering),
		row(Removed{}, Inspecting),
		row(Restore{}, Managing),
	}
}

func describeRemoved(r sandbox.Removed) wire.Removed {
	return wire.Removed{ID: r.ID, Name: r.Name, Image: r.Image, Commits: r.Commits, RemovedAt: r.Time.UTC(), Until: r.Until.UTC(), With: r.With}
}

func (c *call) describeRemoval(removal sandbox.Removal, err error) (wire.Removal, error) {
	if err != nil {
		return wire.Removal{}, err
	}
	all := slices.Insert(removal.Forks, 0, removal.Removed)
	described := wire.Removal{OK: true, Removed: describeAll(all, describeRemoved)}
	for _, r := range all {
		if r.Unflushed {
			described.Notes = append(described.Notes, fmt.Sprintf("the guest of %s did not write out its cache, so its disk is kept as after a power cut", r.Name))
		}
	}
	if !removal.Removed.Until.IsZero() && c.host.DiskIsShort() {
		described.Notes = append(described.Notes, "the host's disk is short, so what was removed may be deleted for good at any moment")
	}
	return described, nil
}

// remover is how a removal remembers the caller.
func (c *call) remover() string { return string(c.caller.Kind) + " " + c.caller.ID }

func (c *call) removeOptions() sandbox.RemoveOptions {
	return sandbox.RemoveOptions{By: c.remover(), ByGuest: c.caller.IsGuest()}
}

// Remove ends a sandbox, after the push that it owes. Restore undoes it.
type Remove struct{ On }

func (Remove) run(c *call) (wire.Removal, error) {
	if err := c.checkRemoval(); err != nil {
		return wire.Removal{}, err
	}
	return c.describeRemoval(c.features.Workspace.Remove(c.unhurried(), c.sandbox, c.removeOptions()))
}

// RemoveLater is Remove for rmdir, which cannot wait. A failure shows in the root's err.
type RemoveLater struct{ On }

func (RemoveLater) run(c *call) (wire.Done, error) {
	if err := c.features.Workspace.CheckNothingOwed(c.sandbox); err != nil {
		return done(err)
	}
	removed, err := c.sandbox.RemoveLater(c.ctx, c.removeOptions())
	if err == nil {
		go func() {
			if removal := <-removed; removal.Err != nil {
				c.host.Report(removal.Err)
			}
		}()
	}
	return done(err)
}

// Purge deletes a sandbox for good, whether or not it is removed. It refuses a
// name that several have.
type Purge struct {
	Global
	Name string `json:"name"`
}

func (r Purge) run(c *call) (wire.Removal, error) {
	if err := c.checkOneNamed(r.Name); err != nil {
		return wire.Removal{}, err
	}
	if s, err := c.host.Find(r.Name); err == nil {
		return c.describeRemoval(c.features.Workspace.Remove(c.unhurried(), s, sandbox.RemoveOptions{Purge: true}))
	}
	removed, err := c.findRemoved(r.Name)
	if err != nil {
		return wire.Removal{}, err
	}
	purged, err := c.host.Purge([]sandbox.Removed{removed})
	slices.Reverse(purged) // its forks went after it
	return wire.Removal{OK: err == nil, Removed: describeAll(purged, describeRemoved)}, err
}

func (c *call) checkOneNamed(name string) error {
	if err := c.host.AwaitRemovals(c.ctx, func(other string) bool { return other == name }); err != nil {
		return err
	}
	var choices []string
	if s, err := c.host.Get(name); err == nil {
		choices = append(choices, s.ID()+" is the one in use")
	}
	for _, r := range c.removed() {
		if r.Name == name && len(choices) < 5 {
			choices = append(choices, fmt.Sprintf("%s was removed at %s", r.ID, r.Time.UTC().Format(time.RFC3339)))
		}
	}
	if len(choices) < 2 {
		return nil
	}
	return fs.Errorf(syscall.EINVAL, "several sandboxes are named %s, and a purge can't be undone, so give an ID: %s", name, strings.Join(choices, "; "))
}

// Removed lists the sandboxes that the caller can restore, the last removed first.
type Removed struct{ Global }

func (Removed) run(c *call) ([]wire.Removed, error) {
	c.host.SettleRemovals(c.ctx)
	return describeAll(c.removed(), describeRemoved), nil
}

// removed shows a token for named sandboxes only those that it removed itself.
// An earlier sandbox of one of its names may have been anybody's.
func (c *call) removed() []sandbox.Removed {
	return slices.DeleteFunc(c.host.ListRemoved(), func(r sandbox.Removed) bool {
		return !c.caller.seesAll() && (r.By != c.remover() || !c.caller.Rights.Covers(r.Name))
	})
}

func (c *call) findRemoved(idOrName string) (sandbox.Removed, error) {
	if idOrName == "" {
		return sandbox.Removed{}, errMissing("the name")
	}
	if err := c.host.AwaitRemovals(c.ctx, func(other string) bool { return other == idOrName }); err != nil {
		return sandbox.Removed{}, err
	}
	all := c.removed()
	if at := slices.IndexFunc(all, func(r sandbox.Removed) bool { return r.ID == idOrName || r.Name == idOrName }); at >= 0 {
		return all[at], nil
	}
	return sandbox.Removed{}, fs.Errorf(syscall.ENOENT, "there is no removed sandbox %.80q; harness ls --removed lists those that are not yet gone for good", idOrName)
}

// Restore brings back the last sandbox that was removed with a name or an ID, and
// the forks that went with it. Those that were running are started.
type Restore struct {
	Global
	Name string `json:"name"`
	wire.Restore
}

func (r Restore) run(c *call) (wire.Sandbox, error) {
	removed, err := c.findRemoved(r.Name)
	if err == nil {
		err = c.caller.checkNewName(cmp.Or(r.As, removed.Name))
	}
	if err != nil {
		return wire.Sandbox{}, err
	}
	s, err := c.host.Restore(c.unhurried(), removed.ID, r.As)
	if err != nil {
		return wire.Sandbox{}, err
	}
	c.restoreForks(removed)
	if removed.HadTTL {
		c.notes = append(c.notes, "its ttl is off now; set ttl gives it a new one")
	}
	if removed.Unflushed {
		c.notes = append(c.notes, "its guest had not written out its cache, so its disk is as after a power cut")
	}
	if removed.WasRunning {
		if err := s.Start(c.unhurried()); err != nil {
			c.notes = append(c.notes, fmt.Sprintf("%s is back, and did not start: %v", s.Name(), err))
		}
	}
	return c.withNotes(c.describeSandbox(s), nil)
}

// restoreForks brings back makers before the forks that they made. It does not wait for their boots.
// It undoes all of one removal, which took them whatever their names.
func (c *call) restoreForks(maker sandbox.Removed) {
	forks := slices.DeleteFunc(c.host.ListRemoved(), func(r sandbox.Removed) bool { return r.With != maker.ID || r.By != maker.By })
	slices.SortFunc(forks, func(a, b sandbox.Removed) int { return a.Created.Compare(b.Created) })
	for _, fork := range forks {
		s, err := c.host.Restore(c.unhurried(), fork.ID, "")
		if err != nil {
			c.notes = append(c.notes, fmt.Sprintf("its guest's fork %s stays removed: %v", fork.Name, err))
			continue
		}
		c.notes = append(c.notes, fmt.Sprintf("its guest's fork %s is back too", fork.Name))
		if fork.WasRunning {
			s.StartLater()
		}
	}
}
