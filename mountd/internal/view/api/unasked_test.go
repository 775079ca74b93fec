package api

import (
	"testing"

	"harness/mountd/internal/core/sandbox"
)

func TestWhatARouteWouldNotReadIsRefused(t *testing.T) {
	inBubble(t, sandbox.Limits{}, func(t *testing.T, b bubble) {
		b.create("a")
		tokens := len(b.Tokens.List())
		for line, part := range map[string]string{
			`POST /sandboxes/a/pause {"dry_run":true}`:         "dry_run",
			`DELETE /sandboxes/a {"dry_run":true}`:             "dry_run",
			`DELETE /sandboxes/a dry_run=true`:                 "takes no body",
			`DELETE /sandboxes/a?dry_run=true`:                 "dry_run",
			`DELETE /sandboxes/a?dry_run=true;x`:               "malformed",
			`DELETE /sandboxes/a/shares {"guest":"/s"}`:        "guest goes in the query",
			`POST /tokens?read_only=true`:                      "a JSON body with name, read_only",
			`POST /sandboxes/a/merge?dry_run=true {"ref":"a"}`: "unknown query parameter",
			`GET /sandboxes/a/jobs/b/output?steam=stderr`:      "takes stream",
			`POST /sandboxes/a/jobs {"name":"empty"}`:          "command is missing",
			`POST /tokens {"read_only":"yes"}`:                 "takes true or false",
			`POST /sandboxes/a/exec {"env":["A=b"]}`:           "takes an object",
			`POST /sandboxes/a/ports {"guest_port":"80"}`:      "takes a whole number",
		} {
			b.admin.gets(400, line, part)
		}
		if len(b.Tokens.List()) != tokens {
			t.Error("a refused call made a token")
		}
		b.admin.gets(404, "GET /sandboxes/a/jobs/empty")
		for _, nothing := range []string{"", "{}", " { }\n", "null"} {
			b.admin.gets(200, "POST /sandboxes/a/resume "+nothing)
			b.admin.gets(200, "POST /sandboxes/a/prune "+nothing)
		}
		b.admin.gets(200, "GET /v1/workspaces?limit=5")
		b.admin.gets(200, `POST /api/sandboxes/a/stop?wait=true {"sandbox_id":"a"}`)
	})
}
