package ops

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"harness/cas"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/wire"
)

func sandboxRows() []Operation {
	return []Operation{
		row(Sandboxes{}, Reading),
		row(Sandbox{}, Reading),
		row(Console{}, Reading),
		row(Pause{}, Writing),
		row(Resume{}, Writing),
		row(Stop{}, Writing),
		row(Start{}, Writing),
		row(Resize{}, Writing),
	}
}

func (c *call) describeSandbox(s *sandbox.Sandbox) wire.Sandbox {
	info := s.Info()
	described := wire.Sandbox{ID: s.ID(), Name: s.Name(), Status: string(info.Status), State: string(info.State),
		Head: idText(info.Head), Branch: info.Branch, Backend: info.Backend,
		Image: info.Shape.Image, CPUs: info.Shape.CPUs, Memory: info.Shape.Memory, Disk: info.Shape.Disk,
		Capabilities: append([]string{}, info.Shape.Capabilities...), User: cmp.Or(info.Shape.User, "root"), WorkDir: info.Shape.StartDir(), Home: info.Shape.HomeDir(),
		Autocommit: info.Settings.Autocommit, IdleMS: info.Settings.Idle.Milliseconds(),
		CreatedAt: info.Created.UTC(), LastUsedAt: info.LastUsed.UTC()}
	described.Labels = map[string]string{}
	maps.Copy(described.Labels, info.Settings.Labels)
	describeTTL(&described, info.Settings.TTL)
	described.Crash = describeCrash(info.Crash)
	if parent := s.Parent(); c.caller.seesAll() || c.seesID(parent.ID) {
		described.Parent, described.ParentID = parent.Name, parent.ID
	}
	if info.Failure != nil {
		described.Error = info.Failure.Error()
	}
	return described
}

func (c *call) seesID(id string) bool {
	s := c.host.ByID(id)
	return s != nil && c.caller.sees(s)
}

func describeCrash(crash *sandbox.Crash) *wire.Crash {
	if crash == nil {
		return nil
	}
	return &wire.Crash{At: crash.At.UTC(), Cause: crash.Cause}
}

// describeMade also keeps the sandbox for the audit trail.
func (c *call) describeMade(s *sandbox.Sandbox, err error) (wire.Sandbox, error) {
	c.made = s
	if err != nil {
		return wire.Sandbox{}, err
	}
	return c.describeSandbox(s), nil
}

// after describes the request's sandbox as a command has left it.
func (c *call) after(err error) (wire.Sandbox, error) { return c.describeMade(c.sandbox, err) }

func idText(id cas.Hash) string { return when(!id.IsZero(), id.String()) }

// Sandboxes lists those that the caller sees, by name.
type Sandboxes struct {
	Global
	Unmade bool `json:"unmade,omitempty"` // only those that are still being made
	// Labels keeps to those that have all of these: each a KEY=VALUE, or a KEY with any value.
	Labels []string `json:"label,omitempty"`
}

func (r Sandboxes) run(c *call) ([]wire.Sandbox, error) {
	all, err := c.labelled(r.Labels)
	if r.Unmade {
		noWait, cancel := context.WithCancel(c.ctx)
		cancel()
		all = slices.DeleteFunc(all, func(s *sandbox.Sandbox) bool { return s.AwaitCreation(noWait) == nil })
	}
	return describeAll(all, c.describeSandbox), err
}

// Sandbox describes one.
type Sandbox struct{ On }

func (Sandbox) run(c *call) (wire.Sandbox, error) { return c.after(nil) }

// Console returns the last words of the guest's kernel.
type Console struct{ On }

func (Console) run(c *call) (string, error) { return c.sandbox.Console(), nil }

// Pause saves the machine and ends its VMM.
type Pause struct{ On }

func (Pause) run(c *call) (wire.Sandbox, error) { return c.after(c.sandbox.Pause(c.ctx)) }

// Resume wakes a paused sandbox.
type Resume struct{ On }

func (Resume) run(c *call) (wire.Sandbox, error) {
	return c.withNotes(c.after(c.serving(c.sandbox.Resume)))
}

// Stop shuts the guest down, and keeps its disk.
type Stop struct{ On }

func (Stop) run(c *call) (wire.Sandbox, error) { return c.after(c.sandbox.Stop(c.ctx)) }

// Start boots a stopped sandbox, or wakes a paused one.
type Start struct{ On }

func (Start) run(c *call) (wire.Sandbox, error) {
	return c.withNotes(c.after(c.serving(c.sandbox.Start)))
}

// Resize sizes the sandbox's terminal.
type Resize struct {
	On
	wire.Size
}

func (r Resize) run(c *call) (wire.Done, error) {
	size, err := sandbox.TerminalSize(r.Cols, r.Rows)
	if err != nil {
		return done(err)
	}
	return done(c.sandbox.Resize(c.ctx, size))
}
