// Package workspace fills a guest's /workspace, from a folder of the host or a
// git server, and gets the work out again. Package mirror moves the files, and
// package repo the commits.
package workspace

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/secret"
	"harness/mountd/internal/feature/workspace/mirror"
	"harness/mountd/internal/hostdir"
	"harness/mountd/internal/keyed"
)

const sweepInterval = time.Hour

// A Service has the workspaces of one daemon. It is an extension of the core.
type Service struct {
	sandbox.NoHooks
	host    *sandbox.Host
	guard   hostdir.Guard
	vault   *secret.Vault
	ledgers *mirror.Ledgers

	locks   keyed.Semaphores // by sandbox ID, for a sync or a push
	reports sync.Map         // sandbox ID → its last Report

	life    context.Context
	end     context.CancelFunc
	sweeper sync.WaitGroup
}

// New returns a service for a host that has not started yet.
func New(host *sandbox.Host, guard hostdir.Guard, vault *secret.Vault) *Service {
	v := &Service{host: host, guard: guard, vault: vault, ledgers: mirror.NewLedgers(filepath.Join(host.Dir, "workspaces"))}
	v.life, v.end = context.WithCancel(context.Background())
	return v
}

// Name implements sandbox.Extension.
func (*Service) Name() string { return "workspace" }

// Started implements sandbox.Extension.
func (v *Service) Started() {
	for _, s := range v.host.List() {
		v.finishKilled(s)
	}
	v.sweeper.Go(func() {
		for v.life.Err() == nil {
			if err := v.sweep(); err != nil && v.life.Err() == nil {
				v.host.Log.Warn("tidying up after old syncs failed", "error", err)
			}
			select {
			case <-time.After(sweepInterval):
			case <-v.life.Done():
			}
		}
	})
}

// Stop ends the work in the background.
func (v *Service) Stop() {
	v.end()
	v.sweeper.Wait()
}

// Inherit implements sandbox.Extension.
func (*Service) Inherit(fork, source sandbox.Handle) error {
	if source.Info().Settings.Workspace == "" {
		return nil
	}
	return inherit(fork, source)
}

// Rewind implements sandbox.Extension.
func (*Service) Rewind(s sandbox.Handle, move sandbox.Move) error {
	if move.Cause != sandbox.CheckedOut || s.Info().Settings.Workspace == "" {
		return nil
	}
	return noteRewound(s, time.Now())
}

// Forget implements sandbox.Extension.
func (v *Service) Forget(id string) error { return v.dropSnapshots(snapshotRepos + id) }

// Removed implements sandbox.Extension.
func (v *Service) Removed(s sandbox.Handle) { v.reports.Delete(s.ID()) }

// sweep deletes what purged sandboxes have left, and what is too old to undo.
func (v *Service) sweep() error {
	repos, err := v.host.Store.Repos()
	stored := v.host.Stored()
	for _, repo := range repos {
		if id, ok := strings.CutPrefix(repo.Name, snapshotRepos); ok && stored[id] == "" {
			err = errors.Join(err, v.dropSnapshots(repo.Name))
		}
	}
	families := map[string]bool{}
	for id, dir := range stored {
		kept, loadErr := load(sandboxDir(dir))
		if loadErr != nil {
			return errors.Join(err, loadErr)
		}
		families[id], families[kept.Family] = true, true
	}
	return errors.Join(err, v.ledgers.Sweep(v.life, time.Now(), families))
}
