package api

import (
	"encoding/json"
	"net/http"
	"syscall"

	"harness/fs"
	"harness/fs/ninep"
	"harness/mountd/internal/archive"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/wire"
)

// serveArchiveOut answers with a tar of ?path=, from the commit ?ref= or else
// from the live disk.
func serveArchiveOut(w http.ResponseWriter, r *http.Request, host *sandbox.Host, s *sandbox.Sandbox) error {
	path, err := archivePath(r)
	if err != nil {
		return err
	}
	var root fs.Dir = ninep.Root(s.Files)
	if ref := r.URL.Query().Get("ref"); ref != "" {
		disk, err := openCommitDisk(r, host, s, ref)
		if err != nil {
			return err
		}
		defer disk.release()
		root = disk.root
	}
	source, err := archive.Find(r.Context(), root, path)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/x-tar")
	w.Header().Set("Trailer", wire.ArchiveError)
	if err := source.Pack(r.Context(), w, wire.ArchiveTop(path)); err != nil {
		text, _ := json.Marshal(wire.ErrorOf(err))
		w.Header().Set(wire.ArchiveError, string(text))
	}
	return nil
}

// serveArchiveIn unpacks the body, a tar, at ?path= on the live disk.
func serveArchiveIn(w http.ResponseWriter, r *http.Request, s *sandbox.Sandbox) error {
	path, err := archivePath(r)
	if err != nil {
		return err
	}
	if r.URL.Query().Get("ref") != "" {
		return fs.Errorf(syscall.EINVAL, "ref: a commit never changes; copy to the live disk, and commit")
	}
	if err := archive.Unpack(r.Context(), ninep.Root(s.Files), path, r.Body); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func archivePath(r *http.Request) (string, error) {
	path := r.URL.Query().Get("path")
	if path == "" {
		return "", fs.Errorf(syscall.EINVAL, "path: name a file or a folder in the guest")
	}
	return path, nil
}
