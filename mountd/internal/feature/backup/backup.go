// Package backup copies a running home to a folder that then opens as a home.
//
// The copy is what a kill of the daemon at one instant would have left. All that
// has changed is first copied beside the last backup, which stays usable until
// the short step that renames the new files into place.
package backup

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"

	"harness/cas"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/workspace"
)

// A Service makes the backups of one daemon.
type Service struct {
	Host      *sandbox.Host
	Workspace *workspace.Service
	Tree      string // where the file tree is mounted, if it is

	idMu sync.Mutex
}

// A Result says what a backup holds.
type Result struct {
	Dir    string
	Size   int64 // the bytes of all its files, without their holes
	Copied int64 // those of the files that had changed
}

// Run brings the backup in dir up to date, or makes one. With force it also
// replaces one that has been opened as a home since, or that another copy of the home wrote.
func (v *Service) Run(ctx context.Context, dir string, force bool) (_ Result, err error) {
	to, err := v.openTarget(dir, force)
	if err != nil {
		return Result{}, err
	}
	defer to.close()
	scratch, err := os.MkdirTemp(v.Host.ScratchDir(), "backup-")
	if err != nil {
		return Result{}, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()

	v.storeDisks(ctx)
	ledgers, release, err := v.Workspace.Hold(ctx)
	if err != nil {
		return Result{}, err
	}
	release = sync.OnceFunc(release)
	defer release()
	from := newSource(v.Host.Dir, scratch, v.Tree, to.dir)
	err = v.Host.Store.Freeze(ctx, scratch, from.addHome, func(ctx context.Context, frozen *cas.Frozen) error {
		if err := from.addLedgers(ledgers); err != nil {
			return err
		}
		release()
		store, err := frozen.Files(ctx, filepath.Join(scratch, "store"))
		if err != nil {
			return err
		}
		if err := from.addStore(store); err != nil {
			return err
		}
		return to.stage(ctx, from.files, frozen)
	})
	if err == nil {
		err = to.install(from.files)
	}
	return to.result, err
}

// storeDisks has each running guest write out what it has cached, and puts its disk
// in the store, where the next backup need not copy it again.
func (v *Service) storeDisks(ctx context.Context) {
	for _, s := range v.Host.List() {
		if info := s.Info(); info.State != sandbox.Running || info.Status != sandbox.Ready {
			continue
		}
		if _, release, err := s.PeekDisk(ctx); err == nil {
			release()
		} else if ctx.Err() == nil {
			v.Host.Log.Warn("the backup has only what this guest had synced", "sandbox", s.Name(), "error", err)
		}
	}
}
