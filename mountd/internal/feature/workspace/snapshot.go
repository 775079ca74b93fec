package workspace

import (
	"context"
	"encoding/json"
	"strings"
	"syscall"

	"harness/cas"
	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/workspace/mirror"
)

// snapshotRepos begins the name of the store's repo that keeps the disk of a
// sandbox's last sync.
const snapshotRepos = "workspace/"

// A snapshot is the guest's disk in the store. Its name is the disk's root.
type snapshot struct {
	guest
	disk    *sandbox.Commit
	top     fs.Dir
	folder  fs.Dir
	release func()
}

func (g guest) Snapshot(ctx context.Context) (mirror.Snapshot, error) {
	disk, release, err := g.s.PeekDisk(ctx)
	if err != nil {
		return nil, err
	}
	s := &snapshot{guest: g, disk: disk, release: release}
	switch {
	case g.s.Info().Generation != g.generation:
		err = fs.Errorf(syscall.ESTALE, "%s was checked out or restarted meanwhile; try again", g.s.Name())
	case disk.Unfrozen():
		err = fs.Errorf(syscall.EAGAIN, "the guest did not finish writing its files in time; try again, or stop and start it")
	default:
		s.top, s.folder, err = s.open(ctx, disk)
	}
	if err != nil {
		release()
		return nil, err
	}
	return s, nil
}

func (s *snapshot) Root() fs.Dir { return s.folder }
func (s *snapshot) Disk() fs.Dir { return s.top }
func (s *snapshot) Close()       { s.release() }

func (s *snapshot) Since(ctx context.Context, name string) (then fs.Dir, changed []string, err error) {
	var root cas.Root
	if err := json.Unmarshal([]byte(name), &root); err != nil {
		return nil, nil, err
	}
	last := sandbox.OfDisk(root)
	changes, err := s.host.Changes(ctx, last, s.disk)
	if err != nil {
		return nil, nil, err
	}
	for _, change := range changes {
		if below, ok := strings.CutPrefix(change.Path, workspaceDir+"/"); ok {
			changed = append(changed, below)
		}
	}
	_, then, err = s.open(ctx, last)
	return then, changed, err
}

func (s *snapshot) Keep() (string, error) {
	name, err := json.Marshal(s.disk.Disk())
	if err != nil {
		return "", err
	}
	tx := s.host.Store.Begin()
	defer tx.Close()
	tx.SetState(snapshotRepos+s.s.ID(), nil, []cas.Root{s.disk.Disk()})
	return string(name), tx.Commit()
}

func (v *Service) dropSnapshots(repo string) error {
	tx := v.host.Store.Begin()
	defer tx.Close()
	tx.DeleteRepo(repo)
	return tx.Commit()
}
