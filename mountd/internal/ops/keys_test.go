package ops_test

import (
	"errors"
	"slices"
	"strings"
	"syscall"
	"testing"

	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/ops/opstest"
	"harness/mountd/wire"
)

func set(name string, pairs ...string) ops.Set {
	keys := wire.Keys{}
	for pair := range slices.Chunk(pairs, 2) {
		keys.Add(pair[0], pair[1])
	}
	return ops.Set{On: on(name), Set: wire.Set{Keys: keys}}
}

// shows returns a sandbox's ctl, with the values of a repeated key apart by commas.
func (u user) shows(name string) map[string]string {
	u.t.Helper()
	shown := map[string]string{}
	for _, line := range ask(u, ops.Describe{On: on(name)}) {
		shown[line.Key] = strings.TrimPrefix(shown[line.Key]+","+line.Value, ",")
	}
	return shown
}

func (u user) wantShown(name string, want map[string]string) {
	u.t.Helper()
	shown := u.shows(name)
	for key, value := range want {
		if shown[key] != value {
			u.t.Errorf("%s shows %s %q, want %q", name, key, shown[key], value)
		}
	}
}

// To open a key to tokens for named sandboxes takes a change here too.
func TestWhoMayGiveWhichKey(t *testing.T) {
	toSet := strings.Fields("cpus memory disk user autocommit idle timeout ttl on_ttl label")
	toCreate := append(strings.Fields(`backend image capabilities env setup persist guest_api
		harness model system approval deny-tool deny-command network guards`), toSet...)
	env := opstest.New(t, ops.Limits{})
	env.Create("box")
	limited := env.Ops.As(named("box"))
	for _, key := range ops.Keys() {
		// The name is taken, so even a request that is allowed makes nothing.
		_, err := limited(t.Context(), ops.Create{Create: opstest.Small("box", key.Name, "1")})
		if key.Create && slices.Contains(toCreate, key.Name) == errors.Is(err, syscall.EPERM) {
			t.Errorf("create %s: %v; if its row is right, edit the list toCreate in this test", key.Name, err)
		}
		_, err = limited(t.Context(), set("box", key.Name, "1"))
		if key.Set && slices.Contains(toSet, key.Name) == errors.Is(err, syscall.EPERM) || !key.Set && !errors.Is(err, syscall.EINVAL) {
			t.Errorf("set %s: %v; if its row is right, edit the list toSet in this test", key.Name, err)
		}
	}
}

func TestTheHostIsBeyondALimitedToken(t *testing.T) {
	env := opstest.New(t, ops.Limits{})
	u := as(t, env, named("box"))
	for _, body := range []wire.Create{
		{Backend: "Container"}, {MetadataJSON: `{"runtime_backend":"docker"}`}, {Image: t.TempDir()}, {Net: "public"}, {Workspace: t.TempDir()},
		{Git: wire.Git{Secret: "TOKEN"}}, {Keys: wire.Keys{"image": {t.TempDir(), "busybox"}}},
	} {
		body.Name = "box"
		u.gets(syscall.EPERM, ops.Create{Create: body})
	}
	ask(as(t, env, ops.Owner()), ops.Create{Create: opstest.Small("box", "env", "A=b")})
	u.wantShown("box", map[string]string{"state": "running", "net": "", "env": "", "agent": ""})
}

func TestCreateAndSetShareTheirKeys(t *testing.T) {
	u := as(t, opstest.New(t, ops.Limits{}), ops.Owner())
	ask(u, ops.Create{Create: opstest.Small("box", "autocommit", "yes", "idle", "10 minutes", "env", "A=1", "env", "B=2", "env", "A=3")})
	u.wantShown("box", map[string]string{"autocommit": "on", "idle": "10m", "env": "B=2,A=3", "net": "none", "timeout": ""})
	ask(u, set("box", "idle", "off", "timeout", "90", "net", "public"))
	u.wantShown("box", map[string]string{"autocommit": "on", "idle": "off", "net": "public", "timeout": "1m30s"})

	if got := u.gets(syscall.EINVAL, set("box", "autocommit", "off", "timeout", "soon")); !strings.HasPrefix(got, "timeout: ") {
		t.Errorf("the key is not named: %s", got)
	}
	u.gets(syscall.EINVAL, set("box", "autocommit", "off", "colour", "red"))
	u.gets(syscall.EINVAL, set("box", "autocommit", "off", "model", "no such model"))
	u.wantShown("box", map[string]string{"autocommit": "on"})
}

func TestAForkGetsAllButWhatOnlyOneCanHave(t *testing.T) {
	env := opstest.New(t, ops.Limits{})
	u := as(t, env, ops.Owner())
	source := ask(u, ops.Open{Open: wire.Open{Key: "ticket", Create: opstest.Small("", "timeout", "1h", "env", "A=b", "net", "public")}}).Name
	ask(u, ops.Forward{On: on(source), Port: wire.Port{Guest: 80}})
	env.Must(env.Get(source).Set(t.Context(), func(s *sandbox.Settings) {
		s.Disposable, s.Git.PushOnExit, s.Shares = true, true, []sandbox.Share{{Host: "/absent", Guest: "/data"}}
	}))
	before := u.shows(source)
	ask(u, ops.Fork{On: on(source), Fork: wire.Fork{Name: "fork"}})
	u.wantShown("fork", map[string]string{"timeout": "1h", "env": "A=b", "net": "public", "share": "/absent /data ro", "key": "", "forward": "", "persist": "", "push": ""})
	u.wantShown(source, map[string]string{"share": "/absent /data", "key": "ticket", "forward": before["forward"], "persist": "workspace", "push": "on"})
}

func TestSetSaysWhereItsNeighboursGo(t *testing.T) {
	env := opstest.New(t, ops.Limits{})
	env.Create("box")
	u := as(t, env, ops.Owner())
	for line, want := range map[string]string{"network off": "set net none", "network none": "agent network=off", "env A=b": "use env", "image busybox": "only at create"} {
		if got := u.gets(syscall.EINVAL, set("box", strings.Fields(line)...)); !strings.Contains(got, want) {
			t.Errorf("set %s: got %q, want %q in it", line, got, want)
		}
	}
	ofAgents := set("box", "network", "off")
	ofAgents.OfAgents = true
	ask(u, ofAgents)
	if !*ask(u, ops.Agent{On: on("box")}).SecurityPolicy.DenyNetwork {
		t.Error("agent network=off changed nothing")
	}
}

func TestKeysAreReadBack(t *testing.T) {
	env := opstest.New(t, ops.Limits{})
	owner := as(t, env, ops.Owner())
	ask(owner, ops.Create{Create: opstest.Small("box", "idle", "10m", "timeout", "1h", "env", "A=b", "model", "none", "deny-tool", "Bash")})
	reads := func(u user, want map[string]string) wire.Settings {
		t.Helper()
		settings := ask(u, ops.Settings{On: on("box")})
		for key, value := range want {
			if got := strings.Join(settings.Keys[key], ","); got != value {
				t.Errorf("%s is %q, want %q", key, got, value)
			}
		}
		return settings
	}
	all := reads(owner, map[string]string{"idle": "10m", "autocommit": "off", "net": "none", "model": "", "deny-tool": "Bash", "capabilities": "", "state": ""})
	if all.Shares == nil || all.Ports == nil {
		t.Errorf("an empty list is left out of %+v", all)
	}
	ask(owner, set("box", "model", "big"))
	reads(owner, map[string]string{"model": "big"})
	ask(owner, set("box", "model", "none"))
	ask(owner, ops.Forward{On: on("box"), Port: wire.Port{Guest: 80}})
	limited := reads(as(t, env, named("box")), map[string]string{"idle": "10m", "timeout": "1h", "env": "A=b", "model": "", "net": ""})
	if limited.Net != "" || limited.Ports != nil {
		t.Errorf("a token for named sandboxes reads %+v", limited)
	}
}
