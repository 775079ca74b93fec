package ops_test

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"

	"harness/fs"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/ops/opstest"
	"harness/mountd/wire"
	"harness/vmm/inprocess"
)

// A handover is the sandbox box, whose owner has committed /word as "secret" on the
// branch safe, and then as "task" on main.
type handover struct {
	*opstest.Env
	owner, guest user
	secret, task string // commits
}

func handOver(t *testing.T, limits ops.Limits) handover {
	env := opstest.New(t, limits)
	h := handover{Env: env, owner: as(t, env, ops.Owner()), guest: as(t, env, ops.Guest(env.Create("box").ID()))}
	h.secret = h.owner.commits("box", "secret")
	ask(h.owner, branch("box", wire.NewBranch{Name: "safe"}))
	h.task = h.owner.commits("box", "task")
	return h
}

func (h handover) guestOf(name string) user { return as(h.owner.t, h.Env, ops.Guest(h.Get(name).ID())) }

func exec(name, script string) ops.Exec {
	return ops.Exec{On: on(name), Exec: wire.Exec{Command: wire.Command{Script: script}}}
}

func checkout(name, target string) ops.Checkout {
	return ops.Checkout{On: on(name), Checkout: wire.Checkout{Target: target}}
}

func branch(name string, body wire.NewBranch) ops.MakeBranch {
	return ops.MakeBranch{On: on(name), NewBranch: body}
}

// commits writes a word to /word, and commits with that word as the message.
func (u user) commits(name, word string) (id string) {
	u.t.Helper()
	ask(u, exec(name, "echo "+word+" >/word"))
	return ask(u, ops.Commit{On: on(name), Commit: wire.Commit{Message: word}}).ID
}

func (u user) wantWord(name, want string) {
	u.t.Helper()
	if got := ask(u, exec(name, "cat /word")).Stdout; got != want+"\n" {
		u.t.Errorf("%s has the word %q, want %q", name, got, want)
	}
}

// wantLog takes the messages of a ref's history, newest first and apart by commas.
func (u user) wantLog(name, ref, want string) {
	u.t.Helper()
	var messages []string
	for _, commit := range ask(u, ops.Commits{On: on(name), Ref: ref}) {
		messages = append(messages, commit.Message)
	}
	if got := strings.Join(messages, ","); got != want {
		u.t.Errorf("the log of %s is %q, want %q", name, got, want)
	}
}

// uses lists the ways to read or run from a commit.
func uses(ref string) []ops.Request {
	self := on("self")
	return []ops.Request{
		ops.Resolve{On: self, Ref: ref}, ops.CommitFiles{On: self, Ref: ref}, ops.Download{OnPath: ops.OnPath{On: self, Path: "/"}, Ref: ref},
		ops.Diff{On: self, From: ref}, ops.Diff{On: self, From: "self@", To: ref}, ops.Merge{On: self, Merge: wire.Merge{Ref: ref, DryRun: true}},
		checkout("self", ref), ops.Checkout{On: self, Checkout: wire.Checkout{Target: ref, Force: true, Boot: true}},
		branch("self", wire.NewBranch{Name: "b", Ref: ref, Switch: true}), branch("self", wire.NewBranch{Name: "main", Ref: ref, Force: true}),
		ops.Fork{On: self, Fork: wire.Fork{Name: "spare", Ref: ref}}, ops.Fork{On: self, Fork: wire.Fork{Name: "spare", Ref: ref, NoHistory: true}},
	}
}

func (u user) cannotUse(refs ...string) {
	u.t.Helper()
	for _, ref := range refs {
		for _, request := range uses(ref) {
			u.gets(syscall.EPERM, request)
		}
	}
}

func TestAGuestReadsOnlyWhatItMade(t *testing.T) {
	h := handOver(t, ops.Limits{})
	h.guest.cannotUse("HEAD", "main", "safe", "HEAD~1", h.secret[:8], "box@safe", "self@HEAD~2")
	h.guest.gets(syscall.EPERM, ops.Diff{On: on("self")})
	h.guest.wantLog("self", "HEAD", "")

	h.guest.commits("self", "mine")
	ask(h.guest, fork("self", "twin"))
	h.guest.cannotUse("HEAD~1", "twin@HEAD~2", "twin@"+h.secret)
	h.guestOf("twin").cannotUse("HEAD~2", h.secret)
	h.guest.wantLog("self", "", "mine")
	h.guest.wantLog("self", "twin@main", "fork twin from box,mine")
	h.guest.gets(syscall.ENOENT, ops.Branch{On: on("self"), Name: "safe"})
	if got := ask(h.guest, ops.Branches{On: on("self")}); len(got) != 1 || got[0].Name != "main" {
		t.Errorf("it sees the branches %+v", got)
	}
	for _, request := range []ops.Request{ops.Console{On: on("twin")}, ops.Sessions{On: on("self")}, ops.Events{On: on("self")}} {
		h.guest.gets(syscall.EPERM, request)
	}
	h.owner.wantWord("box", "mine")
}

func TestAGuestTakesAwayOnlyWhatItMade(t *testing.T) {
	h, self := handOver(t, ops.Limits{}), on("self")
	ask(h.owner, checkout("box", h.secret))
	stray := h.owner.commits("box", "stray")
	ask(h.owner, checkout("box", "main"))
	mine := h.guest.commits("self", "mine")
	ask(h.owner, branch("box", wire.NewBranch{Name: "liked"}))
	before := ask(h.owner, ops.Commits{On: on("box")})
	for _, request := range []ops.Request{
		ops.Drop{On: self, Ref: h.task}, ops.Drop{On: self, Ref: stray}, ops.DeleteBranch{On: self, Name: "safe"},
		branch("self", wire.NewBranch{Name: "safe", Force: true}), branch("self", wire.NewBranch{Name: "main", Force: true}),
		branch("self", wire.NewBranch{Name: "pin", Ref: stray}), checkout("self", "liked"), checkout("self", "-"),
		ops.Remove{On: self}, ops.Stop{On: self}, ops.Resize{On: self, Size: wire.Size{Cols: 1, Rows: 1}},
	} {
		h.guest.gets(syscall.EPERM, request)
	}

	ask(h.guest, branch("self", wire.NewBranch{Name: "try", Switch: true}))
	h.guest.commits("self", "tried")
	ask(h.guest, branch("self", wire.NewBranch{Name: "try", Ref: mine, Force: true}))
	ask(h.guest, checkout("self", "main"))
	ask(h.guest, ops.DeleteBranch{On: self, Name: "try"})
	ask(h.guest, ops.Prune{On: self})
	if after := ask(h.owner, ops.Commits{On: on("box")}); !slices.Equal(before, after) {
		t.Errorf("the commits were %+v, and are %+v", before, after)
	}

	// A branch that the owner has committed on is the owner's.
	ask(h.guest, branch("self", wire.NewBranch{Name: "shared", Switch: true}))
	h.owner.commits("box", "theirs")
	ask(h.guest, checkout("self", "main"))
	h.guest.gets(syscall.EPERM, ops.DeleteBranch{On: self, Name: "shared"})
}

func TestAGuestCommitsTriesAndGoesBack(t *testing.T) {
	h := handOver(t, ops.Limits{})
	good := h.guest.commits("self", "good")
	ask(h.owner, exec("box", "echo unsaved >/word"))
	ask(h.guest, ops.Checkout{On: on("self"), Checkout: wire.Checkout{Target: good, Force: true}})
	h.guest.wantWord("self", "good")
	ask(h.owner, checkout("box", "-"))
	h.owner.wantWord("box", "unsaved")

	ask(h.guest, checkout("self", good))
	if back := ask(h.guest, checkout("self", "-")); back.Branch != "main" {
		t.Errorf("it is on the branch %q", back.Branch)
	}

	// The program goes on in its fork, with the IDs that it knew.
	ask(h.guest, fork("self", "twin"))
	twin := h.guestOf("twin")
	ask(twin, checkout("self", good))
	better := twin.commits("self", "better")
	ask(h.guest, checkout("self", "twin@"+better))
	ask(h.guest, ops.Remove{On: on("twin")})
	h.guest.wantLog("self", "HEAD", "better,good")
	ask(h.guest, ops.Fork{On: on("self"), Fork: wire.Fork{Name: "again", Ref: good}})
	h.guest.wantWord("again", "good")
}

func TestAGuestsCommitsAreNoOtherGuests(t *testing.T) {
	h := handOver(t, ops.Limits{})
	mine := h.guest.commits("self", "mine")
	ask(h.owner, fork("box", "rollout"))
	h.guestOf("rollout").cannotUse(mine, "HEAD")

	ask(h.guest, fork("self", "source"))
	ask(h.guest, ops.Stop{On: on("source")}) // the memory of an in-process machine cannot be imported
	ask(h.guest, ops.Fork{On: on("source"), Fork: wire.Fork{Name: "sent", NoHistory: true}})
	ask(h.guestOf("sent"), ops.Resolve{On: on("self"), Ref: "HEAD"})
	file := t.TempDir() + "/sent.harness"
	ask(h.owner, ops.ExportFile{Export: ops.Export{On: on("sent")}, File: file})
	ask(h.owner, ops.ImportFile{File: file, Arrival: ops.Arrival{Name: "copy"}})
	h.guestOf("copy").cannotUse("HEAD")

	// A fork has no right to what its maker does in it, nor to what the owner brings in.
	ask(h.guest, fork("self", "twin"))
	checkpoint := h.guest.commits("twin", "checkpoint")
	h.guestOf("twin").cannotUse(checkpoint)
	ask(h.owner, checkout("box", "twin@HEAD"))
	h.guest.cannotUse("HEAD")
}

func TestAGuestRemovesNoForkThatHoldsOthersWork(t *testing.T) {
	h := handOver(t, ops.Limits{})
	ask(h.guest, fork("self", "child"))
	child := h.guestOf("child")
	child.gets(syscall.EPERM, ops.Remove{On: on("self")})
	ask(child, fork("self", "grandchild"))
	h.guest.commits("grandchild", "makers")
	child.gets(syscall.EPERM, ops.Remove{On: on("grandchild")})
	h.owner.commits("grandchild", "owners")
	h.guest.commits("grandchild", "more")
	h.guest.gets(syscall.EPERM, ops.Remove{On: on("grandchild")})
	h.guest.gets(syscall.EPERM, ops.Remove{On: on("child")})
	ask(h.owner, ops.Remove{On: on("grandchild")})
	ask(h.guest, ops.Stop{On: on("child")})
	ask(h.guest, ops.Remove{On: on("child")})
}

func TestAGuestsLoopsPushOutNothingOfTheOwners(t *testing.T) {
	h := handOver(t, ops.Limits{})
	job := ask(h.owner, exec("box", "echo unsaved >/word")).Job
	ask(h.owner, checkout("box", "main"))
	saved := ask(h.owner, ops.Commits{On: on("box")})[0]
	mine := h.guest.commits("self", "mine")
	for range 52 {
		ask(h.guest, checkout("self", mine))
	}
	for range 210 {
		ask(h.guest, exec("self", "true"))
	}
	ask(h.owner, ops.Job{OnJob: ops.OnJob{On: on("box"), Job: job}})
	ask(h.owner, ops.Resolve{On: on("box"), Ref: saved.ID})
	if all := ask(h.guest, ops.Commits{On: on("self")}); len(all) != 51 || !saved.Automatic {
		t.Errorf("the guest has %d commits, and the owner's is %+v", len(all), saved)
	}
}

func TestTheLevelsOfAGuestsAPI(t *testing.T) {
	h := handOver(t, ops.Limits{})
	h.owner.wantShown("box", map[string]string{"guest_api": "own"})
	h.owner.gets(syscall.EINVAL, set("box", "guest_api", "all"))
	ask(h.guest, fork("self", "early"))
	ask(h.owner, set("early", "guest_api", "full"))
	h.guestOf("early").cannotUse(h.secret) // or its maker could have it read that

	ask(h.owner, set("box", "guest_api", "Full"))
	h.guest.gets(syscall.EPERM, set("self", "guest_api", "full"))
	h.guest.wantLog("self", "HEAD", "task,secret,create box")
	ask(h.guest, ops.Fork{On: on("self"), Fork: wire.Fork{Name: "late", Ref: "safe"}})
	ask(h.guest, ops.DeleteBranch{On: on("self"), Name: "safe"})
	ask(h.guestOf("late"), ops.Resolve{On: on("self"), Ref: h.secret})

	ask(h.owner, set("box", "guest_api", "off"))
	ask(h.owner, fork("box", "owners"))
	for _, name := range []string{"box", "late", "owners"} {
		for _, operation := range ops.Operations() {
			_, err := h.Ops.Admit(ops.Guest(h.Get(name).ID()), operation.Request, on("self"))
			if (fs.Errno(err) == syscall.EPERM) == (operation.Name == "CheckToolCall") {
				t.Errorf("%s by the guest of %s: %v", operation.Name, name, err)
			}
		}
	}

	token := as(t, h.Env, named("box", "new"))
	token.gets(syscall.EPERM, set("box", "guest_api", "own"))
	token.gets(syscall.EPERM, ops.Create{Create: opstest.Small("new", "guest_api", "FULL")})
	token.gets(0, ops.Create{Create: opstest.Small("new", "guest_api", "off")})
}

func TestAGuestsRightsAreJudgedWhenItsCommandRuns(t *testing.T) {
	for name, test := range map[string]struct {
		level     string
		meanwhile ops.Request
		requests  []ops.Request
	}{
		"head moves": {"own", checkout("box", "safe"),
			[]ops.Request{checkout("self", "HEAD"), ops.Drop{On: on("self"), Ref: "HEAD~1"}, ops.Fork{On: on("self"), Fork: wire.Fork{Ref: "HEAD"}}}},
		"the level narrows": {"full", set("box", "guest_api", "own"), []ops.Request{checkout("self", "safe"), ops.DeleteBranch{On: on("self"), Name: "safe"}}},
		"the API goes off":  {"own", set("box", "guest_api", "off"), []ops.Request{ops.Commit{On: on("self")}}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h := handOver(t, ops.Limits{})
				ask(h.owner, set("box", "guest_api", test.level))
				h.guest.commits("self", "first")
				h.guest.commits("self", "second")
				trap, answered := h.VMM.Hold(inprocess.Capture), make(chan string)
				begin := func(u user, want syscall.Errno, request ops.Request) {
					go func() { answered <- u.gets(want, request) }()
					synctest.Wait()
				}
				begin(h.guest, 0, ops.Commit{On: on("self")})
				begin(h.owner, 0, test.meanwhile)
				for _, request := range test.requests {
					begin(h.guest, syscall.EPERM, request)
				}
				trap.Release(nil)
				for range 2 + len(test.requests) {
					<-answered
				}
			})
		})
	}
}

func TestNoAutomaticCommitTakesAGuestPastItsQuota(t *testing.T) {
	h := handOver(t, ops.Limits{GuestCommits: 6})
	count := func() int { return len(ask(h.owner, ops.Commits{On: on("box")})) }
	var jobs []ops.OnJob
	for range 5 {
		running := ask(h.guest, ops.Run{On: on("self"), Start: wire.Start{Command: []byte(`"sleep 1000"`)}})
		running.Stdout.Close()
		running.Stderr.Close()
		jobs = append(jobs, ops.OnJob{On: on("box"), Job: running.Job.Name()})
	}
	mine := h.guest.commits("self", "mine")
	ask(h.owner, set("box", "autocommit", "on"))
	for _, j := range jobs {
		ask(h.owner, ops.KillJob{OnJob: j})
		ask(h.owner, ops.WaitJob{OnJob: j})
	}
	if count() != 6 {
		t.Errorf("there are %d commits", count())
	}
	h.guest.gets(syscall.EDQUOT, checkout("self", mine)) // its jobs would run, and end, again
	ask(h.owner, exec("box", "true"))
	if count() != 7 {
		t.Errorf("after the owner's job there are %d commits", count())
	}

	// An automatic commit stops expiring once it is checked out, or a branch has it.
	ask(h.owner, set("box", "autocommit", "off"))
	ask(h.guest, checkout("self", mine))
	automatic := ask(h.guest, ops.Commits{On: on("self")})[0].ID
	h.guest.gets(syscall.EDQUOT, checkout("self", automatic))
	h.guest.gets(syscall.EDQUOT, branch("self", wire.NewBranch{Name: "b", Ref: automatic}))
}

func TestAForkWithNoHistory(t *testing.T) {
	h := handOver(t, ops.Limits{})
	running := ask(h.owner, ops.Run{On: on("box"), Start: wire.Start{Command: []byte(`"echo early; while [ ! -e /go ]; do sleep 0.01; done; echo late"`)}})
	defer running.Stdout.Close()
	defer running.Stderr.Close()
	_, err := running.Stdout.Read(t.Context(), make([]byte, 6))
	h.Must(err)
	ask(h.owner, ops.MakeSession{OnSession: ops.OnSession{On: on("box"), Session: "talk"}})
	ask(h.owner, fork("box", "plain")) // gives box a source
	ask(h.owner, ops.Commit{On: on("box")})

	for i, ref := range []string{"", "HEAD"} {
		name := fmt.Sprint("bare", i)
		ask(h.owner, ops.Fork{On: on("box"), Fork: wire.Fork{Name: name, Ref: ref, NoHistory: true}})
		h.owner.wantLog(name, "", "fork "+name+" from box")
		h.owner.wantWord(name, "task")
		bare := h.Get(name)
		if first := bare.Commits()[0]; !first.Parent.IsZero() || len(first.Sources()) > 0 {
			t.Errorf("its first commit has the parent %s and the sources %v", first.Parent, first.Sources())
		}
		if sessions := ask(h.owner, ops.Sessions{On: on(name)}); len(sessions) > 0 {
			t.Errorf("it has the sessions %+v", sessions)
		}
		j, err := bare.Jobs().Get(running.Job.Name())
		h.Must(err)
		output, got := j.Stdout.Follow(true), make([]byte, 16)
		ask(h.owner, exec(name, "echo >/go"))
		if n, err := output.Read(t.Context(), got); string(got[:n]) != "late\n" {
			t.Errorf("its job has printed %q: %v", got[:n], err)
		}
		output.Close()
	}

	// An import would refuse any earlier commit, for the memory of an in-process machine.
	ask(h.owner, ops.Stop{On: on("box")})
	ask(h.owner, ops.Fork{On: on("box"), Fork: wire.Fork{Name: "cold", NoHistory: true}})
	file := t.TempDir() + "/cold.harness"
	ask(h.owner, ops.ExportFile{Export: ops.Export{On: on("cold")}, File: file})
	elsewhere := as(t, opstest.New(t, ops.Limits{}), ops.Owner())
	ask(elsewhere, ops.ImportFile{File: file, Arrival: ops.Arrival{Name: "copy"}})
	elsewhere.wantLog("copy", "", "fork cold from box")
	elsewhere.wantWord("copy", "task")
}
