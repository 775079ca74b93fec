package api

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"harness/mountd/internal/core/sandbox"
	"harness/mountd/wire"
	"harness/vmm/inprocess"
)

var errInjected = errors.New("injected")

// prepare makes a sandbox that has committed the word "old", and synced "new" since.
func (b bubble) prepare(name string) {
	b.t.Helper()
	b.admin.gets(201, smallest(name))
	b.admin.gets(200, execIn(name, "echo old >/word"))
	b.admin.gets(201, "POST /sandboxes/"+name+"/snapshots")
	b.admin.gets(200, execIn(name, "echo new >/word; sync"))
}

// recovers checks the word that the next use finds, and that the commit is whole.
// It then removes the sandbox, which must leave nothing.
func (b bubble) recovers(name, word string) {
	b.t.Helper()
	b.admin.gets(200, "POST /sandboxes/"+name+"/start")
	b.admin.gets(200, execIn(name, "cat /word"), `"stdout":"`+word+`\n"`)
	b.shows(name, "running ready")
	b.admin.gets(200, "POST /sandboxes/"+name+"/ctl checkout main")
	b.admin.gets(200, execIn(name, "cat /word"), `"stdout":"old\n"`)
	b.admin.gets(200, "DELETE /sandboxes/"+name)
	b.admin.lists()
	b.hasMachines(0)
}

func TestAFailingVMMIsNamedToTheCaller(t *testing.T) {
	inBubble(t, sandbox.Limits{}, func(t *testing.T, b bubble) {
		for _, f := range []struct {
			first       string // a line of ctl
			call        string
			step        inprocess.Step
			shows, word string
		}{
			{"", "/snapshots", inprocess.Capture, "running ready", "new"},
			{"", "/pause", inprocess.Capture, "running ready", "new"},
			{"", "/forks", inprocess.Capture, "running ready", "new"},
			{"", `/forks {"ref":"main"}`, inprocess.Restore, "running ready", "new"},
			{"", `/branch {"target":"main"}`, inprocess.Capture, "running ready", "new"},
			{"", `/branch {"target":"main"}`, inprocess.Restore, "paused error", "old"},
			{"", `/branch {"target":"main","force":true,"boot":true}`, inprocess.Boot, "stopped error", "old"},
			{"", "/ctl commit\ncheckout main", inprocess.Capture, "running ready", "new"},
			{"pause", "/resume", inprocess.Restore, "paused error", "new"},
			{"pause", "/snapshots", inprocess.Restore, "paused error", "new"},
			{"pause", `/exec {"command":"echo ran >/word"}`, inprocess.Restore, "paused error", "new"},
			{"stop", "/start", inprocess.Boot, "stopped error", "new"},
		} {
			b.prepare("a")
			if f.first != "" {
				b.admin.gets(200, "POST /sandboxes/a/ctl "+f.first)
			}
			b.env.VMM.Fail(f.step, errInjected)
			b.admin.gets(500, "POST /sandboxes/a"+f.call, "injected", `"EIO"`)
			b.shows("a", f.shows)
			b.recovers("a", f.word)
			if t.Failed() {
				t.Fatalf("that was with %+v", f)
			}
		}
	})
}

func TestAFailedCreateFreesItsName(t *testing.T) {
	inBubble(t, sandbox.Limits{Sandboxes: 1}, func(t *testing.T, b bubble) {
		const shape = `"image":"busybox","memory":"128M","disk":"16M"`
		for _, line := range []string{smallest("a"), "POST /ctl create a image=busybox memory=128M disk=16M", `POST /open {"key":"k","create":{` + shape + `}}`} {
			b.env.VMM.Fail(inprocess.Restore, errInjected)
			b.admin.gets(500, line, "injected")
			b.admin.lists()
			b.hasMachines(0)
		}
		b.admin.gets(422, `POST /sandboxes {"name":"a","setup":"exit 3",`+shape+`}`, "setup")
		b.hasMachines(0)
		b.create("a")
	})
}

// The guest has stopped answering, so each call is waiting for it when the VMM dies.
func TestAMachineThatDiesEndsTheCallsThatWaitForIt(t *testing.T) {
	inBubble(t, sandbox.Limits{}, func(t *testing.T, b bubble) {
		for _, f := range []struct {
			call   string
			status int
			says   string
		}{
			{`POST /exec {"command":"echo ran >/word"}`, 409, "the job was lost"},
			{"GET /jobs/long/wait", 200, `"lost"`},
			{"POST /jobs/long/kill", 500, "the link to the guest"},
			{"POST /snapshots", 500, "the VMM was killed"},
			{"POST /pause", 500, "the VMM was killed"},
			{"POST /forks", 500, "the VMM was killed"},
			{`POST /branch {"target":"main"}`, 500, "the VMM was killed"},
			{"POST /stop", 200, `"stopped"`},
			{"GET /files/word", 500, "crashed during this call"},
			{"PUT /files/word text", 500, "crashed during this call"},
			{"GET /archive?path=/", 500, "crashed during this call"},
		} {
			b.prepare("a")
			b.admin.gets(201, `POST /sandboxes/a/jobs {"name":"long","command":"sleep 1000"}`)
			b.admin.gets(200, "POST /sandboxes/a/jobs/long/start")
			b.shows("a", "running ready")
			b.env.Machine(b.sandbox(t, "a")).SetHung(true)
			await := b.admin.begin(t.Context(), strings.Replace(f.call, " /", " /sandboxes/a/", 1))
			died := time.Now()
			b.crash("a")
			await().is(t, f.call, f.status, f.says)
			if waited := time.Since(died); waited > 5*time.Second {
				t.Errorf("%s went on waiting for %s", f.call, waited)
			}
			b.admin.gets(200, "GET /sandboxes/a/jobs/long/wait", `"lost"`)
			b.recovers("a", "new")
		}
	})
}

func TestAHungGuestHoldsUpNeitherItsRemedyNorOthers(t *testing.T) {
	inBubble(t, sandbox.Limits{}, func(t *testing.T, b bubble) {
		b.prepare("a")
		b.create("other")
		b.env.Machine(b.sandbox(t, "a")).SetHung(true)
		await := b.admin.begin(t.Context(), execIn("a", "true"))
		b.admin.gets(201, "POST /sandboxes/other/snapshots")
		b.admin.gets(200, "DELETE /sandboxes/other")
		time.Sleep(time.Minute)
		b.shows("a", "running error")
		b.admin.gets(504, execIn("a", "true"), "ETIMEDOUT")
		b.admin.gets(200, "POST /sandboxes/a/ctl checkout main")
		await().is(t, "the command that was waiting", 409, "the job was lost")
		b.recovers("a", "old")
	})
}

func TestASandboxThatKeepsCrashingIsGivenARest(t *testing.T) {
	inBubble(t, sandbox.Limits{}, func(t *testing.T, b bubble) {
		b.prepare("a")
		for range 3 {
			b.admin.gets(409, execIn("a", "echo c >/proc/sysrq-trigger"), "the job was lost")
			b.shows("a", "stopped error")
		}
		b.admin.gets(200, "GET /sandboxes/a", "Kernel panic")
		wait, err := time.ParseDuration(b.admin.gets(503, execIn("a", "true"), "EAGAIN").header.Get("Retry-After") + "s")
		must(t, err)
		time.Sleep(wait)
		b.admin.gets(200, execIn("a", "true"))
		b.recovers("a", "new")
	})
}

func TestACallerWhoLeavesEndsOnlyWhatHasNotBegun(t *testing.T) {
	inBubble(t, sandbox.Limits{}, func(t *testing.T, b bubble) {
		b.create("a")
		ctx, leave := context.WithCancel(t.Context())
		trap := b.env.VMM.Hold(inprocess.Capture)
		b.admin.begin(ctx, execIn("a", "sleep 5; echo ran >/word"))
		b.admin.begin(ctx, `POST /sandboxes/a/snapshots {"message":"begun"}`)
		b.admin.begin(ctx, `POST /sandboxes/a/snapshots {"message":"waiting"}`)
		b.admin.begin(ctx, "POST /sandboxes/a/forks")
		leave()
		b.shows("a", "running ready")
		trap.Release(nil)
		time.Sleep(10 * time.Second)
		b.admin.gets(200, execIn("a", "cat /word"), `"ran\n"`)
		if commits := get[[]wire.Snapshot](b.admin, "/sandboxes/a/snapshots?ref=main"); len(commits) != 2 || commits[0].Message != "begun" {
			t.Errorf("the commits are %+v", commits)
		}
		b.admin.lists("a")
		b.hasMachines(1)
	})
}
