package ops_test

import (
	"io"
	"strings"
	"syscall"
	"testing"

	"harness/mountd/internal/ops"
	"harness/mountd/internal/ops/opstest"
	"harness/mountd/internal/token"
	"harness/mountd/wire"
)

func rename(from, to string) ops.Rename {
	return ops.Rename{On: on(from), Rename: wire.Rename{Name: to}}
}

func TestARenameGivesNoTokenASandbox(t *testing.T) {
	env := opstest.New(t, ops.Limits{})
	owner := as(t, env, ops.Owner())
	env.Create("box")
	tokenFor := func(names ...string) string {
		return ask(owner, ops.CreateToken{NewToken: wire.NewToken{Sandboxes: names}}).ID
	}
	waiting, losing := tokenFor("theirs"), tokenFor("box")
	tokenFor("box", "new")
	if said := owner.gets(syscall.EEXIST, rename("box", "theirs")); !strings.Contains(said, waiting) {
		t.Errorf("the refusal does not name the token: %s", said)
	}
	as(t, env, named("box", "new")).gets(syscall.EPERM, rename("box", "new"))
	if notes := ask(owner, rename("box", "new")).Notes; len(notes) != 1 || !strings.Contains(notes[0], losing) {
		t.Errorf("the notes are %q", notes)
	}
	if said := as(t, env, named("box")).gets(syscall.ENOENT, ops.Sandbox{On: on("box")}); strings.Contains(said, "new") {
		t.Errorf("a token learnt the new name: %s", said)
	}
}

func TestAKeyStillOpensItsRenamedSandbox(t *testing.T) {
	owner := as(t, opstest.New(t, ops.Limits{}), ops.Owner())
	open := ops.Open{Open: wire.Open{Key: "project", Create: opstest.Small("")}}
	made := ask(owner, open)
	ask(owner, rename(made.Name, "mine"))
	if again := ask(owner, open); again.ID != made.ID || again.Name != "mine" {
		t.Errorf("the key opened %s", again.Name)
	}
}

func TestAParentIsNamedOnlyToThoseWhoSeeIt(t *testing.T) {
	env := opstest.New(t, ops.Limits{})
	env.Create("source")
	fork := ask(as(t, env, ops.Owner()), ops.Fork{On: on("source"), Fork: wire.Fork{Name: "fork"}})
	for _, test := range []struct {
		caller ops.Caller
		want   string
	}{{ops.Owner(), "source"}, {named("fork", "source"), "source"}, {named("fork"), ""}, {ops.Guest(fork.ID), ""}} {
		if got := ask(as(t, env, test.caller), ops.Sandbox{On: on("fork")}); got.Parent != test.want || (got.ParentID == "") != (test.want == "") {
			t.Errorf("%+v is told of the parent %q, %q", test.caller, got.Parent, got.ParentID)
		}
	}
}

func TestSetSaysWhatASizeTookAndNoGuestAsks(t *testing.T) {
	env := opstest.New(t, ops.Limits{})
	box, owner := env.Create("box"), as(t, env, ops.Owner())
	guest := as(t, env, ops.Guest(box.ID()))
	guest.gets(syscall.EPERM, set("box", "memory", "256M"))
	owner.gets(syscall.EINVAL, set("box", "memory", "256M", "idle", "never ever"))
	if changed := ask(owner, set("box", "memory", "128M")); changed.Booted || len(changed.Notes) > 0 {
		t.Errorf("the same size gave %+v", changed)
	}
	changed := ask(as(t, env, named("box")), set("box", "memory", "256M", "cpus", "2", "idle", "1h"))
	said := strings.Join(changed.Notes, "\n")
	for _, want := range []string{"2 CPUs and 256M of memory", "took a boot", changed.Saved[:12], "checkout -"} {
		if !changed.Booted || !strings.Contains(said, want) {
			t.Errorf("%+v does not say %q", changed, want)
		}
	}
	owner.wantShown("box", map[string]string{"memory": "268435456", "cpus": "2", "idle": "1h"})
	if line := owner.shows("box")["resized"]; !strings.HasPrefix(line, changed.Saved[:12]) {
		t.Errorf("ctl has resized %q", line)
	}
	back := ops.Checkout{On: on("box"), Checkout: wire.Checkout{Target: "-"}}
	guest.gets(syscall.EPERM, back)
	if notes := ask(owner, back).Notes; len(notes) != 1 || !strings.Contains(notes[0], "now has 1 CPU and 128M") {
		t.Errorf("the checkout says %q", notes)
	}
	owner.wantShown("box", map[string]string{"resized": "", "idle": "1h"})
}

func TestAJobsCommandAndLastLines(t *testing.T) {
	env := opstest.New(t, ops.Limits{})
	const script = "echo one; echo two"
	env.Run(env.Create("box"), script)
	owner, job := as(t, env, ops.Owner()), ops.OnJob{On: on("box"), Job: "1"}
	if got := ask(owner, ops.Job{OnJob: job}); got.Command != script || got.EndedAt.Before(got.StartedAt) || got.StartedAt.IsZero() {
		t.Errorf("the job is %+v", got)
	}
	if got := ask(as(t, env, ops.Holder("t", token.Rights{ReadOnly: true})), ops.Job{OnJob: job}); got.Command != "" {
		t.Errorf("a read-only token got the command %q", got.Command)
	}
	owner.gets(syscall.EINVAL, ops.JobOutput{OnJob: job, Tail: new(-1)})
	output := ask(owner, ops.JobOutput{OnJob: job, Tail: new(1), Follow: true})
	defer output.Close()
	if got, err := io.ReadAll(output); string(got) != "two\n" || err != nil {
		t.Errorf("the last line is %q, %v", got, err)
	}
}
