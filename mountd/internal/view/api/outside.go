package api

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"syscall"
	"time"

	"harness/fs"
	"harness/mountd/image"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/egress"
	"harness/mountd/internal/feature/outside"
	"harness/mountd/internal/feature/secret"
	"harness/mountd/wire"
)

func outsideRoutes() []route {
	all := []route{
		{"GET /images", administering, "List the images in the cache", gives(listImages)},
		{"DELETE /images/{name}", administering, "Remove an image from the cache", gives(removeImage)},
		{"POST /open", managing, "Make or resume the sandbox of a key", takes(http.StatusOK, openSandbox)},
		{"POST /sandboxes/{id}/close", administering, "Stop a sandbox, or sync and remove it", gives(closeSandbox)},
		{"GET /sandboxes/{id}/settings", administering, "Get the policy, variables, shares and ports", gives(getSettings)},
		{"GET /sandboxes/{id}/netlog", administering, "List what the guest was allowed and denied", gives(getNetlog)},
		{"POST /sandboxes/{id}/sync", administering, "Bring the workspace's changes to the host", takes(http.StatusOK, syncWorkspace)},
		{"GET /sandboxes/{id}/ssh/ws", managing, "Speak SSH over a WebSocket", upgrades(serveSSH)},
	}
	sandboxes := []string{"/sandboxes/{id}", "/api/sandboxes/{id}", "/api/sandbox"}
	for _, prefix := range append(sandboxes, "") {
		all = append(all,
			route{"GET " + prefix + "/secrets", administering, "List the secrets, without their values", gives(listSecrets)},
			route{"PUT " + prefix + "/secrets/{name}", administering, "Make or change a secret", takes(http.StatusOK, setSecret)},
			route{"DELETE " + prefix + "/secrets/{name}", administering, "Remove a secret", gives(removeSecret)})
	}
	for _, prefix := range sandboxes {
		all = append(all, portRoutes(prefix)...)
	}
	return all
}

func listImages(q *request) ([]wire.Image, error) {
	images, err := q.World.Images()
	return describeAll(images, func(i image.Listing) wire.Image { return wire.Image(i) }), err
}

func removeImage(q *request) (wire.Done, error) {
	return wire.Done{OK: true}, q.World.RemoveImage(q.context(), q.r.PathValue("name"))
}

// planOf reads all of a creation, and checks the caller's right to it.
func (q *request) planOf(name string, body wire.Create) (outside.Plan, error) {
	shape, shapeErr := shapeOf(body)
	backend, backendErr := backendOf(body)
	var envErr error
	shape.Capabilities, envErr = capabilitiesOf(body)
	settings := sandbox.Settings{Timeout: time.Duration(body.TimeoutMS) * time.Millisecond,
		Attachments: sandbox.Attachments{Net: body.Net, Workspace: body.Workspace, Git: sandbox.Git(body.Git)}}
	for _, key := range slices.Sorted(maps.Keys(body.Env)) {
		if settings.Env = append(settings.Env, key+"="+body.Env[key]); !sandbox.IsVariable(key) {
			envErr = fs.Errorf(syscall.EINVAL, "env: %.40q cannot name a variable; use letters, digits and '_'", key)
		}
	}
	plan := outside.Plan{Order: sandbox.Order{Name: name, Shape: shape, Backend: backend, Settings: settings}, Setup: body.Setup, Persist: body.Persist}
	if body.TimeoutMS < 0 || body.TimeoutMS > int64(math.MaxInt64/time.Millisecond) {
		return plan, fs.Errorf(syscall.EINVAL, "timeout_ms: %d is out of range; 0 means no limit", body.TimeoutMS)
	}
	agentErr := q.planAgent(&plan, body.Agent)
	rightsErr := q.checkPlan(&plan)
	return plan, cmp.Or(rightsErr, agentErr, shapeErr, backendErr, envErr)
}

// checkPlan pins an image that is a commit, as checkRef does.
func (q *request) checkPlan(plan *outside.Plan) (err error) {
	if err := q.caller.checkNewName(plan.Name); err != nil {
		return err
	}
	if what := plan.Privileged(); what != "" && !q.caller.unlimited() {
		return fs.Errorf(syscall.EPERM, "%s needs an unlimited token", what)
	}
	if sandbox.IsCommit(plan.Shape.Image) {
		plan.Shape.Image, err = q.checkRef(plan.Shape.Image)
	}
	return err
}

func openSandbox(q *request, body wire.Open) (wire.Sandbox, error) {
	if body.Create.Name != "" {
		return wire.Sandbox{}, fs.Errorf(syscall.EINVAL, "create.name follows from the key; give prefix to choose how it begins")
	}
	plan, err := q.planOf(wire.KeyName(body.Key, body.Prefix), body.Create)
	if err != nil {
		return wire.Sandbox{}, err
	}
	plan.Settings.Key = body.Key
	s, err := q.World.Open(q.context(), plan)
	if err != nil {
		return wire.Sandbox{}, err
	}
	return describeSandbox(s), nil
}

// unhurried is the context of work that finishes even if its client leaves.
func (q *request) unhurried() context.Context { return context.WithoutCancel(q.context()) }

func closeSandbox(q *request) (wire.Done, error) {
	return wire.Done{OK: true}, q.World.CloseSandbox(q.unhurried(), q.sandbox)
}

func getSettings(q *request) (wire.Settings, error) {
	settings, persist := q.sandbox.Info().Settings, "sandbox"
	if settings.Disposable {
		persist = "workspace"
	}
	return wire.Settings{Net: q.World.Policy(q.sandbox).String(), Env: settings.Env, TimeoutMS: settings.Timeout.Milliseconds(),
		Workspace: settings.Workspace, Git: wire.Git(settings.Git), Key: settings.Key, Persist: persist,
		Shares: describeAll(settings.Shares, func(s sandbox.Share) wire.Share { return wire.Share(s) }),
		Ports:  describeAll(settings.Forwards, describePort)}, nil
}

func getNetlog(q *request) ([]wire.NetEvent, error) {
	return describeAll(q.World.Netlog(q.sandbox), func(e egress.Entry) wire.NetEvent { return wire.NetEvent(e) }), nil
}

func syncWorkspace(q *request, body wire.Sync) (wire.Synced, error) {
	result, err := q.World.Sync(q.unhurried(), q.sandbox, body.DryRun)
	files := []wire.SyncedFile{}
	for _, change := range result.Changes {
		files = append(files, wire.SyncedFile{Status: fmt.Sprintf("%c", change.Kind), Path: change.Path})
	}
	for _, path := range result.Conflicts {
		files = append(files, wire.SyncedFile{Status: "C", Path: path})
	}
	return wire.Synced{Files: files}, err
}

// On a route that is about no sandbox, these are the secrets that all have.
func listSecrets(q *request) ([]wire.Secret, error) {
	return describeAll(q.World.Secrets(q.sandbox).List(), func(s secret.Info) wire.Secret { return wire.Secret(s) }), nil
}

func setSecret(q *request, body wire.SetSecret) (wire.Done, error) {
	var value []byte
	if body.Value != nil {
		value = append([]byte{}, *body.Value...)
	} else if len(body.Hosts) == 0 {
		return wire.Done{}, errMissing("hosts or value")
	}
	return wire.Done{OK: true}, q.World.Secrets(q.sandbox).Set(q.context(), q.r.PathValue("name"), body.Hosts, value)
}

func removeSecret(q *request) (wire.Done, error) {
	return wire.Done{OK: true}, q.World.Secrets(q.sandbox).Remove(q.r.PathValue("name"))
}
