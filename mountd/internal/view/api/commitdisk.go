package api

import (
	"net/http"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
)

// A commitDisk is a commit's files. They outlast a drop of the commit until release.
type commitDisk struct {
	commit  *sandbox.Commit
	root    fs.Dir
	release func()
}

func openCommitDisk(r *http.Request, host *sandbox.Host, s *sandbox.Sandbox, ref string) (commitDisk, error) {
	_, commit, err := s.Resolve(ref)
	if err != nil {
		return commitDisk{}, err
	}
	pin := host.Store.OpenTree(commit.Disk())
	return readDisk(host, commit, func() { _ = pin.Close() })
}

// readDisk calls release if it fails.
func readDisk(host *sandbox.Host, commit *sandbox.Commit, release func()) (commitDisk, error) {
	image, err := host.OpenDisk(commit)
	if err != nil {
		release()
		return commitDisk{}, err
	}
	return commitDisk{commit: commit, root: image.Root(), release: release}, nil
}
