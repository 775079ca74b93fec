package api

import (
	"encoding/json"
	"io"
	"net"

	"harness/fs/ninep"
	"harness/mountd/internal/ops"
	"harness/mountd/wire"
)

// sendArchive puts an error that comes too late for a status into a trailer.
func sendArchive(q *request, archive ops.Archive) error {
	defer archive.Release()
	q.announceArchive()
	if err := archive.Pack(q.w); err != nil {
		q.trailError(err)
	}
	return nil
}

func (q *request) announceArchive() {
	q.w.Header().Set("Content-Type", tarFile)
	q.w.Header().Set("Trailer", wire.ArchiveError)
}

func (q *request) trailError(err error) {
	text, _ := json.Marshal(wire.ErrorOf(err)) // strings always encode
	q.w.Header().Set(wire.ArchiveError, string(text))
}

func receiveArchive(q *request, unpack func(io.Reader) error) error {
	if err := unpack(q.r.Body); err != nil {
		return err
	}
	q.w.WriteHeader(q.route.status)
	return nil
}

// serveCommitFiles speaks 9P, with a commit's files as its root. They outlast a
// drop of the commit for as long as the connection does.
func serveCommitFiles(q *request, disk ops.Disk) error {
	defer disk.Release()
	return q.upgradeToConn(func(conn net.Conn) {
		_ = ninep.Serve(conn, disk.Root, ninep.ServeOptions{Untrusted: true, Log: q.Host.Log})
	})
}
