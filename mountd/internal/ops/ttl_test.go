package ops_test

import (
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/ops/opstest"
	"harness/mountd/wire"
)

func pass(wait time.Duration) {
	time.Sleep(wait)
	synctest.Wait()
}

func (u user) wantListed(want string, labels ...string) {
	u.t.Helper()
	var names []string
	for _, box := range ask(u, ops.Sandboxes{Labels: labels}) {
		names = append(names, box.Name)
	}
	if got := strings.Join(names, " "); got != want {
		u.t.Errorf("the labels %q list %q, want %q", labels, got, want)
	}
}

func TestATTLRemovesUntilARestore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		u := as(t, opstest.New(t, ops.Limits{}), named("box"))
		box := ask(u, ops.Create{Create: opstest.Small("box", "ttl", "10m")})
		if left := time.Until(box.ExpiresAt); left > 10*time.Minute || left < 9*time.Minute || box.OnTTL != "remove" {
			t.Errorf("it is made as %+v", box)
		}
		pass(9 * time.Minute)
		ask(u, set("box", "ttl", "5m"))
		u.wantShown("box", map[string]string{"ttl": "5m", "expires": time.Now().Add(5 * time.Minute).UTC().Format(time.RFC3339)})
		pass(4 * time.Minute)
		ask(u, set("box", "idle", "1h"))
		ask(u, ops.Pause{On: on("box")})
		u.wantListed("box")
		pass(time.Minute + time.Second)
		u.wantListed("")

		back := ask(u, ops.Restore{Name: "box"})
		if back.ID != box.ID || back.TTLMS != 0 || !strings.Contains(strings.Join(back.Notes, ""), "ttl") {
			t.Errorf("it is back as %+v", back)
		}
		pass(time.Hour)
		u.wantListed("box")
		u.gets(syscall.EINVAL, set("box", "ttl", "1ms"))
		u.gets(syscall.EINVAL, set("box", "on_ttl", "explode"))
	})
}

func TestAForkCountsItsTTLAfresh(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		u := as(t, opstest.New(t, ops.Limits{}), ops.Owner())
		ask(u, ops.Create{Create: opstest.Small("box", "ttl", "10m")})
		pass(9 * time.Minute)
		ask(u, ops.Fork{On: on("box"), Fork: wire.Fork{Name: "fork"}})
		pass(9 * time.Minute)
		u.wantListed("fork")
		pass(2 * time.Minute)
		u.wantListed("")
	})
}

func TestATTLThatPausesCountsOnlyWhileItRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		u := as(t, opstest.New(t, ops.Limits{}), ops.Owner())
		ask(u, ops.Create{Create: opstest.Small("box", "ttl", "10m", "on_ttl", "pause")})
		for range 2 {
			pass(9 * time.Minute)
			u.wantShown("box", map[string]string{"state": "running"})
			pass(time.Hour)
			u.wantShown("box", map[string]string{"state": "paused", "expires": "", "on_ttl": "pause"})
			ask(u, ops.Resume{On: on("box")})
		}
	})
}

func TestATTLWaitsForThePushThatIsOwed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		env := opstest.New(t, ops.Limits{})
		u := as(t, env, ops.Owner())
		ask(u, ops.Create{Create: opstest.Small("box", "ttl", "1m")})
		// It has no repository, so the push fails.
		owe := func(push bool) {
			env.Must(env.Get("box").Set(t.Context(), func(s *sandbox.Settings) { s.Git.PushOnExit = push }))
		}
		owe(true)
		pass(5 * time.Minute)
		if got := env.Get("box").Refusal(); !strings.Contains(got, "its ttl is over") {
			t.Errorf("err says %q", got)
		}
		owe(false)
		pass(time.Second)
		u.wantListed("")
	})
}

func TestLabelsFindSandboxes(t *testing.T) {
	u := as(t, opstest.New(t, ops.Limits{}), ops.Owner())
	const odd = "a=b, \"c\"\nné"
	ask(u, ops.Create{Create: opstest.Small("a", "label", "run=1", "label", "odd key="+odd, "label", "empty=")})
	ask(u, ops.Create{Create: opstest.Small("b", "label", "run=1", "label", "run=2")})
	ask(u, ops.Fork{On: on("a"), Fork: wire.Fork{Name: "c"}})
	ask(u, set("c", "label", "odd key-", "label", "new=yes"))
	u.wantListed("a b c", "run")
	u.wantListed("a c", "run=1", "empty=")
	u.wantListed("a", "odd key="+odd)
	u.wantListed("", "run=2", "new")
	u.wantListed("", "run=")
	u.gets(syscall.EINVAL, ops.Sandboxes{Labels: []string{""}})
	for _, wrong := range []string{"run", "=1", "a\nb=1", "a=\xff"} {
		u.gets(syscall.EINVAL, set("b", "label", "more=1", "label", wrong))
	}
	u.gets(syscall.E2BIG, set("b", "label", "long="+strings.Repeat("x", 32<<10)))
	u.wantShown("b", map[string]string{"label": "run=2"})
}
