package ops_test

import (
	"slices"
	"sync"
	"syscall"
	"testing"

	"harness/fs"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/ops/opstest"
	"harness/mountd/wire"
)

func fork(source, name string) ops.Fork { return ops.Fork{On: on(source), Fork: wire.Fork{Name: name}} }

func TestAGuestAndItsForksShareOneQuota(t *testing.T) {
	env := opstest.New(t, ops.Limits{GuestForks: 2})
	parent := as(t, env, ops.Guest(env.Create("parent").ID()))
	child := as(t, env, ops.Guest(ask(parent, fork("self", "child")).ID))
	child.gets(syscall.ENOENT, ops.Sandbox{On: on("parent")})
	child.gets(syscall.EEXIST, fork("self", "parent"))
	child.gets(syscall.EEXIST, fork("self", "self"))

	// There is room for one more, however many ask at once.
	var racers sync.WaitGroup
	kinds := make([]syscall.Errno, 4)
	for i := range kinds {
		racers.Go(func() {
			_, err := child.do(t.Context(), fork("self", ""))
			kinds[i] = fs.Errno(err)
		})
	}
	racers.Wait()
	slices.Sort(kinds)
	if !slices.Equal(kinds, []syscall.Errno{0, syscall.EDQUOT, syscall.EDQUOT, syscall.EDQUOT}) {
		t.Fatalf("got %d", kinds)
	}
	parent.gets(syscall.EDQUOT, fork("self", "more"))
	as(t, env, ops.Owner()).gets(0, fork("parent", "users"))
	if seen := ask(parent, ops.Sandboxes{}); len(seen) != 3 {
		t.Errorf("the guest sees %+v", seen)
	}
	ask(parent, ops.Remove{On: on("child")})
	parent.gets(0, fork("self", "more"))
}

func TestAGuestsHistoryIsBounded(t *testing.T) {
	env := opstest.New(t, ops.Limits{GuestCommits: 2})
	self, owner := on("self"), as(t, env, ops.Owner())
	guest := as(t, env, ops.Guest(env.Create("box").ID()))
	branch := func(name, ref string) ops.Request {
		return ops.MakeBranch{On: self, NewBranch: wire.NewBranch{Name: name, Ref: ref}}
	}
	guest.gets(0, ops.Commit{On: self})
	guest.gets(syscall.EDQUOT, ops.Commit{On: self})

	// Neither another sandbox's history nor an automatic commit is a way around.
	guest.gets(0, fork("self", "twin"))
	guest.gets(syscall.EDQUOT, fork("twin", "more"))
	guest.gets(syscall.EDQUOT, ops.Checkout{On: self, Checkout: wire.Checkout{Target: "twin@HEAD"}})
	guest.gets(syscall.EDQUOT, branch("b", "twin@HEAD"))
	run := ops.Exec{On: self, Exec: wire.Exec{Command: wire.Command{Script: "true"}}}
	guest.gets(0, run)
	ask(owner, set("box", "autocommit", "on"))
	guest.gets(syscall.EDQUOT, run)

	guest.gets(0, branch("a", ""))
	guest.gets(syscall.EDQUOT, branch("b", ""))
	ask(owner, ops.Drop{On: on("box"), Ref: "HEAD~1"})
	guest.gets(0, ops.Commit{On: self})
	owner.gets(0, ops.Commit{On: on("box")})
}

func TestAGuestsJobsAreBounded(t *testing.T) {
	env := opstest.New(t, ops.Limits{})
	guest := as(t, env, ops.Guest(env.Create("box").ID()))
	sleep := func(name string) ops.Run {
		return ops.Run{On: on(name), Start: wire.Start{Command: []byte(`"sleep 1000"`)}}
	}
	start := func(u user, name string) ops.OnJob {
		running := ask(u, sleep(name))
		running.Stdout.Close()
		running.Stderr.Close()
		return ops.OnJob{On: on(name), Job: running.Job.Name()}
	}
	first := start(guest, "self")
	for range 63 {
		start(guest, "self")
	}
	guest.gets(syscall.EDQUOT, sleep("self"))
	owner := as(t, env, ops.Owner())
	first.On = on("box")
	ask(owner, ops.KillJob{OnJob: first})
	ask(owner, ops.WaitJob{OnJob: first})
	start(guest, "self")
	start(owner, "box")
}
