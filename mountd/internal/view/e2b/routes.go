package e2b

import (
	"harness/mountd/internal/ops"
	"harness/mountd/internal/view/e2b/call"
)

// The routes under /v2 are what SDKs since 2.51 call. They differ in defaults, which the older SDKs never leave to us.
func (s *Server) routes() (routes []call.Route) {
	for pattern, serve := range map[string]func(*call.Call) error{
		"POST /sandboxes":                 s.create,
		"POST /v2/sandboxes":              s.create,
		"GET /sandboxes":                  listRunning,
		"GET /v2/sandboxes":               list,
		"GET /sandboxes/{id}":             s.describe,
		"DELETE /sandboxes/{id}":          kill,
		"POST /sandboxes/{id}/connect":    s.inTurn(connect),
		"POST /v2/sandboxes/{id}/connect": s.inTurn(connect),
		"POST /sandboxes/{id}/resume":     s.inTurn(resume),
		"POST /sandboxes/{id}/pause":      s.inTurn(pause),
		"POST /sandboxes/{id}/timeout":    s.inTurn(setTimeout),
		"POST /sandboxes/{id}/refreshes":  s.inTurn(refresh),
		"PUT /sandboxes/{id}/network":     s.updateNetwork,
		"POST /sandboxes/{id}/snapshots":  createSnapshot,
		"POST /sandboxes/{id}/fork":       s.fork,
		"GET /sandboxes/{id}/metrics":     metrics,
		"GET /sandboxes/metrics":          metricsOfMany,
		"GET /snapshots":                  listSnapshots,
	} {
		routes = append(routes, call.Route{Pattern: pattern, Serve: serve})
	}
	for feature, patterns := range lacking() {
		for _, pattern := range patterns {
			routes = append(routes, call.Route{Pattern: pattern, Serve: func(*call.Call) error { return call.Lacks(feature) }})
		}
	}
	return routes
}

const (
	volumes   = "volumes; harness share mounts a folder of the host"
	retention = "deleting a paused sandbox after a time"
)

// lacking lists the routes of each feature that harness does not have.
func lacking() map[string][]string {
	return map[string][]string{
		volumes:   {"/volumes", "/volumes/", "/volumecontent/"},
		retention: {"/sandboxes/{id}/paused-retention"},
		"secrets of E2B's kind; harness secret keeps a credential from a guest": {"/secrets", "/secrets/"},
		"a sandbox's logs and events; harness events lists what was done to it": {"/sandboxes/{id}/logs", "/v2/sandboxes/{id}/logs", "/unstable/", "/events/"},
		"teams and their keys; harness token makes and revokes keys":            {"/teams", "/teams/", "/api-keys", "/api-keys/", "/access-tokens", "/access-tokens/"},
	}
}

// named is the sandbox that a route's path names, by its ID or its name.
func named(c *call.Call) ops.On { return ops.On{Sandbox: c.R.PathValue("id")} }
