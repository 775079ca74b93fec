package api

import (
	"testing"

	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/token"
	"harness/mountd/wire"
	"harness/vmm/inprocess"
)

// These are the parts of TestRights that need no file of a real guest.
func TestRightsInProcess(t *testing.T) {
	inBubble(t, sandbox.Limits{}, func(t *testing.T, b bubble) {
		b.create("mine", "hidden")
		b.admin.gets(201, `POST /sandboxes/mine/forks {"name":"users-fork"}`)
		for _, test := range []func(*testing.T, site){testNamedToken, testGuestSeesOnlyItself, testHostNeedsUnlimitedCaller,
			testGuestForks, testGuestHistoryQuota, testGuestSkipsBacklog, testGuestConnections} {
			test(t, b.site)
		}
	})
}

func TestATokenWithBothLimitsHasBoth(t *testing.T) {
	inBubble(t, sandbox.Limits{}, func(t *testing.T, b bubble) {
		b.create("mine", "hidden")
		b.admin.gets(200, "POST /sandboxes/mine/ctl env KEY=private")
		job := "/sandboxes/mine/jobs/shown"
		b.admin.gets(201, `POST /sandboxes/mine/jobs {"name":"shown","command":"echo private"}`)
		b.admin.gets(200, "POST "+job+"/start")
		v := b.holder(t, token.Rights{ReadOnly: true, Sandboxes: []string{"mine"}})
		v.lists("mine")
		for _, line := range b.reaches("hidden") {
			v.gets(403, line)
		}
		v.isNoAdministrator()
		v.gets(200, "GET "+job+"/wait", `"exit_code":0`)
		v.gets(403, "GET "+job+"/output")
		v.gets(403, "GET /sandboxes/mine/settings")
		v.gets(403, execIn("mine", "true"), "limited to reading")
		v.gets(403, "DELETE /sandboxes/mine", "limited to reading")
	})
}

func TestAGuestsRightsStayWithTheSandboxAndNotItsName(t *testing.T) {
	inBubble(t, sandbox.Limits{}, func(t *testing.T, b bubble) {
		b.create("a")
		guest := b.guest(t, "a")
		guest.gets(201, `POST /sandboxes/self/forks {"name":"child"}`)
		b.admin.gets(201, `POST /sandboxes/child/forks {"name":"users"}`)
		guest.lists("a", "child")

		// The name of its fork goes to a stranger while a line that uses it is waiting.
		trap := b.env.VMM.Hold(inprocess.Capture)
		paused := b.admin.begin(t.Context(), "POST /sandboxes/a/pause")
		checkout := guest.begin(t.Context(), "POST /sandboxes/self/ctl checkout child@main")
		b.admin.gets(200, "DELETE /sandboxes/child")
		b.create("child")
		b.admin.gets(200, execIn("child", "echo private >/word"))
		b.admin.gets(201, "POST /sandboxes/child/snapshots")
		trap.Release(nil)
		paused().is(t, "the pause", 200)
		checkout().is(t, "the checkout", 404)
		guest.gets(404, "DELETE /sandboxes/child")

		// Its own does too, while its connection is still open.
		b.admin.gets(200, "DELETE /sandboxes/a")
		b.create("a")
		guest.lists()
		guest.gets(404, execIn("self", "true"))
		guest.gets(404, execIn("a", "true"))
	})
}

func TestRevokingATokenEndsItsWaitingCalls(t *testing.T) {
	inBubble(t, sandbox.Limits{}, func(t *testing.T, b bubble) {
		b.create("a")
		made, secret, err := b.Tokens.Create("", token.Rights{Sandboxes: []string{"a", "copy"}})
		must(t, err)
		v, trap := b.bearer(t, secret), b.env.VMM.Hold(inprocess.Capture)
		committed := b.admin.begin(t.Context(), "POST /sandboxes/a/snapshots")
		waiting := map[string]func() answer{}
		for _, call := range []string{"/snapshots", "/stop", `/forks {"name":"copy"}`, "/ctl branch b", `/branch {"target":"main","force":true}`} {
			waiting[call] = v.begin(t.Context(), "POST /sandboxes/a"+call)
		}
		b.admin.gets(200, "DELETE /tokens/"+made.ID)
		for call, await := range waiting {
			await().is(t, call, 401, "revoked")
		}
		trap.Release(nil)
		committed().is(t, "the commit", 201)
		b.shows("a", "running ready")
		b.admin.lists("a")
		b.admin.gets(404, "GET /sandboxes/a/branches/b")
		if commits := get[[]wire.Snapshot](b.admin, "/sandboxes/a/snapshots"); len(commits) != 2 {
			t.Errorf("the commits are %+v", commits)
		}
	})
}
