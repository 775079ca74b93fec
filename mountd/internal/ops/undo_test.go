package ops_test

import (
	"strings"
	"syscall"
	"testing"

	"harness/mountd/internal/ops"
	"harness/mountd/internal/ops/opstest"
	"harness/mountd/internal/token"
	"harness/mountd/wire"
)

func TestATokenRestoresOnlyWhatItRemoved(t *testing.T) {
	env := opstest.New(t, ops.Limits{})
	owner, first := as(t, env, ops.Owner()), as(t, env, named("ci"))
	second := as(t, env, ops.Holder("other", token.Rights{Sandboxes: []string{"ci"}}))
	id := env.Create("ci").ID()
	ask(first, ops.Remove{On: on("ci")})

	if seen := ask(second, ops.Removed{}); len(seen) > 0 {
		t.Errorf("the next holder of the name sees %+v", seen)
	}
	second.gets(syscall.ENOENT, ops.Restore{Name: "ci"})
	second.gets(syscall.ENOENT, ops.Restore{Name: id})
	first.gets(syscall.EPERM, ops.Purge{Name: "ci"})
	first.gets(syscall.EPERM, ops.Restore{Name: "ci", Restore: wire.Restore{As: "elsewhere"}})
	if back := ask(first, ops.Restore{Name: "ci"}); back.ID != id || back.State != "running" {
		t.Errorf("got %+v", back)
	}
	ask(owner, ops.Remove{On: on("ci")})
	first.gets(syscall.ENOENT, ops.Restore{Name: "ci"})
}

func TestAGuestsForksComeBackWithItsSandbox(t *testing.T) {
	env := opstest.New(t, ops.Limits{})
	owner, guest := as(t, env, ops.Owner()), as(t, env, ops.Guest(env.Create("box").ID()))
	child := as(t, env, ops.Guest(ask(guest, fork("self", "child")).ID))
	ask(child, fork("self", "grandchild"))
	ask(guest, fork("self", "taken"))
	if removal := ask(owner, ops.Remove{On: on("box")}); len(removal.Removed) != 4 || len(ask(owner, ops.Sandboxes{})) > 0 {
		t.Fatalf("got %+v", removal)
	}
	env.Create("taken")
	if back := ask(owner, ops.Restore{Name: "box"}); len(back.Notes) != 3 {
		t.Errorf("got %q", back.Notes)
	}
	if seen := ask(guest, ops.Sandboxes{}); len(seen) != 3 {
		t.Errorf("the guest sees %+v", seen)
	}
	if left := ask(owner, ops.Removed{}); len(left) != 1 || left[0].Name != "taken" {
		t.Errorf("got %+v", left)
	}
}

func TestATokenRestoresAllThatItsRemovalTook(t *testing.T) {
	env := opstest.New(t, ops.Limits{})
	holder, guest := as(t, env, named("ci")), as(t, env, ops.Guest(env.Create("ci").ID()))
	ask(guest, fork("self", "child"))
	ask(holder, ops.Remove{On: on("ci")})
	ask(holder, ops.Restore{Name: "ci"})
	if seen := ask(guest, ops.Sandboxes{}); len(seen) != 2 {
		t.Errorf("the guest sees %+v", seen)
	}
}

func TestAGuestCannotRemoveAgainWhatItsOwnerRestored(t *testing.T) {
	env := opstest.New(t, ops.Limits{})
	owner, guest := as(t, env, ops.Owner()), as(t, env, ops.Guest(env.Create("box").ID()))
	ask(guest, fork("self", "child"))
	ask(guest, ops.Remove{On: on("child")})
	ask(owner, ops.Restore{Name: "child"})
	guest.gets(syscall.EPERM, ops.Remove{On: on("child")})
}

func TestSecretsOutlastARemovalAndNotAPurge(t *testing.T) {
	env := opstest.New(t, ops.Limits{})
	owner, id := as(t, env, ops.Owner()), env.Create("box").ID()
	ask(owner, ops.SetSecret{On: on("box"), Name: "KEY", SetSecret: wire.SetSecret{Value: new("a value")}})
	ask(owner, ops.Remove{On: on("box")})
	ask(owner, ops.Restore{Name: "box"})
	if secrets := ask(owner, ops.Secrets{On: on("box")}); len(secrets) != 1 {
		t.Errorf("got %+v", secrets)
	}
	ask(owner, ops.Remove{On: on("box")})
	ask(owner, ops.Purge{Name: "box"})
	if secrets := env.Features.Secrets.Vault.List(id); len(secrets) > 0 {
		t.Errorf("got %+v", secrets)
	}
}

func TestAPurgeRefusesANameThatSeveralHave(t *testing.T) {
	env := opstest.New(t, ops.Limits{})
	owner, old := as(t, env, ops.Owner()), env.Create("box").ID()
	ask(owner, ops.Remove{On: on("box")})
	live := env.Create("box").ID()
	if said := owner.gets(syscall.EINVAL, ops.Purge{Name: "box"}); !strings.Contains(said, old) || !strings.Contains(said, live) {
		t.Errorf("got %s", said)
	}
	ask(owner, ops.Purge{Name: old})
	if gone := ask(owner, ops.Purge{Name: "box"}).Removed; len(gone) != 1 || gone[0].ID != live {
		t.Errorf("got %+v", gone)
	}
}
