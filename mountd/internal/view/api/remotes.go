package api

import (
	"bufio"
	"cmp"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/remote"
	"harness/mountd/wire"
)

// remoteRoutes use the host's folders and credentials, so all need an unlimited caller.
func remoteRoutes() []route {
	all := []route{
		{"GET /remotes", administering, "List the remotes", gives(listRemotes)},
		{"POST /remotes", administering, "Add a remote", takes(http.StatusCreated, addRemote)},
		{"DELETE /remotes/{name}", administering, "Forget a remote", gives(removeRemote)},
		{"GET /remotes/{name}/sandboxes", administering, "List the names of a remote's sandboxes", gives(listRemoteSandboxes)},
		{"POST /sandboxes/{id}/push", administering, "Send the branches to a remote", takes(http.StatusOK, pushSandbox)},
		{"POST /sandboxes/{id}/pull", administering, "Bring the branches up to a remote's", takes(http.StatusOK, pullSandbox)},
		{"POST /clone", administering, "Make a running sandbox from a remote's", takes(http.StatusCreated, cloneSandbox)},
		{"POST /fetch", administering, "Download all that clones lack", gives(fetchAll)},
		{"GET /sandboxes/{id}/export", administering, "Get a history, a commit or its files as one file", streams(tarFile, serveExport).with(
			parameter{"ref", "the one commit; all branches, or head's files, if left out", true}, parameter{"format", "harness, tar or oci", false})},
		{"PUT /import", administering, "Make a running sandbox from an export", givesWith(http.StatusCreated, importSandbox).receiving(tarFile).with(
			parameter{"name", "of the new sandbox", false}, parameter{"branch", "to start on", false}, parameter{"net", "its network policy", false},
			parameter{"backend", "to run on", false}, parameter{"boot", "true to start it from its disk", false})},
	}
	for _, prefix := range []string{"POST /api/sandboxes/{id}", "POST /api/sandbox"} {
		all = append(all, route{prefix + "/snapshot", administering, "Commit, and push to a configured remote", takes(http.StatusOK, snapshotToRemote)})
	}
	return all
}

func listRemotes(q *request) ([]wire.Remote, error) {
	return describeAll(q.World.Remotes().List(), func(r remote.Info) wire.Remote {
		return wire.Remote{Name: r.Name, URL: r.URL, Sent: r.Sent, Fetched: r.Fetched, Download: string(r.Download), Error: r.Problem}
	}), nil
}

func addRemote(q *request, body wire.AddRemote) (wire.Done, error) {
	if body.URL == "" {
		return wire.Done{}, errMissing("url")
	}
	return wire.Done{OK: true}, q.World.Remotes().Add(body.Name, body.URL, body.Force)
}

func removeRemote(q *request) (wire.Done, error) {
	return wire.Done{OK: true}, q.World.Remotes().Remove(q.context(), q.r.PathValue("name"))
}

func listRemoteSandboxes(q *request) ([]string, error) {
	names, err := q.World.Remotes().Sandboxes(q.context(), q.r.PathValue("name"))
	return append([]string{}, names...), err
}

func pushSandbox(q *request, body wire.Push) (wire.Done, error) {
	return wire.Done{OK: true}, q.World.Remotes().Push(q.context(), q.sandbox, body.Remote, body.Force)
}

func pullSandbox(q *request, body wire.Pull) (wire.Sandbox, error) {
	err := q.World.Remotes().Pull(q.context(), q.sandbox, body.Remote, body.Boot)
	return describeSandbox(q.sandbox), err
}

func fetchAll(q *request) (wire.Done, error) {
	return wire.Done{OK: true}, q.World.Remotes().Fetch(q.context())
}

func cloneSandbox(q *request, body wire.Clone) (wire.Sandbox, error) {
	if body.Source == "" {
		return wire.Sandbox{}, errMissing("source")
	}
	return q.arrived(q.World.Remotes().Clone(body.Source,
		remote.Order{Name: body.Name, Branch: body.Branch, Backend: strings.ToLower(body.Backend), Net: body.Net, Boot: body.Boot, Lazy: body.Lazy}))
}

func importSandbox(q *request) (wire.Sandbox, error) {
	query := q.r.URL.Query()
	boot, err := strconv.ParseBool(cmp.Or(query.Get("boot"), "false"))
	if err != nil {
		return wire.Sandbox{}, fs.Errorf(syscall.EINVAL, "boot: give true or false")
	}
	return q.arrived(q.World.Remotes().Import(q.r.Body,
		remote.Order{Name: query.Get("name"), Branch: query.Get("branch"), Backend: strings.ToLower(query.Get("backend")), Net: query.Get("net"), Boot: boot}))
}

func (q *request) arrived(s *sandbox.Sandbox, err error) (wire.Sandbox, error) {
	if err != nil {
		return wire.Sandbox{}, err
	}
	q.w.Header().Set("Location", "/sandboxes/"+s.ID())
	return describeSandbox(s), nil
}

// serveExport puts an error that comes too late for a status into a trailer.
func serveExport(q *request) error {
	query := q.r.URL.Query()
	export, err := q.World.Remotes().Export(q.sandbox, query.Get("ref"), query.Get("format"))
	if err != nil {
		return err
	}
	q.w.Header().Set("Content-Type", tarFile)
	q.w.Header().Set("Trailer", wire.ArchiveError)
	out := bufio.NewWriterSize(q.w, 64<<10)
	if err = export(q.context(), out); err == nil {
		return out.Flush()
	}
	// A client that does not read trailers gets a cut connection instead.
	if q.w.status == 0 || !strings.Contains(q.r.Header.Get("TE"), "trailers") {
		return err
	}
	text, _ := json.Marshal(wire.ErrorOf(err))
	q.w.Header().Set(wire.ArchiveError, string(text))
	return nil
}

func snapshotToRemote(q *request, body wire.OperatorSnapshot) (wire.OperatorSnapshotted, error) {
	if body.Destination == "" {
		return wire.OperatorSnapshotted{}, errMissing("destination")
	}
	remotes := q.World.Remotes()
	destination, err := remotes.Destination(q.sandbox, body.Destination)
	if err != nil {
		return wire.OperatorSnapshotted{}, blame("destination", err)
	}
	commit, err := q.sandbox.Commit(q.context(), sandbox.CommitOptions{Message: "snapshot for " + destination})
	if err != nil {
		return wire.OperatorSnapshotted{}, err
	}
	return wire.OperatorSnapshotted{Success: true, SandboxID: q.sandbox.ID(), SnapshotID: commit.ID.String(), Destination: destination},
		remotes.Push(q.context(), q.sandbox, destination, false)
}
