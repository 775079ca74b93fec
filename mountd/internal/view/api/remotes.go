package api

import (
	"bufio"
	"io"
	"reflect"
	"strings"

	"harness/mountd/internal/ops"
	"harness/mountd/wire"
)

func remoteRoutes() []route {
	return []route{
		{"GET /remotes", "List the remotes", asks(ops.Remotes{})},
		{"POST /remotes", "Add a remote", asks(ops.AddRemote{}).creating()},
		{"DELETE /remotes/{name}", "Forget a remote", asks(ops.RemoveRemote{})},
		{"GET /remotes/{name}/sandboxes", "List the names of a remote's sandboxes", asks(ops.RemoteSandboxes{})},
		{"POST /sandboxes/{id}/push", "Send the branches to a remote", asks(ops.Push{})},
		{"POST /sandboxes/{id}/pull", "Bring the branches up to a remote's", asks(ops.Pull{})},
		{"POST /clone", "Make a running sandbox from a remote's", asks(ops.Clone{}).creating()},
		{"POST /fetch", "Download all that clones lack", asks(ops.Fetch{})},
		{"GET /sandboxes/{id}/export", "Get a history, a commit or its files as one file", asksThen(ops.Export{}, sendExport).sending(tarFile).with(
			parameter{"ref", "the one commit; all branches, or head's files, if left out"}, parameter{"format", "harness, tar or oci"})},
		{"PUT /import", "Make a running sandbox from an export",
			asksThen(ops.Import{}, receiveExport).receiving(tarFile).giving(reflect.TypeFor[wire.Sandbox]()).creating().with(
				parameter{"name", "of the new sandbox"}, parameter{"branch", "to start on"}, parameter{"net", "its network policy"},
				parameter{"backend", "to run on"}, parameter{"boot", "true to start it from its disk"})},
	}
}

// sendExport puts an error that comes too late for a status into a trailer.
func sendExport(q *request, export ops.Exported) error {
	q.w.Header()[wire.NoteHeader] = export.Notes
	q.announceArchive()
	out := bufio.NewWriterSize(q.w, 64<<10)
	err := export.Write(q.context(), out)
	if err == nil {
		return out.Flush()
	}
	// A client that does not read trailers gets a cut connection instead.
	if q.w.status == 0 || !strings.Contains(q.r.Header.Get("TE"), "trailers") {
		return err
	}
	q.trailError(err)
	return nil
}

func receiveExport(q *request, receive func(io.Reader) (wire.Sandbox, error)) error {
	made, err := receive(q.r.Body)
	if err != nil {
		return err
	}
	return q.send(made)
}
