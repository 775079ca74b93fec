package api

import (
	"strings"
	"testing"

	"harness/mountd/internal/ops"
	"harness/mountd/internal/token"
)

// testHostNeedsUnlimitedCaller tries the policy, the secrets and the host's paths
// from a guest, and with a token for the very sandbox.
func testHostNeedsUnlimitedCaller(t *testing.T, s site) {
	guest, named := s.guest(t, "mine"), s.holder(t, token.Rights{Sandboxes: []string{"mine", "spare"}})
	for _, route := range routes() {
		access := s.access(route)
		if access > ops.Managing {
			continue
		}
		for _, id := range []string{"mine", "hidden", "absent"} {
			guest.gets(403, example(route.pattern, id), "a guest may not")
			if access == ops.Administering || id != "mine" && strings.Contains(route.pattern, "{id}") {
				named.gets(403, example(route.pattern, id), "this token is limited")
			}
		}
	}
	dir := t.TempDir()
	for _, line := range []string{"allow host.internal:1", "deny host.internal:1", "set net list", "set NET=list", "set push on",
		"secret A host.internal", "secret -d A", "forward 0 80", "share " + dir + " /data", "sync", "push", "close"} {
		guest.gets(403, "POST /sandboxes/mine/ctl "+line)
		named.gets(403, "POST /sandboxes/mine/ctl "+line)
	}
	for _, line := range []string{"env A=b@c", "env -d A", "set timeout off"} {
		guest.gets(403, "POST /sandboxes/mine/ctl "+line)
		named.gets(200, "POST /sandboxes/mine/ctl "+line)
	}
	for key, value := range map[string]string{"net": "list", "workspace": dir, "image": dir} {
		named.gets(403, "POST /ctl create spare "+key+"="+value, "unlimited")
		named.gets(403, `POST /sandboxes {"name":"spare","`+key+`":"`+value+`"}`, "unlimited")
	}
	for _, line := range []string{"POST /ctl create spare image=hidden@main", `POST /sandboxes {"name":"spare","image":"hidden@main"}`,
		"POST /ctl create spare image=127.0.0.1:1/app:1", "POST /ctl create spare git=https://host.internal/app.git",
		"POST /ctl secret A host.internal", "POST /ctl rmi absent", "POST /ctl open key", `POST /open {"key":"key"}`} {
		named.gets(403, line)
	}
	s.holder(t, token.Rights{}).gets(200, "GET /sandboxes/mine/ctl", "\nnet none\n")
	for _, v := range []visitor{guest, named} {
		if text := v.gets(200, "GET /sandboxes/mine/ctl").body; strings.Contains(text, "\nnet ") {
			t.Errorf("a limited caller reads the policy: %s", text)
		}
	}
}
