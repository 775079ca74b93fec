package api

import (
	"net/http"
	"reflect"
	"slices"

	"harness/mountd/wire"
)

func routes() []route {
	return slices.Concat(daemonRoutes(), sandboxRoutes(), historyRoutes(), fileRoutes(), operatorRoutes(), outsideRoutes(), desktopRoutes(), remoteRoutes(),
		agentRoutes())
}

func daemonRoutes() []route {
	return []route{
		{"GET /health", probing, "Say that the daemon is up", gives(getHealth)},
		{"GET /readyz", probing, "Say that sandboxes can run", gives(getReadiness)},
		{"GET /openapi.json", reading, "Get this document", streams("application/json", serveOpenAPI)},
		{"GET /metrics", monitoring, "Get metrics for Prometheus", streams(plainText, serveMetrics)},
		{"GET /ctl", monitoring, "Read the root's ctl", streams(plainText, readRootCtl)},
		{"POST /ctl", managing, "Run lines of the root's ctl", gives(writeRootCtl).reading(reflect.TypeFor[wire.Ctl]())},
		{"POST /shutdown", administering, "Pause the sandboxes and end the daemon", writes[wire.Done](shutDown)},
		{"POST /tokens", administering, "Make a token", takes(http.StatusCreated, createToken)},
		{"GET /tokens", administering, "List the tokens", gives(listTokens)},
		{"DELETE /tokens/{id}", administering, "Revoke a token", gives(revokeToken)},
	}
}

func sandboxRoutes() []route {
	return []route{
		{"POST /sandboxes", managing, "Make a running sandbox", takes(http.StatusCreated, createSandbox)},
		{"GET /sandboxes", reading, "List the sandboxes", gives(listSandboxes)},
		{"GET /sandboxes/{id}", reading, "Describe a sandbox", gives(getSandbox)},
		{"DELETE /sandboxes/{id}", writing, "Remove a sandbox and its history", gives(deleteSandbox)},
		{"GET /sandboxes/{id}/ctl", reading, "Read a sandbox's ctl", streams(plainText, readSandboxCtl)},
		{"POST /sandboxes/{id}/ctl", writing, "Run lines of a sandbox's ctl", gives(writeSandboxCtl).reading(reflect.TypeFor[wire.Ctl]())},
		{"GET /sandboxes/{id}/console", reading, "Read the last words of the guest's kernel", streams(plainText, readConsole)},
		{"POST /sandboxes/{id}/exec", writing, "Run a command to its end", takes(http.StatusOK, runCommand)},
		{"GET /sandboxes/{id}/exec/ws", writing, "Run a command over a WebSocket", upgrades(serveExec)},
	}
}

func historyRoutes() []route {
	return []route{
		{"POST /sandboxes/{id}/snapshots", writing, "Commit", takes(http.StatusCreated, createSnapshot)},
		{"GET /sandboxes/{id}/snapshots", reading, "List the commits, newest first",
			gives(listSnapshots).with(parameter{"ref", "list only this ref's history", true})},
		{"GET /sandboxes/{id}/snapshots/{snapshot_id}", reading, "Describe the commit that an ID or a ref names", gives(getSnapshot)},
		{"DELETE /sandboxes/{id}/snapshots/{snapshot_id}", writing, "Drop a commit", gives(deleteSnapshot)},
		{"POST /sandboxes/{id}/branches", writing, "Make or move a branch", takes(http.StatusCreated, createBranch)},
		{"GET /sandboxes/{id}/branches", reading, "List the branches", gives(listBranches)},
		{"GET /sandboxes/{id}/branches/{name...}", reading, "Describe a branch", gives(getBranch)},
		{"DELETE /sandboxes/{id}/branches/{name...}", writing, "Delete a branch", gives(deleteBranch)},
		{"POST /sandboxes/{id}/branch", writing, "Check out a ref", takes(http.StatusOK, checkOut)},
		{"POST /sandboxes/{id}/forks", writing, "Fork a sandbox", takes(http.StatusCreated, createFork)},
	}
}

func fileRoutes() []route {
	path := parameter{"path", "a file or a folder in the guest", false}
	ref := parameter{"ref", "the commit to read", true}
	return []route{
		{"GET /sandboxes/{id}/files/{path...}", reading, "Read a file, or list a folder as JSON", streams(anyBytes, onPath(getFile))},
		{"PUT /sandboxes/{id}/files/{path...}", writing, "Replace a file, or make it (201)", writes[wire.File](onPath(putFile)).receiving(anyBytes)},
		{"DELETE /sandboxes/{id}/files/{path...}", writing, "Remove a file or an empty folder", writes[wire.Done](onPath(deleteFile))},
		{"GET /sandboxes/{id}/archive", reading, "Get files as a tar archive", streams(tarFile, func(q *request) error {
			return q.inBulk(func() error { return serveArchiveOut(q.w, q.r, q.Host, q.sandbox) })
		}).with(path, ref)},
		{"PUT /sandboxes/{id}/archive", writing, "Unpack a tar archive", endpoint{status: http.StatusNoContent, serve: func(q *request) error {
			return serveArchiveIn(q.w, q.r, q.sandbox)
		}}.receiving(tarFile).with(path, parameter{"ref", "refused: a commit never changes", true})},
		{"GET /sandboxes/{id}/diff", reading, "List the files that differ", writes[wire.Diff](func(q *request) error {
			return q.inBulk(func() error { return serveDiff(q.w, q.r, q.Host, q.sandbox) })
		}).with(parameter{"from", "a ref; head if left out", true}, parameter{"to", "a ref; the live disk if left out", true},
			parameter{"patch", "true to get patches too", false})},
		{"GET /sandboxes/{id}/9p", reading, "Read a commit's files by 9P over a WebSocket", upgrades(func(q *request) error {
			return serveCommitFiles(q.w, q.r, q.Host, q.sandbox)
		}).with(ref)},
	}
}

func operatorRoutes() []route {
	all := []route{
		{"POST /api/auth/challenge", loggingIn, "Get a message to sign", gives(createChallenge)},
		{"POST /api/auth/session", loggingIn, "Log in with a signed challenge", takes(http.StatusOK, logIn)},
		{"DELETE /api/auth/session", reading, "Log out", gives(logOut)},
		{"GET /api/capabilities", reading, "List what works on this host", gives(listCapabilities)},
		{"GET /api/provisions", reading, "List the sandboxes that are being made", gives(listProvisions)},
		{"GET /api/sandboxes", reading, "List the sandboxes", gives(listForOperator)},
	}
	for _, prefix := range []string{"POST /api/sandboxes/{id}", "POST /api/sandbox"} {
		all = append(all,
			route{prefix + "/exec", writing, "Run a command to its end", takes(http.StatusOK, runCommand)},
			route{prefix + "/stop", writing, "Shut the guest down, and keep its disk", gives(stopSandbox)},
			route{prefix + "/resume", writing, "Run a stopped or paused sandbox", gives(resumeSandbox)})
	}
	return all
}
