package api

import (
	"slices"
	"strings"
	"testing"

	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/ops"
)

// No rule of an operation covers these, so to add one takes a change here too.
func TestAGuestReachesFewRoutesOfTheAPIsOwn(t *testing.T) {
	known := []string{"GET /health", "GET /readyz", "GET /openapi.json", "GET /keys", "POST /api/auth/challenge", "POST /api/auth/session",
		"DELETE /api/auth/session", "POST /sandboxes/{id}/ctl", "POST /sandboxes/{id}/desktop/ctl"}
	for _, route := range routes() {
		if route.operation == nil && ops.Guest("id").Check(route.access) == nil && !slices.Contains(known, route.pattern) {
			t.Errorf("a guest reaches %s; give it an operation or, if it tells nothing of any sandbox, list it in this test", route.pattern)
		}
	}
}

func TestAGuestWhoseAPIIsOffReachesOnlyItsAgentsHook(t *testing.T) {
	inBubble(t, sandbox.Limits{}, func(t *testing.T, b bubble) {
		b.create("a")
		guest := b.guest(t, "a")
		guest.gets(200, "GET /keys")
		b.admin.gets(200, "POST /sandboxes/a/ctl set guest_api off")
		for _, route := range routes() {
			if line := example(route.pattern, "self"); strings.HasSuffix(route.pattern, "{session}/check") {
				guest.gets(404, line, "session")
			} else {
				guest.gets(403, line, "guest_api")
			}
		}
	})
}
