package ops

import (
	"fmt"
	"slices"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/wire"
)

// Tokens are limited by names, so a rename decides who reaches a sandbox. No limited caller may.
func renameRows() []Operation {
	return []Operation{row(Rename{}, Administering), row(RenameLater{}, Administering)}
}

// Rename gives a sandbox another name, and waits until its guest has that too.
type Rename struct {
	On
	wire.Rename
}

func (r Rename) run(c *call) (wire.Sandbox, error) {
	followed, err := c.rename(r.Name)
	if err != nil {
		return wire.Sandbox{}, err
	}
	select {
	case err = <-followed:
	case <-c.ctx.Done():
	}
	if err != nil {
		c.notes = append(c.notes, fmt.Sprintf("its guest keeps the old host name until it is next resumed or booted: %v", err))
	}
	return c.withNotes(c.after(nil))
}

// RenameLater is Rename for mv, which cannot wait for the guest. Later commands find the host name changed.
type RenameLater struct {
	On
	wire.Rename
}

func (r RenameLater) run(c *call) (wire.Done, error) {
	_, err := c.rename(r.Name)
	return done(err)
}

func (c *call) rename(name string) (followed <-chan error, err error) {
	if name == "" {
		return nil, errMissing("the new name")
	}
	old := c.sandbox.Name()
	_, vacancy := c.host.Get(name)
	for _, t := range c.tokens.List() {
		switch before, after := t.Covers(old), t.Covers(name); {
		case after && !before && vacancy != nil: // a name that is in use gets the plainer refusal
			return nil, fs.Errorf(syscall.EEXIST, "token %s is for the name %s, and would gain %s with its files and secrets; choose another name, or revoke that token",
				t.ID, name, old)
		case before && !after:
			c.notes = append(c.notes, fmt.Sprintf("token %s is for the name %s, so it no longer reaches this sandbox", t.ID, old))
		}
	}
	return c.sandbox.Rename(name)
}

// renamedFrom finds the sandbox that a key opened under a name, and that has another by now.
func (c *call) renamedFrom(name, key string) *sandbox.Sandbox {
	for _, s := range c.visible() {
		if slices.Contains(s.FormerNames(), name) && s.Info().Settings.Key == key {
			return s
		}
	}
	return nil
}
