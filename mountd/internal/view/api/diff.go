package api

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strconv"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/diff"
	"harness/mountd/internal/patch"
	"harness/mountd/wire"
)

// serveDiff lists the files that differ between ?from=, or head, and ?to=, or
// the live disk.
func serveDiff(w http.ResponseWriter, r *http.Request, host *sandbox.Host, s *sandbox.Sandbox) error {
	query := r.URL.Query()
	withPatch, err := strconv.ParseBool(cmp.Or(query.Get("patch"), "false"))
	if err != nil {
		return fs.Errorf(syscall.EINVAL, "patch: give true or false")
	}
	from, err := openCommitDisk(r, host, s, cmp.Or(query.Get("from"), "HEAD"))
	if err != nil {
		return blame("from", err)
	}
	defer from.release()
	to, err := openCommitOrLiveDisk(r, host, s, query.Get("to"))
	if err != nil {
		return blame("to", err)
	}
	defer to.release()
	changes, err := host.Changes(r.Context(), from.commit, to.commit)
	if err != nil {
		return err
	}
	picked, err := diff.Compare(r.Context(), from.root, to.root, changes, diff.Options{Patch: withPatch})
	if err != nil {
		return err
	}
	reply := wire.Diff{Changes: make([]wire.FileChange, len(picked))}
	for i, change := range picked {
		reply.Changes[i] = wire.FileChange{Status: string(change.Kind), Path: patch.Quote(change.Path), Patch: change.Patch}
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(reply)
	return nil
}

func openCommitOrLiveDisk(r *http.Request, host *sandbox.Host, s *sandbox.Sandbox, ref string) (commitDisk, error) {
	if ref != "" {
		return openCommitDisk(r, host, s, ref)
	}
	commit, release, err := s.PeekDisk(r.Context())
	if err != nil {
		return commitDisk{}, err
	}
	return readDisk(host, commit, release)
}
