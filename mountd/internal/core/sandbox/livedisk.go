package sandbox

import (
	"context"
	"errors"
	"syscall"

	"harness/fs"
	"harness/fs/ninep"
)

// LiveRoot returns the guest's root disk, in whichever machine runs at the
// time of each call. Syncing any of its folders flushes the whole disk, and
// what is made in it belongs to the sandbox's user. It refuses a change beneath a mount.
func (s *Sandbox) LiveRoot() ninep.Tree { return s.liveTree(s.Files).WithGuard(s.guardDisk) }

func (s *Sandbox) liveTree(source ninep.Source) ninep.Tree {
	return ninep.Root(source).WithOwner(s.currentOwner).WithSync(func(ctx context.Context) error { return s.flushDisk(ctx, s.Info().Generation) })
}

// A LiveDisk is the guest's files for one operation, which a crash or a checkout cuts short.
type LiveDisk struct {
	// Root is like LiveRoot. If its Sync succeeds, all that was written through it to the disk is durable.
	Root ninep.Tree

	s          *Sandbox
	crash      *Crash // the last before it was opened
	generation uint64
}

// OpenLiveDisk wakes the guest if need be.
func (s *Sandbox) OpenLiveDisk(ctx context.Context) (LiveDisk, error) {
	return s.openLive(ctx, s.filesNow)
}

func (s *Sandbox) openLive(ctx context.Context, source ninep.Source) (LiveDisk, error) {
	before := s.Info()
	d := LiveDisk{s: s, crash: before.Crash, generation: before.Generation}
	if err := s.Backlog.waitForCommands(ctx); err != nil {
		return d, err
	}
	first, release, err := source(ctx)
	if err != nil {
		return d, d.Explain(ctx, err)
	}
	defer release()
	first.Invalidate() // a share may have changed, or the disk through its other client
	d.generation = s.Info().Generation
	d.Root = ninep.Root(func(ctx context.Context) (*ninep.Client, func(), error) {
		if s.Info().Generation != d.generation {
			return nil, nil, errDiskLeft(s.Name())
		}
		files, release, err := source(ctx)
		if err == nil && files != first {
			release()
			return nil, nil, errDiskLeft(s.Name())
		}
		return files, release, err
	}).WithOwner(s.Owner("")).WithSync(func(ctx context.Context) error { return s.flushDisk(ctx, d.generation) })
	return d, nil
}

func errDiskLeft(name string) error {
	return fs.Errorf(syscall.ESTALE, "%w: %s was checked out or restarted", ninep.ErrLost, name)
}

// Explain names the cause of an error that came from losing the guest, or from a
// mount that its init does not enter. It leaves any other alone.
func (d LiveDisk) Explain(ctx context.Context, err error) error {
	if fs.Errno(err) == syscall.EREMOTE {
		return fs.Errorf(syscall.EPERM, "%s (%w)", commandsOnly, err)
	}
	if !errors.Is(err, ninep.ErrLost) {
		return err
	}
	s := d.s
	return s.do(ctx, func(context.Context) error {
		s.noticeCrash()
		switch crash := s.record.Crash; {
		case crash != nil && crash != d.crash:
			return fs.Errorf(syscall.EIO, "%s crashed during this call, which may have done part of its work: %s", s.Name(), crash.Cause)
		case s.generation != d.generation:
			return fs.Errorf(syscall.ECANCELED, "%s was checked out, stopped or restarted during this call, which may have done part of its work", s.Name())
		}
		return fs.Errorf(syscall.EIO, "%w", err)
	})
}

// flushDisk makes durable what was written to the machine of that generation.
func (s *Sandbox) flushDisk(ctx context.Context, generation uint64) error {
	return s.do(ctx, func(ctx context.Context) (err error) {
		s.noticeCrash()
		if s.generation == generation && s.machine != nil { // a pause has saved it all
			err = s.machine.Flush(ctx)
			s.noticeCrash()
		}
		switch {
		case s.generation != generation || s.state == failed:
			return errDiskLeft(s.Name())
		case err != nil:
			return fs.Errorf(fs.Errno(err), "the files are in %s, but not yet safe from a crash: %w", s.Name(), err)
		}
		s.noteOverlays()
		return nil
	})
}
