package ops

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/wire"
)

// keysOf spells a creation's typed fields as keys, so that the table alone
// decides on them. A new key needs no field: it comes in Keys.
func keysOf(body wire.Create) (wire.Keys, error) {
	keys := agentKeysOf(body.Agent)
	add := func(name, value string) {
		if value != "" {
			keys.Add(name, value)
		}
	}
	operatorErr := addOperatorKeys(keys, body)
	add("backend", body.Backend)
	add("image", body.Image)
	if body.CPUs != nil {
		add("cpus", fmt.Sprint(*body.CPUs))
	}
	add("memory", string(body.Memory))
	add("disk", string(body.Disk))
	keys.Add("capabilities", body.Capabilities...)
	add("net", body.Net)
	timeout, timeoutErr := durationOf(body.TimeoutMS)
	add("timeout", formatLimit(timeout))
	env, envErr := pairsOf(body.Env)
	keys.Add("env", env...)
	add("workspace", body.Workspace)
	keys.Add("include", body.Include...)
	add("setup", body.Setup)
	add("persist", body.Persist)
	add("git", body.Git.URL)
	add("branch", body.Git.Branch)
	add("base", body.Git.Base)
	add("depth", when(body.Git.Depth != 0, fmt.Sprint(body.Git.Depth)))
	add("token", body.Git.Secret)
	add("push", when(body.Git.PushOnExit, "on"))
	for name, values := range withNoneEmpty(body.Keys) {
		keys.Add(name, values...)
	}
	return keys, cmp.Or(operatorErr, timeoutErr, envErr)
}

// pairsOf returns variables as KEY=VALUE, by name.
func pairsOf(env map[string]string) (pairs []string, err error) {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if !sandbox.IsVariable(name) {
			return nil, fs.Errorf(syscall.EINVAL, "env: %.40q cannot name a variable; use letters, digits and '_'", name)
		}
		pairs = append(pairs, name+"="+env[name])
	}
	return pairs, nil
}

// addOperatorKeys reads the fields that operator clients give. The usual ones come after, and so win.
func addOperatorKeys(keys wire.Keys, body wire.Create) error {
	shape := sandbox.Shape{CPUs: body.CPUCores, Memory: int64(body.MemoryMB) << 20, Disk: int64(body.DiskGB) << 30}
	for name, number := range map[string]int64{"cpus": int64(shape.CPUs), "memory": shape.Memory, "disk": shape.Disk} {
		keys.Add(name, unlessEmpty(when(number != 0, fmt.Sprint(number)))...)
	}
	var capabilities []string
	if strings.TrimSpace(body.CapabilitiesJSON) != "" && json.Unmarshal([]byte(body.CapabilitiesJSON), &capabilities) != nil {
		return fs.Errorf(syscall.EINVAL, "capabilities_json must be a string that holds a JSON array of strings")
	}
	keys.Add("capabilities", capabilities...)
	var metadata struct {
		Backend string `json:"runtime_backend"`
	}
	if strings.TrimSpace(body.MetadataJSON) != "" && json.Unmarshal([]byte(body.MetadataJSON), &metadata) != nil {
		return fs.Errorf(syscall.EINVAL, "metadata_json must be a string that holds a JSON object, whose runtime_backend is a string")
	}
	if metadata.Backend != "" && body.Backend != "" && !strings.EqualFold(metadata.Backend, body.Backend) {
		return fs.Errorf(syscall.EINVAL, "backend and metadata_json.runtime_backend differ; give one")
	}
	keys.Add("backend", unlessEmpty(metadata.Backend)...)
	return cmp.Or(Blame("cpu_cores", sandbox.Shape{CPUs: shape.CPUs}.CheckGiven()),
		Blame("memory_mb", sandbox.Shape{Memory: shape.Memory}.CheckGiven()),
		Blame("disk_gb", sandbox.Shape{Disk: shape.Disk}.CheckGiven()))
}
