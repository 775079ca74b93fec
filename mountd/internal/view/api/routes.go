package api

import (
	"reflect"
	"slices"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/ops"
	"harness/mountd/wire"
)

func routes() []route {
	return slices.Concat(daemonRoutes(), buildRoutes(), sandboxRoutes(), settingRoutes(), jobRoutes(), historyRoutes(), batchRoutes(), undoRoutes(), diffRoutes(), workspaceRoutes(), fileRoutes(),
		trailRoutes(), ctlRoutes(), networkRoutes(), desktopRoutes(), remoteRoutes(), agentRoutes(), harnessBoxRoutes(), operatorRoutes())
}

func daemonRoutes() []route {
	return []route{
		{"GET /health", "Say that the daemon is up", ownJSON(ops.Reading, getHealth).openTo(probes)},
		{"GET /readyz", "Say that sandboxes can run", ownJSON(ops.Reading, getReadiness).openTo(probes)},
		{"GET /openapi.json", "Get this document", own(ops.Reading, serveOpenAPI).sending("application/json")},
		{"GET /metrics", "Get metrics for Prometheus", own(ops.Monitoring, serveMetrics).sending(plainText)},
		{"POST /shutdown", "Pause the sandboxes and end the daemon", own(ops.Administering, shutDown).giving(reflect.TypeFor[wire.Done]())},
		{"POST /gc", "Delete for good what was removed or dropped, and give back the space", asks(ops.GC{})},
		{"POST /check", "Verify every commit and chunk", asks(ops.Check{})},
		{"POST /backup", "Copy the home to a folder of the host", asks(ops.Backup{})},
		{"GET /images", "List the images in the cache", asks(ops.Images{})},
		{"DELETE /images/{name}", "Remove an image from the cache", asks(ops.RemoveImage{})},
		{"POST /tokens", "Make a token", asks(ops.CreateToken{}).creating().uncached()},
		{"GET /tokens", "List the tokens", asks(ops.Tokens{})},
		{"DELETE /tokens/{id}", "Revoke a token", asks(ops.RevokeToken{})},
	}
}

func sandboxRoutes() []route {
	return []route{
		{"POST /sandboxes", "Make a running sandbox", asks(ops.Create{}).creating()},
		{"POST /open", "Make or resume the sandbox of a key", asks(ops.Open{})},
		{"GET /sandboxes", "List the sandboxes", asks(ops.Sandboxes{}).with(labelParameter())},
		{"GET /sandboxes/{id}", "Describe a sandbox", asks(ops.Sandbox{})},
		{"DELETE /sandboxes/{id}", "Remove a sandbox, until it is restored", asks(ops.Remove{})},
		{"POST /sandboxes/{id}/rename", "Give a sandbox another name", asks(ops.Rename{})},
		{"POST /sandboxes/{id}/pause", "Save the machine, and free its memory", asks(ops.Pause{})},
		{"POST /sandboxes/{id}/resume", "Wake a paused sandbox", asks(ops.Resume{})},
		{"POST /sandboxes/{id}/stop", "Shut the guest down, and keep its disk", asks(ops.Stop{})},
		{"POST /sandboxes/{id}/start", "Run a stopped or paused sandbox", asks(ops.Start{})},
		{"POST /sandboxes/{id}/resize", "Size the sandbox's terminal", asks(ops.Resize{})},
		{"GET /stats", "Measure the sandboxes", asks(ops.Top{}).with(labelParameter()).uncached()},
		{"GET /sandboxes/{id}/stats", "Measure a sandbox's CPU, memory, disk and traffic", asks(ops.Stats{}).uncached()},
		{"GET /sandboxes/{id}/console", "Read the last words of the guest's kernel", asksThen(ops.Console{}, (*request).sendText).sending(plainText)},
	}
}

func labelParameter() parameter {
	return parameter{"label", "only those with this KEY=VALUE, or with this KEY; may be repeated"}
}

func settingRoutes() []route {
	all := []route{
		{"GET /keys", "List the keys that create and set take", ownJSON(ops.Reading, func(*request) ([]wire.Key, error) { return ops.Keys(), nil })},
		{"GET /sandboxes/{id}/settings", "Get the keys' values, the shares and the ports", asks(ops.Settings{})},
		{"POST /sandboxes/{id}/settings", "Change keys: all of them, or none", asks(ops.Set{})},
		{"POST /sandboxes/{id}/env", "Change the variables of later jobs", asks(ops.Env{})},
	}
	for _, prefix := range []string{"/sandboxes/{id}", ""} {
		all = append(all, route{"GET " + prefix + "/secrets", "List the secrets, without their values", asks(ops.Secrets{})})
	}
	for _, prefix := range append(sandboxPrefixes(), "") {
		all = append(all,
			route{"PUT " + prefix + "/secrets/{name}", "Make or change a secret", asks(ops.SetSecret{})},
			route{"DELETE " + prefix + "/secrets/{name}", "Remove a secret", asks(ops.RemoveSecret{})})
	}
	return all
}

func jobRoutes() []route {
	const job = "/sandboxes/{id}/jobs/{job}"
	return []route{
		{"POST /sandboxes/{id}/exec", "Run a command to its end", asks(ops.Exec{})},
		{"GET /sandboxes/{id}/exec/ws", "Run a command over a WebSocket", handles(ops.Run{}, serveExec).upgrading()},
		{"GET /sandboxes/{id}/jobs", "List the jobs", asks(ops.Jobs{})},
		{"POST /sandboxes/{id}/jobs", "Make a named job, which waits to be started",
			handles(ops.MakeJob{}, makeJob).reading(reflect.TypeFor[wire.NewJob]()).giving(reflect.TypeFor[wire.Job]()).creating()},
		{"GET " + job, "Describe a job", asks(ops.Job{})},
		{"DELETE " + job, "Remove a job, and kill it if it runs", asks(ops.RemoveJob{})},
		{"POST " + job + "/start", "Start a job", asks(ops.StartJob{})},
		{"GET " + job + "/wait", "Describe a job once it has ended", asks(ops.WaitJob{})},
		{"GET " + job + "/output", "Get what a job has printed", jobOutput()},
		{"POST " + job + "/kill", "Send a signal to a job", asks(ops.KillJob{})},
	}
}

// makeJob wants the command at once. The tree takes it later, in a file, but no route does.
func makeJob(q *request) error {
	operation, err := bind(q, ops.MakeJob{})
	if err != nil {
		return err
	}
	if strings.TrimSpace(operation.Command) == "" {
		return fs.Errorf(syscall.EINVAL, "command is missing or empty; give it in the body")
	}
	made, err := ask(q, operation)
	if err != nil {
		return err
	}
	return q.send(made)
}

func historyRoutes() []route {
	return []route{
		{"POST /sandboxes/{id}/snapshots", "Commit", asks(ops.Commit{}).creating()},
		{"GET /sandboxes/{id}/snapshots", "List the commits, newest first", asks(ops.Commits{}).with(parameter{"ref", "list only this ref's history"})},
		{"GET /sandboxes/{id}/snapshots/{snapshot_id}", "Describe the commit that an ID or a ref names", asks(ops.Resolve{})},
		{"DELETE /sandboxes/{id}/snapshots/{snapshot_id}", "Drop a commit", asks(ops.Drop{})},
		{"POST /sandboxes/{id}/prune", "Drop the commits that no branch or head leads to", asks(ops.Prune{})},
		{"POST /sandboxes/{id}/branches", "Make or move a branch", asks(ops.MakeBranch{}).creating()},
		{"GET /sandboxes/{id}/branches", "List the branches", asks(ops.Branches{})},
		{"GET /sandboxes/{id}/branches/{name...}", "Describe a branch", asks(ops.Branch{})},
		{"DELETE /sandboxes/{id}/branches/{name...}", "Delete a branch", asks(ops.DeleteBranch{})},
		{"POST /sandboxes/{id}/branch", "Check out a ref", asks(ops.Checkout{})},
		{"POST /sandboxes/{id}/forks", "Fork a sandbox", asks(ops.Fork{}).creating()},
	}
}
