package sandbox_test

import (
	"fmt"
	"strings"
	"sync"
	"syscall"
	"testing"

	"harness/mountd/internal/core/coretest"
	"harness/mountd/internal/core/job"
	"harness/mountd/internal/core/sandbox"
	"harness/vmm/inprocess"
)

func (w world) rename(s *sandbox.Sandbox, name string) error {
	followed, err := s.Rename(name)
	if err != nil {
		return err
	}
	return <-followed
}

func TestARenameKeepsAllButTheName(t *testing.T) {
	inWorld(t, coretest.Options{Limits: sandbox.Limits{Sandboxes: 2}}, func(t *testing.T, w world) {
		s := w.Create("old")
		w.write(s, "word")
		commit, j, machine := w.commit(s), w.sleeper(s), w.Machine(s)
		w.Must(w.fork(s, "child", ""))
		w.Must(w.rename(s, "new"))
		if w.Get("new") != s || w.Machine(s) != machine {
			t.Fatal("the new name is not that of the same sandbox and guest")
		}
		w.jobIs(j, job.Running)
		if _, err := w.Host.Get("old"); !strings.Contains(fmt.Sprint(err), "renamed to new") {
			t.Fatalf("the old name gives %v", err)
		}

		w.Must(s.Pause(t.Context()))
		w.Must(w.rename(s, "newer"))
		w.shows(s, "paused ready")
		w.Restart()
		s = w.Get("newer")
		w.holds(s, "word", "word")
		w.Must(w.checkout(s, "newer@"+commit.ID.String()))
		w.Machine(s)
		if got := w.Get("child").Parent(); got != (sandbox.Parent{ID: s.ID(), Name: "newer"}) {
			t.Fatalf("the fork's parent is %+v", got)
		}
	})
}

func TestARenameRefusesANameThatIsNotFree(t *testing.T) {
	inWorld(t, coretest.Options{}, func(t *testing.T, w world) {
		s, other, gone, going := w.Create("box"), w.Create("other"), w.Create("gone"), w.Create("going")
		w.Must(gone.Remove(t.Context()))
		trap := w.VMM.Hold(inprocess.Capture)
		start(func() error { return going.Pause(t.Context()) })
		removed := start(func() error { return going.Remove(t.Context()) })
		for name, want := range map[string]error{"other": syscall.EEXIST, other.ID(): syscall.EEXIST, "gone": syscall.EEXIST, "going": syscall.EBUSY,
			"": syscall.EINVAL, "ctl": syscall.EINVAL, "a/b": syscall.EINVAL, strings.Repeat("x", 64): syscall.EINVAL} {
			w.fails(w.rename(s, name), want)
		}
		w.fails(w.rename(going, "free"), syscall.ENOENT)
		trap.Release(nil)
		w.Must(<-removed)
		w.fails(w.rename(gone, "free"), syscall.ENOENT)
		w.Must(w.rename(s, "box"))

		trap = w.VMM.Hold(inprocess.Boot)
		made := start(func() error { return w.tryCreate("slow", 2*small) })
		w.fails(w.rename(w.Get("slow"), "free"), syscall.EBUSY)
		trap.Release(nil)
		w.Must(<-made)
	})
}

func TestARenameWaitsForNoCommandAndIsNotUndoneByOne(t *testing.T) {
	inWorld(t, coretest.Options{}, func(t *testing.T, w world) {
		s := w.Create("old")
		trap := w.VMM.Hold(inprocess.Capture)
		committed := start(func() error { return errOf(s.Commit(t.Context(), sandbox.CommitOptions{})) })
		followed, err := s.Rename("new")
		w.Must(err)
		successor := w.Create("old")
		restartBeforeTheCommit := w.crashHere()
		trap.Release(nil)
		w.Must(<-committed)
		w.Must(<-followed)
		for _, restart := range []func(){w.Restart, restartBeforeTheCommit} {
			restart()
			if w.Get("new").ID() != s.ID() || w.Get("old").ID() != successor.ID() {
				t.Fatal("the names have changed hands")
			}
		}
	})
}

func TestOneOfManyGetsAName(t *testing.T) {
	w := world{coretest.New(t, coretest.Options{}), t}
	var group sync.WaitGroup
	errs := make(chan error, 5)
	for _, s := range []*sandbox.Sandbox{w.Create("a"), w.Create("b"), w.Create("c"), w.Create("d")} {
		group.Go(func() { errs <- w.rename(s, "prize") })
	}
	group.Go(func() { errs <- w.tryCreate("prize", small) })
	group.Wait()
	close(errs)
	winners := 0
	for err := range errs {
		if err == nil {
			winners++
		} else {
			w.fails(err, syscall.EEXIST)
		}
	}
	before := len(w.Host.List())
	w.Restart()
	if winners != 1 || before < 4 || len(w.Host.List()) != before {
		t.Fatalf("%d got the name, and of %d sandboxes %d are left", winners, before, len(w.Host.List()))
	}
}
