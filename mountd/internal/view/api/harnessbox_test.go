package api

import (
	"encoding/json"
	"strings"
	"testing"

	"harness/mountd/internal/token"
	"harness/mountd/wire"
)

// withSmallSandbox ends a workspace's body.
const withSmallSandbox = `"harness":"","sandbox":{"image":"busybox","memory":"128M","disk":"16M"}}`

func TestAWorkspaceAnswersInItsMakersWords(t *testing.T) {
	v := newSimulatedSite(t).holder(t, token.Rights{})
	v.gets(201, smallest("ours"))
	v.gets(201, `POST /v1/workspaces {"provider":"e2b","api_key":null,"session_id":"theirs","sandbox_timeout":1800,"session_timeout":900,
		"skip_permissions":false,"cwd":null,"security_policy":null,"workspace":null,`+withSmallSandbox, `"state":"active"`, `"status":"active"`, `"session_id"`)
	v.gets(200, "GET /sandboxes/theirs", `"ttl_ms":1800000`, `"on_ttl":"pause"`, `"idle_ms":900000`)
	v.gets(200, "GET /sandboxes/theirs/agent", `"approval":"ask"`)
	v.gets(200, "GET /v1/workspaces/ours", `"state":"running"`, `"runtime_state":"active"`)
	v.gets(200, "GET /v1/workspaces", `"name":"ours","state":"running"`, `"name":"theirs","state":"active"`)
	v.gets(200, "POST /v1/workspaces/theirs/pause", `"state":"paused"`)
	v.gets(204, "POST /v1/workspaces/theirs/stop")
	v.gets(200, "GET /v1/workspaces/theirs", `"state":"dead"`, `"status":"failed"`)
	v.gets(200, "POST /v1/workspaces/theirs/resume", `"state":"active"`)
	v.gets(201, `POST /v1/workspaces/create {"session_timeout":0,`+withSmallSandbox, `"state":"active"`)
	v.gets(200, "GET /v1/harnesses", `"name":"claude-code"`)

	const files = "POST /v1/workspaces/theirs/files "
	v.gets(400, files+`{"path":"a","content":""}`, "path")
	v.gets(400, files+`{"path":"/a"}`, "content_b64")
	v.gets(422, `POST /v1/workspaces/theirs/prompt {"prompt":"a","attachments":[{"filename":"a","data_b64":""}]}`, "attachments")

	v.gets(400, `POST /v1/workspaces/theirs/prompt {"text":"a"}`, "takes prompt, ")

	// A turn that cannot start has events too.
	for name, isFlat := range map[string]bool{"ours": false, "theirs": true} {
		workspace := " /v1/workspaces/" + name
		turn := v.gets(200, "POST"+workspace+`/prompt {"prompt":"a","harness":"eliza","conversation_id":"c","attachments":[]}`, `"type":"error"`, `"message":{`).body
		if strings.Contains(turn, `"event_type":"error"`) != isFlat {
			t.Errorf("%s: got %s", name, turn)
		}
		v.gets(200, "GET"+workspace+"/conversations", `"conversation_id":"c"`)
		v.gets(200, "GET"+workspace+"/history", "id: 1\n", "turn.ended")
		if part := v.gets(200, "GET"+workspace+"/history?after_sequence=1&limit=1", "id: 2\n").body; strings.Count(part, "data: ") != 1 {
			t.Errorf("%s: got %s", name, part)
		}
		v.gets(400, "GET"+workspace+"/history?limit=all", "limit")
	}
}

func TestWhatAWorkspaceCannotHaveIsRefused(t *testing.T) {
	s := newSimulatedSite(t)
	v := s.holder(t, token.Rights{})
	for field, status := range map[string]int{
		`"file_system":{"source":"a"}`: 422, `"cwd":"/src"`: 422, `"git":{"repo_url":"a","credentials":{"type":"ssh"}}`: 422,
		`"workspace":{}`: 400, `"workspace":{"remote":"a"},"git":{"repo_url":"b"}`: 400, `"read_only":true`: 400,
	} {
		v.gets(status, "POST /v1/workspaces/create {"+field+","+withSmallSandbox, strings.Split(field, `"`)[1])
	}
	v.gets(400, `POST /v1/workspaces/create {"sandbox_timeout":-1,`+withSmallSandbox, "ttl")
	if len(s.Host.List()) > 0 {
		t.Error("a refused call made a sandbox")
	}
}

func TestHarnessBoxsRepositories(t *testing.T) {
	for body, want := range map[string]wire.WorkspaceGit{
		`{"git":{"repo_url":"r","branch":"main","credentials":{"type":"token","token":"t"}}}`: {RepoURL: "r", Branch: "main", AuthToken: "t"},
		`{"workspace":{"remote":"r","branch":"fix","auth_token":"t","clone_depth":1}}`:        {RepoURL: "r", Branch: "fix", AuthToken: "t", CloneDepth: 1},
		`{"workspace":{"remote":"r","clone_dir_name":"oslo","commit_on_exit":true}}`:          {RepoURL: "r", Branch: "oslo", BaseBranch: "main", CommitOnExit: true},
	} {
		var request workspaceRequest
		must(t, json.Unmarshal([]byte(body), &request))
		if got, err := request.git(); err != nil || got != want {
			t.Errorf("%s: got %+v, %v", body, got, err)
		}
	}
}
