package api

import (
	"encoding/json"
	"slices"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/wire"
)

const noBackend = "none"

// capabilities is empty on a host that can run no sandbox.
func (s *Server) capabilities() []wire.Capability {
	if s.Host.DefaultBackend() == noBackend {
		return []wire.Capability{}
	}
	return []wire.Capability{
		{ID: "exec", Label: "Commands", Description: "Run a command, and get or stream its output."},
		{ID: "terminal", Label: "Terminal", Description: "Run a command on a terminal, over a WebSocket."},
		{ID: "files", Label: "Files", Description: "Read, write and remove a sandbox's files."},
		{ID: "snapshots", Label: "Snapshots", Description: "Commit memory, processes and disk, and go back to them."},
		{ID: "forks", Label: "Forks", Description: "Copy a running sandbox."},
	}
}

func listCapabilities(q *request) (wire.Capabilities, error) {
	return wire.Capabilities{Capabilities: q.capabilities(), Harnesses: []wire.Harness{}}, nil
}

// capabilitiesEnv checks what a creation asks for, and returns what tells the guest.
func (s *Server) capabilitiesEnv(text string) ([]string, error) {
	var asked []string
	if strings.TrimSpace(text) != "" && json.Unmarshal([]byte(text), &asked) != nil {
		return nil, fs.Errorf(syscall.EINVAL, "capabilities_json must be a string that holds a JSON array of strings")
	}
	if len(asked) == 0 {
		return nil, nil
	}
	offered := s.capabilities()
	var granted []string
	for _, id := range asked {
		if !slices.ContainsFunc(offered, func(c wire.Capability) bool { return c.ID == id }) {
			return nil, fs.Errorf(syscall.ENOTSUP, "capabilities_json: this host lacks the capability %.80q; /api/capabilities lists those that it has", id)
		}
		if !slices.Contains(granted, id) {
			granted = append(granted, id)
		}
	}
	return []string{"SIDECAR_CAPABILITIES=" + strings.Join(granted, ",")}, nil
}

// backendOf returns the back end that a creation asks for. The core refuses
// one that it knows and that does not work here.
func backendOf(body wire.Create) (string, error) {
	var metadata struct {
		RuntimeBackend string `json:"runtime_backend"`
	}
	if strings.TrimSpace(body.MetadataJSON) != "" && json.Unmarshal([]byte(body.MetadataJSON), &metadata) != nil {
		return "", fs.Errorf(syscall.EINVAL, "metadata_json must be a string that holds a JSON object, whose runtime_backend is a string")
	}
	backend, runtime := strings.ToLower(body.Backend), strings.ToLower(metadata.RuntimeBackend)
	switch {
	case runtime == "":
	case backend != "" && backend != runtime:
		return "", fs.Errorf(syscall.EINVAL, "backend and metadata_json.runtime_backend differ; give one")
	default:
		backend = runtime
	}
	if backend == "docker" || backend == "tee" {
		return "", fs.Errorf(syscall.ENOTSUP, "this host lacks the back end %q; sandboxes run on firecracker or qemu", backend)
	}
	return backend, nil
}
