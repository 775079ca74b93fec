package api

import (
	"bytes"
	"crypto/ed25519"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/decred/dcrd/dcrec/secp256k1/v4"
	"github.com/decred/dcrd/dcrec/secp256k1/v4/ecdsa"
	"golang.org/x/crypto/sha3"
	"golang.org/x/crypto/ssh"

	"harness/mountd/internal/login"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/ops/opstest"
	"harness/mountd/internal/token"
	"harness/mountd/wire"
)

// The bodies and shapes in this file are those of Tangle's operator API, as
// docs/clients.md names it.

func keccak(data []byte) []byte {
	hash := sha3.NewLegacyKeccak256()
	hash.Write(data)
	return hash.Sum(nil)
}

func operatorKey() *secp256k1.PrivateKey {
	return secp256k1.PrivKeyFromBytes(bytes.Repeat([]byte{7}, 32))
}

// newSimulatedSite has simulated guests, and one operator.
func newSimulatedSite(t *testing.T) site {
	env := opstest.New(t, ops.Limits{})
	address, err := login.ParseAddress("0x" + hex.EncodeToString(keccak(operatorKey().PubKey().SerializeUncompressed()[1:])[12:]))
	must(t, err)
	server := New(Config{Ops: env.Ops, Host: env.Host, Agents: env.Features.Agents, Tokens: env.Tokens, Metrics: NewMetrics(),
		Operators: []login.Address{address}, Limits: Limits{Rate: 1e6}})
	t.Cleanup(func() { must(t, server.Close()) })
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	go server.ServeNetwork(listener)
	return site{server, "http://" + listener.Addr().String(), &http.Client{}}
}

// newOperator logs in to a site that has the sandbox box.
func newOperator(t *testing.T) (site, visitor) {
	s := newSimulatedSite(t)
	stranger := s.bearer(t, "")
	challenge := stranger.shaped(200, "POST /api/auth/challenge", `{"nonce":"","message":"","expires_at":0}`)
	message := challenge["message"].(string)
	signed := ecdsa.SignCompact(operatorKey(), keccak(fmt.Appendf(nil, "\x19Ethereum Signed Message:\n%d%s", len(message), message)), false)
	session := stranger.shaped(200, fmt.Sprintf(`POST /api/auth/session {"nonce":%q,"signature":"0x%x%x"}`, challenge["nonce"], signed[1:], signed[:1]),
		`{"token":"","address":"","expires_at":0}`)
	v := s.bearer(t, session["token"].(string))
	v.gets(201, smallest("box"))
	return s, v
}

// shaped checks that an answer has every field of an example, with the same type.
func (v visitor) shaped(status int, line, example string, parts ...string) (got map[string]any) {
	v.t.Helper()
	var want any
	must(v.t, json.Unmarshal([]byte(example), &want))
	must(v.t, json.Unmarshal([]byte(v.gets(status, line, parts...).body), &got))
	if !hasShape(got, want) {
		v.t.Fatalf("%s: got %v, which is not like %s", line, got, example)
	}
	return got
}

func hasShape(got, want any) bool {
	if reflect.TypeOf(got) != reflect.TypeOf(want) {
		return false
	}
	switch want := want.(type) {
	case []any:
		return len(got.([]any)) > 0 && hasShape(got.([]any)[0], want[0])
	case map[string]any:
		for name, example := range want {
			if field, present := got.(map[string]any)[name]; !present || !hasShape(field, example) {
				return false
			}
		}
	}
	return true
}

func TestOperatorShapes(t *testing.T) {
	s, v := newOperator(t)
	v.gets(200, `POST /sandboxes/box/settings {"keys":{"idle":"15m","ttl":"1h"}}`)
	v.shaped(200, "GET /api/sandboxes", `{"sandboxes":[{"id":"","name":"","sidecar_url":"","state":"","image":"","cpu_cores":0,"memory_mb":0,
		"disk_gb":0,"created_at":0,"last_activity_at":0,"ssh_port":null,"idle_timeout_seconds":0,"max_lifetime_seconds":0,
		"credentials_available":false,"circuit_breaker_active":false,"circuit_breaker_probing":false}]}`,
		`"idle_timeout_seconds":900`, `"max_lifetime_seconds":3600`)
	port := v.shaped(201, `POST /api/sandbox/ports {"guest_port":80}`, `{"host_port":0}`)["host_port"]
	v.gets(200, "GET /api/sandboxes", fmt.Sprintf(`"extra_ports":{"80":%v}`, port))
	s.holder(t, token.Rights{ReadOnly: true}).gets(200, "GET /api/sandboxes", `"ssh_port":null,"idle`)
	for _, prefix := range []string{" /api/sandbox", " /api/sandboxes/box"} {
		v.shaped(200, "POST"+prefix+`/exec {"command":"echo hi","session_id":"s","cwd":"","env_json":"","timeout_ms":0}`,
			`{"exit_code":0,"stdout":"","stderr":""}`, `"hi\n"`)
		v.gets(200, "GET"+prefix+"/ports", fmt.Sprintf(`{"ports":{"80":%v}}`, port))
		s.holder(t, token.Rights{}).gets(200, "GET"+prefix+"/ports", `[{"host_port"`)
		v.shaped(200, "GET"+prefix+"/agents", `{"count":0}`, `"agents":[`)
		v.gets(200, "GET"+prefix+"/ssh/user", `{"success":true,"username":"root"}`)
		v.gets(502, "GET"+prefix+"/port/81")
		for _, step := range []string{"stop stopped", "stop stopped", "resume running", "resume running"} {
			verb, state, _ := strings.Cut(step, " ")
			v.shaped(200, "POST"+prefix+"/"+verb, `{"success":true,"sandbox_id":"","state":""}`, state)
		}
	}
	v.gets(200, "DELETE /api/auth/session", `"revoked":true`)
	v.gets(401, "GET /api/sandboxes")
}

func TestAnOperatorsSnapshotLeavesNothingOut(t *testing.T) {
	_, v := newOperator(t)
	v.gets(201, fmt.Sprintf(`POST /remotes {"name":"safe","url":%q}`, t.TempDir()))
	before := v.gets(200, "GET /sandboxes/box/snapshots").body
	for _, parts := range []string{`"include_workspace":true`, `"include_state":true`, `"include_workspace":true,"include_state":false`,
		`"include_workspace":false,"include_state":false`} {
		v.gets(422, `POST /api/sandbox/snapshot {"destination":"safe",`+parts+"}", "whole machine")
	}
	v.gets(200, "GET /sandboxes/box/snapshots", before)
	for _, parts := range []string{"", `,"include_workspace":true,"include_state":true`} {
		v.shaped(200, `POST /api/sandbox/snapshot {"destination":"safe"`+parts+"}", `{"success":true,"snapshot_id":"","result":{}}`, "safe/box")
	}
}

func TestAnOperatorsTask(t *testing.T) {
	for body, want := range map[string]wire.Prompt{
		`{"message":"a","session_id":"","backend_type":"","model":"","context_json":"","timeout_ms":0}`: {Prompt: "a"},
		`{"message":"a","backend_type":"kimi-code","context_json":"{\"maxTurns\":2}"}`:                  {Prompt: "a", Harness: "kimi", MaxTurns: 2},
		`{"prompt":"a","max_turns":1,"session_id":"s","context_json":"{\"maxTurns\":9}"}`:               {Prompt: "a", ConversationID: "s", MaxTurns: 1},
		`{"prompt":"a","backend_type":"codex","context_json":"{\"pr\":4}"}`:                             {Prompt: "a\n\nContext: {\"pr\":4}", Harness: "codex"},
	} {
		var task operatorTask
		must(t, decodeBody([]byte(body), &task))
		if got, err := task.prompt(); err != nil || got != want {
			t.Errorf("%s: got %+v, %v", body, got, err)
		}
	}
	_, v := newOperator(t)
	v.gets(422, `POST /api/sandbox/prompt {"message":"a","backend_type":"eliza"}`, "eliza")
	v.gets(400, `POST /api/sandbox/task {"prompt":"a","context_json":"[]"}`, "context_json")
	v.gets(400, `POST /api/sandbox/task {"prompt":"a","context_json":"{\"maxTurns\":\"2\"}"}`, "maxTurns")
	v.gets(400, `POST /api/sandbox/task {"prompt":" ","context_json":"{\"pr\":4}"}`, "prompt")
	v.gets(400, `POST /api/sandbox/task {"prompt":"a","read_only":true}`, "read_only", "max_turns", "backend_type")
}

func TestInjectedSecrets(t *testing.T) {
	s, v := newOperator(t)
	const status = `{"status":"","sandbox_id":"","credentials_available":true}`
	shown := func() map[string]any {
		return v.shaped(200, "GET /api/sandbox/secrets", `{"sandbox_id":"","env_json":{},"credentials_available":true}`)["env_json"].(map[string]any)
	}
	hasEnv := func(want string) {
		t.Helper()
		if got := strings.Join(get[wire.Settings](v, "/sandboxes/box/settings").Env, ","); got != want {
			t.Errorf("the variables are %s, want %s", got, want)
		}
	}
	v.gets(200, `POST /sandboxes/box/env {"set":["OWN=1"]}`)
	v.gets(200, `PUT /api/sandbox/secrets/OWN_TOKEN {"hosts":["forge.test"],"value":"own-value"}`)
	for _, bad := range []string{`{}`, `{"env_json":{}}`, `{"env_json":"A"}`, `{"env_json":{"":"a"}}`, `{"env_json":{"A=B":"a"}}`} {
		v.gets(400, "POST /api/sandbox/secrets "+bad, "env_json")
	}
	const body = `POST /api/sandbox/secrets {"env_json":{"ANTHROPIC_API_KEY":"sk-real","ANTHROPIC_BASE_URL":"https://model.test","PIN":31415}}`
	v.gets(422, body, "PUT /secrets/PIN")
	hasEnv("OWN=1")
	v.gets(200, `PUT /secrets/PIN {"hosts":["bank.test"]}`)
	v.shaped(200, body,
		status, "secrets_configured", ":true")
	hasEnv("OWN=1,ANTHROPIC_BASE_URL=https://model.test,HARNESS_INJECTED=ANTHROPIC_API_KEY ANTHROPIC_BASE_URL PIN")
	s.holder(t, token.Rights{}).gets(200, "GET /api/sandbox/secrets", `[{"name":"ANTHROPIC_API_KEY","hosts":["model.test"]`, `"PIN","hosts":["bank.test"]`)
	env := shown()
	if len(env) != 3 || env["ANTHROPIC_BASE_URL"] != "https://model.test" || !strings.HasPrefix(env["ANTHROPIC_API_KEY"].(string), "harness_secret_") {
		t.Errorf("got %v", env)
	}

	v.shaped(200, fmt.Sprintf(`POST /api/sandbox/secrets {"env_json":{"ANTHROPIC_API_KEY":%q}}`, env["ANTHROPIC_API_KEY"]), status, ":true")
	hasEnv("OWN=1,HARNESS_INJECTED=ANTHROPIC_API_KEY")
	v.gets(200, "GET /api/sandboxes", `"credentials_available":true`)

	v.gets(200, "DELETE /secrets/PIN")
	v.gets(400, `POST /api/sandbox/secrets {"env_json":{"OPENAI_API_KEY":"x","OPENAI_BASE_URL":"https://left.test"}}`, "env_json")
	v.shaped(200, "DELETE /api/sandbox/secrets", status, "secrets_wiped", ":false")
	hasEnv("OWN=1")
	if left := get[[]wire.Secret](v, "/sandboxes/box/secrets"); len(shown()) > 0 || len(left) != 1 || left[0].Name != "OWN_TOKEN" {
		t.Errorf("a wipe left %v", left)
	}
	s.holder(t, token.Rights{Sandboxes: []string{"box"}}).gets(403, `POST /api/sandbox/secrets {"env_json":{"A":"b"}}`)
}

func TestALimitedTokenCannotRedirectAnInjectedKey(t *testing.T) {
	s, v := newOperator(t)
	s.holder(t, token.Rights{Sandboxes: []string{"box"}}).gets(200, `POST /sandboxes/box/env {"set":["ANTHROPIC_BASE_URL=https://other.test"]}`)
	v.gets(200, `POST /api/sandbox/secrets {"env_json":{"ANTHROPIC_API_KEY":"sk-real"}}`)
	v.gets(200, "GET /sandboxes/box/secrets", `"hosts":["api.anthropic.com"]`)
}

// testdata/clients/tangle has a guest with more users.
func TestAnOperatorsSSHKey(t *testing.T) {
	_, v := newOperator(t)
	public, err := ssh.NewPublicKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)).Public())
	must(t, err)
	for _, user := range []string{"null", `""`, `"root"`} {
		body := fmt.Sprintf(` /api/sandbox/ssh {"username":%s,"public_key":%q}`, user, ssh.MarshalAuthorizedKey(public))
		const shape = `{"success":true,"username":"","result":{}}`
		v.shaped(200, "POST"+body, shape, `"username":"root"`, "fingerprint")
		v.gets(200, "GET /api/sandbox/ssh", "ssh-ed25519")
		v.shaped(200, "DELETE"+body, shape, `"ok":true`)
		v.gets(200, "GET /api/sandbox/ssh", "[]")
	}
	absent := fmt.Sprintf(`/ssh {"username":"absent","public_key":%q}`, ssh.MarshalAuthorizedKey(public))
	v.gets(422, "POST /sandboxes/box"+absent, "too old for users")
	v.gets(200, "GET /api/sandbox/ssh", "[]")
	v.gets(200, "POST /api/sandbox"+absent, "logs in as root")
}
