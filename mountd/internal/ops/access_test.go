package ops_test

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"harness/fs"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/ops/opstest"
	"harness/mountd/internal/token"
	"harness/mountd/wire"
)

// A user is one caller of a test's daemon.
type user struct {
	t  *testing.T
	do ops.Doer
}

func as(t *testing.T, env *opstest.Env, caller ops.Caller) user { return user{t, env.Ops.As(caller)} }

func named(names ...string) ops.Caller { return ops.Holder("t", token.Rights{Sandboxes: names}) }

func on(name string) ops.On { return ops.On{Sandbox: name} }

// gets checks the kind of a request's error, which is 0 for none, and returns its sentence.
func (u user) gets(want syscall.Errno, request ops.Request) string {
	u.t.Helper()
	_, err := u.do(u.t.Context(), request)
	if fs.Errno(err) != want {
		u.t.Errorf("%T%+[1]v: got %v, want errno %d", request, err, want)
	}
	return fmt.Sprint(err)
}

func ask[Out any](u user, request ops.Typed[Out]) Out {
	u.t.Helper()
	out, err := ops.Ask(u.t.Context(), u.do, request)
	if err != nil {
		u.t.Fatalf("%T%+[1]v: %v", request, err)
	}
	return out
}

// To open an operation to limited callers takes a change here too. All that are
// not named need an unlimited caller.
func TestWhoMayAskForWhat(t *testing.T) {
	const (
		looking = `Sandboxes Sandbox Describe Console Commits Resolve Branches Branch Diff ReadFile Download CommitFiles
			Harnesses Sessions Session Conversation Events Workspaces Workspace DescribeDesktop Screenshot Capabilities `
		inspecting = `Trail Jobs Job WaitJob Removed Reflog BuiltImages StatFile ListFolder OpenFile Stats Top `
		acting     = `Pause Resume Stop Start Resize Commit Drop Prune MakeBranch DeleteBranch Checkout Fork ForkMany Map Bisect Merge Remove Exec Run
			WriteFile RemoveFile Upload Desktop CheckToolCall `
		managing = `Build CommitImage Create Open MakeWorkspace Settings Set Env MakeJob StartJob JobOutput KillJob RemoveJob Proxy SSHKeys Authorize Unauthorize DialSSH
			Agent MakeSession SetSession RemoveSession Prompt Answer CancelTurn Restore Undrop
			StartProcess Processes FollowProcess FeedProcess CloseProcessInput ResizeProcess SignalProcess OverwriteFile CreateFolder MoveFile RemoveTree WatchFolder `
	)
	env := opstest.New(t, ops.Limits{})
	box := env.Create("box")
	ask(as(t, env, ops.Owner()), set("box", "guest_api", "full")) // guest_test.go has the other levels
	for _, test := range []struct {
		caller ops.Caller
		may    string
	}{
		{ops.Caller{}, ""},
		{ops.Holder("t", token.Rights{ReadOnly: true, Sandboxes: []string{"box"}}), looking + inspecting},
		{ops.Holder("t", token.Rights{ReadOnly: true}), looking + inspecting + "DescribeHost"},
		{ops.Guest(box.ID()), looking + acting},
		{named("box"), looking + inspecting + acting + managing},
	} {
		for _, operation := range ops.Operations() {
			_, err := env.Ops.Admit(test.caller, operation.Request, on("box"))
			if may := slices.Contains(strings.Fields(test.may), operation.Name); may != (err == nil) {
				t.Errorf("%s by %+v: got %v, want allowed to be %t; if its row is right, edit the lists in this test", operation.Name, test.caller, err, may)
			} else if !may {
				as(t, env, test.caller).gets(fs.Errno(err), operation.Request)
			}
		}
	}
	for _, operation := range ops.Operations() {
		if _, err := env.Ops.Admit(ops.Owner(), operation.Request, on("box")); err != nil {
			t.Errorf("%s by the owner: %v", operation.Name, err)
		}
	}
}

// reaches lists the ways to name another sandbox from mine.
func reaches(other string) []ops.Request {
	mine, ref := on("mine"), other+"@main"
	return []ops.Request{
		ops.Sandbox{On: on(other)}, ops.Remove{On: on(other)}, ops.Commits{On: mine, Ref: ref}, ops.Resolve{On: mine, Ref: ref}, ops.Drop{On: mine, Ref: ref},
		ops.Checkout{On: mine, Checkout: wire.Checkout{Target: ref}}, ops.MakeBranch{On: mine, NewBranch: wire.NewBranch{Name: "b", Ref: ref}},
		ops.Fork{On: mine, Fork: wire.Fork{Name: "spare", Ref: ref}}, ops.Diff{On: mine, From: ref}, ops.CommitFiles{On: mine, Ref: ref},
		ops.Download{OnPath: ops.OnPath{On: mine, Path: "/"}, Ref: ref},
	}
}

func TestNoRefReachesAHiddenSandbox(t *testing.T) {
	env := opstest.New(t, ops.Limits{})
	mine, hidden := env.Create("mine"), env.Create("hidden")
	for kind, caller := range map[syscall.Errno]ops.Caller{syscall.EPERM: named("mine", "spare"), syscall.ENOENT: ops.Guest(mine.ID())} {
		u := as(t, env, caller)
		for i, request := range reaches("absent") {
			want := u.gets(kind, request)
			for _, name := range []string{"hidden", hidden.ID()} {
				if got := u.gets(kind, reaches(name)[i]); got != strings.ReplaceAll(want, "absent", name) {
					t.Errorf("%T tells them apart: %q and %q", request, got, want)
				}
			}
		}
		u.gets(kind, ops.Sandbox{On: ops.At(hidden)})
		if all := ask(u, ops.Sandboxes{}); len(all) != 1 || all[0].Name != "mine" {
			t.Errorf("%+v sees %+v", caller, all)
		}
	}
}

func TestATokenMakesOnlyItsOwnNames(t *testing.T) {
	env := opstest.New(t, ops.Limits{})
	env.Create("hidden")
	u := as(t, env, named("a", "b"))
	u.gets(syscall.EPERM, ops.Create{Create: opstest.Small("other")})
	u.gets(syscall.EPERM, ops.Create{Create: opstest.Small("")})
	u.gets(syscall.EPERM, ops.Create{Create: opstest.Small("a", "image", "hidden@main")})
	u.gets(syscall.EPERM, ops.Open{Open: wire.Open{Key: "key", Create: opstest.Small("")}})
	u.gets(0, ops.Create{Create: opstest.Small("a")})
	u.gets(syscall.EPERM, ops.Fork{On: on("a"), Fork: wire.Fork{Name: "other"}})
	u.gets(0, ops.Fork{On: on("a"), Fork: wire.Fork{Name: "b"}})
}
