package ops_test

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"harness/fs"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/ops/opstest"
	"harness/mountd/wire"
	"harness/vmm/inprocess"
)

func forkMany(source, prefix string, count int, keys ...string) ops.ForkMany {
	request := ops.ForkMany{On: on(source), ForkMany: wire.ForkMany{Prefix: prefix, Count: count, Keys: wire.Keys{}}}
	for pair := range slices.Chunk(keys, 2) {
		request.Keys.Add(pair[0], pair[1])
	}
	return request
}

func TestABatchOfForksTakesKeys(t *testing.T) {
	env := opstest.New(t, ops.Limits{})
	u := as(t, env, ops.Owner())
	ask(u, ops.Create{Create: opstest.Small("box", "label", "team=a")})
	for i, fork := range ask(u, forkMany("box", "try", 3, "ttl", "1h", "label", "run=7", "net", "example.com")) {
		if fork.Name != fmt.Sprint("try-", i+1) || fork.Parent != "box" || fork.ExpiresAt.IsZero() || fork.Labels["team"] != "a" {
			t.Errorf("fork %d is %+v", i, fork)
		}
	}
	u.wantListed("try-1 try-2 try-3", "run=7")
	u.wantShown("try-3", map[string]string{"net": "list,example.com"})
	for _, bad := range []ops.ForkMany{forkMany("box", "x", 0), forkMany("box", "x", -1), forkMany("box", "x", 1<<30), forkMany("box", strings.Repeat("x", 61), 10),
		forkMany("box", "x", 2, "memory", "1G"), forkMany("box", "x", 2, "ttl", "soon"), forkMany("box", "x", 2, "ttl", "1ms"), forkMany("box", "x", 2, "ttl", "1M")} {
		u.gets(syscall.EINVAL, bad)
	}
	u.gets(syscall.EEXIST, forkMany("box", "try", 4))
	u.gets(syscall.EDQUOT, forkMany("box", "x", 10_000))
	u.wantListed("box try-1 try-2 try-3")
}

func TestALimitedCallersBatchIsRefusedWhole(t *testing.T) {
	env := opstest.New(t, ops.Limits{GuestForks: 3})
	guest, token := as(t, env, ops.Guest(env.Create("box").ID())), as(t, env, named("box", "t-1", "t-2"))
	token.gets(syscall.EPERM, forkMany("box", "t", 3))
	token.gets(syscall.EPERM, forkMany("box", "t", 2, "net", "public"))
	token.gets(syscall.EPERM, ops.Map{On: on("box"), Map: wire.Map{Prefix: "t", Count: 3, Parallel: 1, Command: wire.Command{Script: "true"}}})
	token.gets(0, forkMany("box", "t", 2, "ttl", "1h"))
	guest.gets(syscall.EDQUOT, forkMany("self", "g", 4))
	guest.gets(syscall.EPERM, forkMany("self", "g", 2, "ttl", "1s"))
	guest.gets(syscall.EEXIST, forkMany("self", "t", 3))
	forks := ask(guest, forkMany("self", "g", 2))
	guest.gets(syscall.EDQUOT, forkMany("self", "h", 2))
	guest.wantListed("box g-1 g-2")
	for _, fork := range forks { // what each starts with is its own guest's, and no sibling's
		own := as(t, env, ops.Guest(fork.ID))
		own.gets(0, ops.Checkout{On: on("self"), Checkout: wire.Checkout{Target: "HEAD"}})
		own.wantListed(fork.Name)
	}
}

// mapOver returns the results by index.
func (u user) mapOver(ctx context.Context, script string, body wire.Map) (results []wire.MapResult, sum wire.Mapped, err error) {
	body.Command.Script, body.Prefix = script, "m"
	trials, err := ops.Ask(ctx, u.do, ops.Map{On: on("box"), Map: body})
	if err == nil {
		sum, err = trials(func(result wire.MapResult) { results = append(results, result) })
	}
	slices.SortFunc(results, func(a, b wire.MapResult) int { return a.Index - b.Index })
	return results, sum, err
}

func (u user) wantOnly(names string) {
	u.t.Helper()
	u.wantListed(names)
	if removed := ask(u, ops.Removed{}); len(removed) > 0 {
		u.t.Errorf("these are listed as removed: %+v", removed)
	}
}

func TestAMapKeepsWhatItIsToldTo(t *testing.T) {
	for keep, left := range map[wire.Keep]string{"": "box", wire.KeepFirst: "box m-2", wire.KeepPassed: "box m-2 m-4", wire.KeepFailed: "box m-1 m-3", wire.KeepAll: "box m-1 m-2 m-3 m-4"} {
		env := opstest.New(t, ops.Limits{})
		u := as(t, env, ops.Owner())
		env.Run(env.Create("box"), "echo m-2 >/one; echo m-4 >/other")
		ask(u, set("box", "autocommit", "on"))
		results, sum, err := u.mapOver(t.Context(), "cat; hostname | cmp - /one || hostname | cmp - /other", wire.Map{Inputs: []string{"no", "yes", "$(no)", "yes"}, Parallel: 1, Keep: keep})
		env.Must(err)
		for i, r := range results {
			if r.Index != i+1 || r.Passed != (r.Input == "yes") || r.Stdout != r.Input+"\n" || r.Kept != strings.Contains(left, r.Sandbox) {
				t.Errorf("keep %q gave %+v", keep, r)
			}
		}
		if first := keep == wire.KeepFirst; sum.OK != first || sum.Passed+sum.Failed != len(results) || (len(results) == 4) == first {
			t.Errorf("keep %q gave %+v after %d results", keep, sum, len(results))
		}
		u.wantOnly(left)
		for _, name := range sum.Kept {
			if s := env.Get(name); s.Throwaway() || !s.Info().Settings.Autocommit || len(s.Commits()) != 2 {
				t.Errorf("%s is kept as %+v", name, s.Info())
			}
		}
	}
}

func TestAScoreSeesTheDiskAlone(t *testing.T) {
	env := opstest.New(t, ops.Limits{})
	box := env.Create("box")
	env.Run(box, "echo m-2 >/answer")
	for _, u := range []user{as(t, env, ops.Owner()), as(t, env, ops.Guest(box.ID()))} {
		for _, keep := range []wire.Keep{"", wire.KeepFirst} {
			results, _, err := u.mapOver(t.Context(), "hostname | tee /work /dev/shm/work; false", wire.Map{Count: 2, Parallel: 1, Keep: keep,
				Score: wire.Command{Script: "touch /scored; [ ! -e /dev/shm/work ] && cat /work | cmp - /answer"}})
			if err != nil || results[0].Passed || results[0].Score == nil || !results[1].Passed || results[1].ExitCode != 1 {
				t.Fatalf("got %+v, %v", results, err)
			}
		}
		if got := env.Run(env.Get("m-2"), "[ ! -e /scored ] && cat /dev/shm/work"); got != "m-2\n" {
			t.Errorf("the fork that was kept has %q in memory", got)
		}
		u.wantShown("m-2", map[string]string{"guest_api": "own"})
		ask(u, ops.Remove{On: on("m-2")})
	}
}

func TestAForkWhoseMemoryCannotBeSavedIsScoredAndKept(t *testing.T) {
	env := opstest.New(t, ops.Limits{})
	u := as(t, env, ops.Owner())
	env.Create("box")
	env.VMM.Fail(inprocess.Capture, nil) // of the source
	env.VMM.Fail(inprocess.Capture, fs.Errorf(syscall.EBUSY, "a deleted file"))
	results, sum, err := u.mapOver(t.Context(), "echo work >/work", wire.Map{Count: 1, Keep: wire.KeepFirst, Score: wire.Command{Script: "touch /scored; cat /work"}})
	if err != nil || !sum.OK || !results[0].Kept {
		t.Fatalf("got %+v, %v", results, err)
	}
	if notes := fmt.Sprint(results[0].Notes); !strings.Contains(notes, "without its memory") || !strings.Contains(notes, "a deleted file") {
		t.Errorf("its notes are %s", notes)
	}
	if got := env.Run(env.Get("m-1"), "[ ! -e /scored ] && cat /work"); got != "work\n" {
		t.Errorf("its disk has %q", got)
	}
}

func TestALostJobNamesTheCrash(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		env := opstest.New(t, ops.Limits{})
		u, box := as(t, env, ops.Owner()), env.Create("box")
		done := make(chan error)
		go func() {
			_, err := ops.Ask(t.Context(), u.do, ops.Exec{On: on("box"), Exec: wire.Exec{Command: wire.Command{Script: "sleep 1000"}}})
			done <- err
		}()
		synctest.Wait()
		env.Machine(box).Crash()
		if err := <-done; fs.Errno(err) != syscall.ECANCELED || !strings.HasSuffix(err.Error(), box.Info().Crash.Cause) {
			t.Errorf("got %v", err)
		}
	})
}

func TestAMapThatIsGivenUpLeavesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		env := opstest.New(t, ops.Limits{})
		u := as(t, env, ops.Owner())
		env.Create("box")
		ctx, giveUp := context.WithCancel(t.Context())
		done := make(chan error)
		go func() {
			_, _, err := u.mapOver(ctx, "sleep 1000", wire.Map{Count: 5, Parallel: 2, Keep: wire.KeepAll})
			done <- err
		}()
		synctest.Wait()
		guest := as(t, env, ops.Guest(env.Get("m-1").ID()))
		ask(guest, fork("self", "child"))
		ask(guest, ops.Commit{On: on("self")})
		u.wantListed("box child m-1 m-2")
		for _, name := range []string{"m-1", "child"} {
			u.gets(syscall.EBUSY, ops.Rename{On: on(name), Rename: wire.Rename{Name: "mine"}})
		}
		u.gets(syscall.EBUSY, ops.Commit{On: on("m-1")})
		ask(u, fork("m-1", "saved"))
		giveUp()
		if err := <-done; err == nil {
			t.Error("it succeeded")
		}
		u.wantOnly("box saved")
	})
}

func TestAMapsForkHasATTLOnlyOnceItIsKept(t *testing.T) {
	for _, action := range []string{"remove", "pause"} {
		synctest.Test(t, func(t *testing.T) {
			env := opstest.New(t, ops.Limits{})
			u := as(t, env, ops.Owner())
			env.Create("box")
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
			defer cancel()
			results, sum, err := u.mapOver(ctx, "sleep 90", wire.Map{Count: 1, Keep: wire.KeepFirst, Keys: wire.Keys{"ttl": {"1m"}, "on_ttl": {action}}})
			if err != nil || !sum.OK {
				t.Fatalf("with on_ttl=%s it gave %+v, %v", action, results, err)
			}
			if left := time.Until(env.Get("m-1").Info().Settings.TTL.Deadline); left > time.Minute || left < 50*time.Second {
				t.Errorf("with on_ttl=%s, %s is left", action, left)
			}
		})
	}
}

func TestAMapGoesOnAfterOneMachineFails(t *testing.T) {
	env := opstest.New(t, ops.Limits{})
	u := as(t, env, ops.Owner())
	env.Create("box")
	env.VMM.Fail(inprocess.Restore, nil)
	env.VMM.Fail(inprocess.Restore, syscall.EIO)
	results, sum, err := u.mapOver(t.Context(), "echo 'aéé'", wire.Map{Count: 3, Parallel: 1, MaxOutput: 4})
	if err != nil || sum.Passed != 2 || sum.Errors != 1 || results[1].Error == "" || results[1].ExitCode != 125 || results[2].Stdout != "é\n" || !results[2].Truncated {
		t.Errorf("got %+v, %v", results, err)
	}
	// Thousands of such forks must not push out the trails of other sandboxes.
	trails, _ := filepath.Glob(filepath.Join(env.Host.Dir, "events", results[0].SandboxID+"*"))
	if len(trails) != 1 || !strings.Contains(trails[0], "throwaway") {
		t.Errorf("a fork's trail is in %q", trails)
	}
	for want, body := range map[syscall.Errno]wire.Map{syscall.EDQUOT: {Count: 300, Parallel: 300}, syscall.EINVAL: {Count: 2, Keep: "best"},
		syscall.E2BIG: {Inputs: []string{"a", strings.Repeat("b", 128<<10)}}, syscall.ENOENT: {Count: 2, Ref: "missing"}} {
		if results, _, err := u.mapOver(t.Context(), "true", body); fs.Errno(err) != want || len(results) > 0 {
			t.Errorf("got %v, want errno %d", err, want)
		}
	}
	u.wantOnly("box")
}

func TestBisectFindsTheFirstBadMemory(t *testing.T) {
	env := opstest.New(t, ops.Limits{})
	u, box := as(t, env, ops.Owner()), env.Create("box")
	for i := 1; i <= 8; i++ {
		if file := map[int]string{4: "odd", 5: "bad"}[i]; file != "" {
			env.Run(box, "touch /dev/shm/"+file)
		}
		ask(u, ops.Commit{On: on("box"), Commit: wire.Commit{Message: fmt.Sprint(i)}})
	}
	before, moves := box.Info(), len(box.Reflog())
	const test = "[ ! -e /dev/shm/bad ]"
	for _, c := range []struct{ good, bad, script, want string }{
		{"main~8", "main", test, "found 5"},
		{"main~4", "box@main~3", test, "found 5"},
		{"main~8", "main", test + " || exit 1; [ ! -e /dev/shm/odd ] || exit 125", "found 4 5"},
		{"main~8", "main", test + " || exit 130", "128 or more"},
		{"main~2", "main", test, "main~2 is not good"},
		{"main~8", "main~6", test, "main~6 is not bad"},
		{"main", "main~8", test, "give the good commit first"},
		{"main", "HEAD", test, "the same commit"},
	} {
		var found wire.Bisected
		trials, err := ops.Ask(t.Context(), u.do, ops.Bisect{On: on("box"), Bisect: wire.Bisect{Good: c.good, Bad: c.bad, Command: wire.Command{Script: c.script}}})
		if err == nil {
			found, err = trials(func(wire.BisectResult) {})
		}
		got := fmt.Sprint(err, " found")
		for _, commit := range found.Candidates {
			got += " " + commit.Message
		}
		if !strings.Contains(got, c.want) || (found.FirstBad != nil) != (c.want == "found 5") || found.Note != "" {
			t.Errorf("%+v gave %s", c, got)
		}
	}
	if after := box.Info(); after.Head != before.Head || after.Generation != before.Generation || len(box.Reflog()) != moves {
		t.Errorf("the sandbox went from %+v to %+v", before, after)
	}
	u.wantOnly("box")

	ask(u, ops.Drop{On: on("box"), Ref: "main~3"})
	found, err := ask(u, ops.Bisect{On: on("box"), Bisect: wire.Bisect{Good: "main~7", Bad: "main", Command: wire.Command{Script: test}}})(func(wire.BisectResult) {})
	if err != nil || found.FirstBad.Message != "6" || !strings.Contains(found.Note, "were dropped") {
		t.Errorf("without the commit that did it, got %+v, %v", found, err)
	}
}
