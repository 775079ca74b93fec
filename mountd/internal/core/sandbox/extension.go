package sandbox

import (
	"context"
	"errors"
	"slices"

	"harness/cas"
	"harness/guest"
	"harness/mountd/internal/core/job"
)

// An Extension is a feature that takes part in the life of every sandbox. It
// embeds NoHooks, and implements Name and the hooks that it needs.
//
// The core calls each hook of every extension, in the order given to Start.
// All but Started, Forget and Observe run under the sandbox's command lock, where a
// command would wait for itself. That is why they get a Handle.
type Extension interface {
	// Name is the folder that holds its HostState in commits, so it never changes.
	Name() string

	// Started comes once, when the sandboxes of the last daemon are starting.
	Started()
	// Connect equips a guest whose link is new, before the guest runs. A resume
	// keeps the link, unless the daemon has changed.
	Connect(context.Context, Handle, *guest.Client)
	// JobEnv readies a running guest for a job, and returns variables for it.
	JobEnv(context.Context, Handle, *guest.Client) ([]string, error)
	// Pausing is the last look at a running guest before a pause.
	Pausing(context.Context, Handle, *guest.Client)

	// Inherit gives a new fork copies of what its source has outside its
	// settings and its commits. An error fails the fork.
	Inherit(fork, source Handle) error
	// Save returns the files to keep in a snapshot of this instant. They must
	// not change until done is called. Done may be nil.
	Save(Handle) (state HostState, done func(), err error)
	// Rewind comes before a machine runs from a commit. The sandbox has moved
	// there already, so an error is only logged.
	Rewind(Handle, Move) error

	// Removing comes before the machine and the jobs of a sandbox are ended.
	Removing(Handle)
	// Removed comes after that. The extension lets go of what it holds in memory
	// for the sandbox, and keeps what it has stored.
	Removed(Handle)
	// Restored comes when a removed sandbox is back, with its ID and a new Handle.
	Restored(Handle)
	// Forget comes once the sandbox of that ID is durably gone for good, and
	// before its Dir is deleted.
	Forget(id string) error

	// Observe hears of each step and job that has ended. It must not block.
	Observe(Handle, Event)
}

// A Handle is the part of a Sandbox that never waits for the command lock.
// Handles of one sandbox are equal, to each other and to its *Sandbox.
type Handle interface {
	ID() string
	Name() string
	Dir() string
	Info() Info
	Listed() bool
	ForkedBy() []string
	Throwaway() bool
	Kept(cas.Hash) *Commit
	Jobs() *job.Table
	Traffic() *Traffic
	Report(error)
}

// A Cause says why a sandbox is to run from a commit.
type Cause int

// The causes. A pull or a forced branch that moves the machine is a checkout.
const (
	Created Cause = iota
	Forked
	Cloned
	CheckedOut
)

// A Move is a sandbox's arrival at a commit.
type Move struct {
	Cause  Cause
	Commit *Commit
	// State is what this extension saved in the commit, perhaps on another
	// host. It can be read until Rewind returns.
	State HostState
	// Jobs names those that the commit has running.
	Jobs []string
}

// NoHooks implements every hook of an Extension by doing nothing.
type NoHooks struct{}

// Started implements Extension.
func (NoHooks) Started() {}

// Connect implements Extension.
func (NoHooks) Connect(context.Context, Handle, *guest.Client) {}

// JobEnv implements Extension.
func (NoHooks) JobEnv(context.Context, Handle, *guest.Client) ([]string, error) { return nil, nil }

// Pausing implements Extension.
func (NoHooks) Pausing(context.Context, Handle, *guest.Client) {}

// Inherit implements Extension.
func (NoHooks) Inherit(_, _ Handle) error { return nil }

// Save implements Extension.
func (NoHooks) Save(Handle) (HostState, func(), error) { return nil, nil, nil }

// Rewind implements Extension.
func (NoHooks) Rewind(Handle, Move) error { return nil }

// Removing implements Extension.
func (NoHooks) Removing(Handle) {}

// Removed implements Extension.
func (NoHooks) Removed(Handle) {}

// Restored implements Extension.
func (NoHooks) Restored(Handle) {}

// Forget implements Extension.
func (NoHooks) Forget(string) error { return nil }

// Observe implements Extension.
func (NoHooks) Observe(Handle, Event) {}

// extensions are those of one host.
type extensions []Extension

func (all extensions) each(hook func(Extension)) {
	for _, e := range all {
		hook(e)
	}
}

// try calls every hook, even after one has failed.
func (all extensions) try(hook func(Extension) error) (err error) {
	for _, e := range all {
		err = errors.Join(err, hook(e))
	}
	return err
}

// jobDefaults needs the command lock and a running guest.
func (s *Sandbox) jobDefaults(ctx context.Context) (job.Defaults, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	shape, settings := s.record.Shape, s.record.Settings
	// Images are given root's HOME, and init knows each user's.
	env := slices.DeleteFunc(slices.Clone(shape.Env), func(pair string) bool { return pair == "HOME="+guest.Root().Home })
	err := s.host.extensions.try(func(e Extension) error {
		more, err := e.JobEnv(ctx, s, s.machine.Guest())
		env = append(env, more...)
		return err
	})
	return job.Defaults{Env: append(env, settings.Env...), User: shape.User, Dir: shape.WorkDir, Timeout: settings.Timeout}, err
}
