package mirror

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/ignore"
)

// A site is a folder of the host, with its ledger and its git, for one command.
type site struct {
	*ledger
	host    *hostFolder
	project *project
	// These are the same if the folder and the ledger are on one disk.
	hostRoom, homeRoom *room
}

// visit waits for the other commands on a folder, and ends one that was killed.
func (all *Ledgers) visit(ctx context.Context, folder string) (at *site, err error) {
	if err := checkFolder(folder); err != nil {
		return nil, err
	}
	at = &site{}
	if at.host, err = openHostFolder(folder); err != nil {
		return nil, err
	}
	if at.ledger, err = all.open(ctx, folder); err != nil {
		at.host.close()
		return nil, err
	}
	if err = errors.Join(at.recover(ctx, at.host), at.measureRoom()); err == nil {
		at.project, err = openProject(ctx, at.host)
	}
	if err != nil {
		at.close()
		return nil, err
	}
	return at, nil
}

func (at *site) measureRoom() error {
	home, err := os.Open(at.objects.dir)
	if err != nil {
		return err
	}
	defer home.Close()
	if at.hostRoom, err = roomOn(at.host.top); err != nil {
		return err
	}
	if at.homeRoom, err = roomOn(home); err == nil && at.homeRoom.disk == at.hostRoom.disk {
		at.homeRoom = at.hostRoom
	}
	return err
}

func (at *site) close() {
	at.host.close()
	at.ledger.close()
}

func checkFolder(folder string) error {
	for dir := folder; dir != "/" && dir != "."; dir = filepath.Dir(dir) {
		has := func(name string) bool { return syscall.Access(filepath.Join(dir, name), 0) == nil }
		// People keep their worktrees in a bare repository's folder, and each has a .git.
		if ignore.IsGitName(filepath.Base(dir)) || looksLikeGit(has) {
			return fs.Errorf(syscall.EINVAL, "%q is a git folder, which a sync never writes in; name a work tree, or clone it with git=", dir)
		}
		if has(".git") {
			break
		}
	}
	return nil
}
