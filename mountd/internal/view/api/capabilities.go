package api

import (
	"encoding/json"
	"slices"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/wire"
)

const noBackend = "none"

// capabilities is empty on a host that can run no sandbox.
func (s *Server) capabilities() []wire.Capability {
	if s.Host.DefaultBackend() == noBackend {
		return []wire.Capability{}
	}
	return describeAll(s.Host.Images.Capabilities(), func(c sandbox.Capability) wire.Capability {
		return wire.Capability{ID: c.ID, Label: c.Label, Description: c.Description}
	})
}

func listCapabilities(q *request) (wire.Capabilities, error) {
	return q.withHarnesses(wire.Capabilities{Capabilities: q.capabilities(), Harnesses: []wire.Harness{}}), nil
}

// capabilitiesOf returns those that a creation asks for, in either way.
func capabilitiesOf(body wire.Create) ([]string, error) {
	var asked []string
	if strings.TrimSpace(body.CapabilitiesJSON) != "" && json.Unmarshal([]byte(body.CapabilitiesJSON), &asked) != nil {
		return nil, fs.Errorf(syscall.EINVAL, "capabilities_json must be a string that holds a JSON array of strings")
	}
	return slices.Concat(body.Capabilities, asked), nil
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
	return backend, nil
}
