package sandbox_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"harness/cas"
	"harness/mountd/internal/core/coretest"
	"harness/mountd/internal/core/sandbox"
)

// brief keeps a bubble from ticking through a week.
var brief = coretest.Options{KeepRemoved: time.Minute}

func (w world) remove(s *sandbox.Sandbox) sandbox.Removal {
	w.t.Helper()
	removal, err := s.RemoveWith(w.t.Context(), sandbox.RemoveOptions{})
	w.Must(err)
	return removal
}

func (w world) restore(id, name string) *sandbox.Sandbox {
	w.t.Helper()
	s, err := w.Host.Restore(w.t.Context(), id, name)
	w.Must(err)
	w.Must(s.Start(w.t.Context()))
	return s
}

func (w world) hasRemoved(want ...string) {
	w.t.Helper()
	var names []string
	for _, r := range w.Host.ListRemoved() {
		names = append(names, r.Name)
	}
	if slices.Sort(names); !slices.Equal(names, want) {
		w.t.Fatalf("the removed are %q, want %q", names, want)
	}
}

func idsOf(commits []*sandbox.Commit) (ids []cas.Hash) {
	for _, commit := range commits {
		ids = append(ids, commit.ID)
	}
	return ids
}

func TestARemovedSandboxComesBackAsItStood(t *testing.T) {
	inWorld(t, brief, func(t *testing.T, w world) {
		a := w.Create("a")
		w.write(a, "one")
		first := w.commit(a)
		w.Must(a.Branch(t.Context(), "safe", sandbox.BranchOptions{}))
		w.Must(a.Set(t.Context(), func(s *sandbox.Settings) { s.Env = []string{"K=v"} }))
		w.Run(a, "printf %s two > /word") // and no sync
		if gone := w.remove(a).Removed; gone.Commits != 2 || gone.Until != time.Now().Add(time.Minute) || gone.Unflushed {
			t.Fatalf("got %+v", gone)
		}
		w.hasMachines(0)

		// The name is free, and the old one waits through a restart.
		w.write(w.Create("a"), "new")
		w.Restart()
		w.fails(errOf(w.Host.Restore(t.Context(), a.ID(), "")), syscall.EEXIST)
		w.fails(errOf(w.Host.Restore(t.Context(), a.ID(), "no/name")), syscall.EINVAL)
		old := w.restore(a.ID(), "old")
		w.holds(old, "lost", "two")
		w.fails(errOf(w.Host.Restore(t.Context(), a.ID(), "again")), syscall.ENOENT)

		w.Restart()
		old = w.Get("old")
		if info := old.Info(); old.Tip("safe") != first.ID || info.Head != first.ID || !slices.Equal(info.Settings.Env, []string{"K=v"}) {
			t.Fatalf("got %+v", info)
		}
		w.Must(w.checkout(old, "safe"))
		w.holds(old, "one", "one")
		w.holds(w.Get("a"), "new", "new")
		w.hasRemoved()
	})
}

func TestAPausedSandboxComesBackWithItsMemory(t *testing.T) {
	inWorld(t, brief, func(t *testing.T, w world) {
		a := w.Create("a")
		w.write(a, "one")
		w.Must(a.Pause(t.Context()))
		w.remove(a)
		w.holds(w.restore(a.ID(), ""), "one", "one")
	})
}

func TestAPausedJobIsNotLostWithItsSandbox(t *testing.T) {
	inWorld(t, brief, func(t *testing.T, w world) {
		a := w.Create("a")
		waiter := start(func() error { return errOf(coretest.Exec(t.Context(), a, "echo before; sleep 2; echo after")) })
		w.Must(a.Pause(t.Context()))
		w.remove(a)
		<-waiter
		back, err := w.Host.Restore(t.Context(), a.ID(), "")
		w.Must(err)
		if !back.Jobs().Busy() {
			t.Fatalf("the job is %s", back.Jobs().List()[0].Status())
		}
		w.Must(back.Resume(t.Context()))
		if output, err := coretest.Await(t.Context(), back.Jobs().List()[0]); err != nil || output != "before\nafter\n" {
			t.Errorf("the job gave %q, %v", output, err)
		}
	})
}

func TestAHungGuestIsRemovedAllTheSame(t *testing.T) {
	inWorld(t, brief, func(t *testing.T, w world) {
		a := w.Create("a")
		w.write(a, "one")
		w.Machine(a).SetHung(true)
		if !w.remove(a).Removed.Unflushed {
			t.Error("nothing says that its cache was lost")
		}
		w.holds(w.restore(a.ID(), ""), "lost", "one")
	})
}

func TestWhatWasRemovedGoesForGood(t *testing.T) {
	for name, end := range map[string]func(world){
		"after its time": func(w world) {
			time.Sleep(50 * time.Second)
			w.hasRemoved("a")
			if len(w.Get("b").Dropped()) != 1 {
				w.t.Fatal("the dropped commit went early")
			}
			time.Sleep(20 * time.Second)
		},
		"at gc": func(w world) {
			purged, err := w.Host.GC()
			if err != nil || len(purged.Sandboxes) != 1 || purged.Commits != 1 || purged.Freed == 0 {
				w.t.Fatalf("got %+v, %v", purged, err)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, brief, func(t *testing.T, w world) {
				a, b := w.Create("a"), w.Create("b")
				w.write(a, "one")
				w.commit(a)
				w.remove(a)
				dropped := w.commit(b)
				w.commit(b)
				w.Must(errOf(b.Drop(t.Context(), "HEAD~1")))
				end(w)
				for range 2 {
					w.hasRemoved()
					w.fails(errOf(w.Host.Restore(t.Context(), a.ID(), "")), syscall.ENOENT)
					w.fails(errOf(w.Get("b").Undrop(t.Context(), dropped.ID.String())), syscall.ENOENT)
					w.fails(errOf(os.Stat(a.Dir())), syscall.ENOENT)
					w.Restart()
				}
			})
		})
	}
}

func TestWithNoPeriodNothingIsKept(t *testing.T) {
	inWorld(t, coretest.Options{KeepNothing: true}, func(t *testing.T, w world) {
		a := w.Create("a")
		w.commit(a)
		w.Must(errOf(a.Drop(t.Context(), "HEAD~1")))
		if len(a.Dropped()) > 0 || !w.remove(a).Removed.Until.IsZero() {
			t.Error("something was kept")
		}
		w.hasRemoved()
	})
}

func TestAGuestsForksGoWithIt(t *testing.T) {
	inWorld(t, brief, func(t *testing.T, w world) {
		a := w.Create("a")
		forkFor := func(source *sandbox.Sandbox, name string) *sandbox.Sandbox {
			fork, err := source.Fork(sandbox.ForGuest(t.Context(), source, 0), name, sandbox.ForkOptions{ForkedBy: append(source.ForkedBy(), source.ID())})
			w.Must(err)
			return fork
		}
		child := forkFor(a, "child")
		grandchild := forkFor(child, "grandchild")
		w.Must(w.fork(a, "users", ""))
		removal := w.remove(a)
		if len(removal.Forks) != 2 || removal.Forks[0].With != a.ID() || removal.Forks[1].With != a.ID() {
			t.Fatalf("got %+v", removal.Forks)
		}
		w.hasRemoved("a", "child", "grandchild")
		w.hasMachines(1)

		// One that the user wants back is the user's from then on.
		w.restore(grandchild.ID(), "")
		w.Restart()
		w.hasRemoved("a", "child")
		w.Must(errOf(w.Host.Purge([]sandbox.Removed{w.Host.ListRemoved()[slices.IndexFunc(w.Host.ListRemoved(), func(r sandbox.Removed) bool { return r.Name == "a" })]})))
		w.hasRemoved()
		w.Get("grandchild")
	})
}

func (w world) guestForks(source *sandbox.Sandbox, name string) *sandbox.Sandbox {
	w.t.Helper()
	fork, err := source.Fork(sandbox.ForGuest(w.t.Context(), source, 0), name, sandbox.ForkOptions{ForkedBy: append(source.ForkedBy(), source.ID())})
	w.Must(err)
	return fork
}

func TestAPurgeThatComesTooLateSparesTheForksToo(t *testing.T) {
	inWorld(t, brief, func(t *testing.T, w world) {
		a := w.Create("a")
		w.guestForks(a, "child")
		gone := w.remove(a).Removed
		w.restore(a.ID(), "")
		w.Must(errOf(w.Host.Purge([]sandbox.Removed{gone})))
		w.hasRemoved("child")
	})
}

func TestAGuestsRemovalsPushOutOnlyGuestsWork(t *testing.T) {
	inWorld(t, brief, func(t *testing.T, w world) {
		a := w.Create("a")
		removeForGuest := func(s *sandbox.Sandbox) {
			w.Must(errOf(s.RemoveWith(t.Context(), sandbox.RemoveOptions{ByGuest: true})))
			time.Sleep(time.Millisecond)
		}
		child := w.guestForks(a, "child")
		w.Must(errOf(w.guestForks(child, "precious").Commit(sandbox.ForUser(t.Context()), sandbox.CommitOptions{})))
		removeForGuest(child)
		removeForGuest(w.guestForks(a, "noise"))
		w.Must(errOf(w.Host.PurgeOfGuests(1)))
		w.hasRemoved("noise", "precious")
	})
}

func TestAPurgeSparesAGuestsForkThatHoldsAUsersCommit(t *testing.T) {
	inWorld(t, brief, func(t *testing.T, w world) {
		a := w.Create("a")
		for _, name := range []string{"used", "unused"} {
			w.Must(errOf(a.Fork(sandbox.ForGuest(t.Context(), a, 0), name, sandbox.ForkOptions{ForkedBy: []string{a.ID()}})))
		}
		w.Must(errOf(w.Get("used").Commit(sandbox.ForUser(t.Context()), sandbox.CommitOptions{})))
		w.Must(errOf(a.RemoveWith(t.Context(), sandbox.RemoveOptions{Purge: true})))
		w.hasRemoved("used")
	})
}

func TestAnExpiredAutomaticCommitComesBack(t *testing.T) {
	inWorld(t, brief, func(t *testing.T, w world) {
		a := w.Create("a")
		w.write(a, "oldest")
		for range 51 {
			w.Must(w.checkout(a, "HEAD"))
		}
		dropped := a.Dropped()
		if len(dropped) != 1 || !dropped[0].Expired {
			t.Fatalf("got %+v", dropped)
		}
		w.fails(errOf(a.Undrop(t.Context(), "")), syscall.ENOENT)
		id := dropped[0].ID.String()
		if err := w.checkout(a, id); err == nil || !strings.Contains(err.Error(), "undrop") {
			t.Errorf("a checkout says %v", err)
		}
		w.Must(errOf(a.Undrop(t.Context(), strings.ToUpper(id[:8]))))
		w.fails(errOf(a.Undrop(t.Context(), id)), syscall.EEXIST)
		w.Must(w.checkout(a, id))
		w.holds(a, "oldest", "oldest")
	})
}

func TestTheReflogNamesTheWorkThatAForcedBranchLeft(t *testing.T) {
	inWorld(t, brief, func(t *testing.T, w world) {
		a := w.Create("a")
		w.commit(a)
		w.write(a, "uncommitted")
		w.Must(a.Branch(t.Context(), "main", sandbox.BranchOptions{Ref: "HEAD~1", Force: true}))
		moves := a.Reflog()
		saved := moves[slices.IndexFunc(moves, func(m sandbox.RefMove) bool { return m.Action == "save" })]
		w.Must(w.checkout(a, saved.To.String()))
		w.holds(a, "uncommitted", "uncommitted")
	})
}

func TestForcingTheCurrentBranchWithNoRefKeepsTheWork(t *testing.T) {
	inWorld(t, brief, func(t *testing.T, w world) {
		a := w.Create("a")
		w.write(a, "uncommitted")
		for _, options := range []sandbox.BranchOptions{{Force: true}, {Force: true, Switch: true}} {
			w.Must(a.Branch(t.Context(), "main", options))
			w.holds(a, "uncommitted", "uncommitted")
		}
	})
}

func TestTheReflogAndUndropUndoADeletedBranch(t *testing.T) {
	inWorld(t, brief, func(t *testing.T, w world) {
		ctx, a := t.Context(), w.Create("a")
		root := a.Info().Head
		w.Must(a.Branch(ctx, "try", sandbox.BranchOptions{Switch: true}))
		first := w.commit(a)
		w.write(a, "tried")
		second := w.commit(a)
		w.Must(a.Checkout(ctx, "main", sandbox.CheckoutOptions{Force: true}))
		w.Must(a.DeleteBranch(ctx, "try"))
		planned, err := a.Unreached()
		w.Must(err)
		pruned, err := a.Prune(ctx)
		w.Must(err)
		if len(planned) != 2 || !slices.Equal(idsOf(planned), idsOf(pruned)) || len(a.Commits()) != 1 {
			t.Fatalf("prune planned %v and dropped %v", planned, pruned)
		}

		w.Restart()
		a = w.Get("a")
		names := map[cas.Hash]string{{}: "-", root: "root", first.ID: "first", second.ID: "second"}
		var lines []string
		for _, m := range a.Reflog() {
			lines = append(lines, fmt.Sprint(m.Action, " ", m.Ref, " ", names[m.From], " ", names[m.To]))
		}
		if want := []string{"delete try second -", "checkout HEAD second root", "commit HEAD first second", "commit try first second",
			"commit HEAD root first", "commit try root first", "branch try - root", "create HEAD - root", "create main - root"}; !slices.Equal(lines, want) {
			t.Fatalf("the reflog is %q", lines)
		}
		if back, err := a.Undrop(ctx, second.ID.String()); len(back) != 2 {
			t.Fatalf("got %v, %v", back, err)
		}
		w.Must(w.checkout(a, second.ID.String()))
		w.holds(a, "tried", "tried")
	})
}

// Whatever was dropped or removed since the last gc comes back whole.
func TestUndoAgainstAModel(t *testing.T) {
	for seed := range uint64(4) {
		inWorld(t, coretest.Options{}, func(t *testing.T, w world) {
			ctx, random, s := t.Context(), rand.New(rand.NewPCG(seed, 0)), w.Create("a")
			words, dropped := map[cas.Hash]string{}, map[cas.Hash]bool{}
			pick := func(wantDropped bool) (cas.Hash, bool) {
				ids := slices.DeleteFunc(slices.Collect(maps.Keys(words)), func(id cas.Hash) bool { return dropped[id] != wantDropped || id == s.Info().Head })
				slices.SortFunc(ids, func(a, b cas.Hash) int { return strings.Compare(words[a], words[b]) })
				if len(ids) == 0 {
					return cas.Hash{}, false
				}
				return ids[random.IntN(len(ids))], true
			}
			for step := range 40 {
				switch random.IntN(12) {
				case 0:
					w.remove(s)
					s = w.restore(s.ID(), "")
				case 1:
					w.Restart()
					s = w.Get("a")
				case 2:
					w.Must(errOf(w.Host.GC()))
					maps.DeleteFunc(words, func(id cas.Hash, _ string) bool { return dropped[id] })
					clear(dropped)
				case 3, 4, 5:
					if id, ok := pick(false); ok {
						w.Must(errOf(s.Drop(ctx, id.String())))
						dropped[id] = true
						time.Sleep(time.Millisecond)
					}
				case 6, 7:
					if id, ok := pick(true); ok {
						w.Must(errOf(s.Undrop(ctx, id.String())))
						delete(dropped, id)
						w.Must(w.fork(s, "proof", id.String()))
						w.holds(w.Get("proof"), words[id], words[id])
						w.Must(errOf(w.Get("proof").RemoveWith(ctx, sandbox.RemoveOptions{Purge: true})))
					}
				default:
					w.write(s, fmt.Sprint("word", step))
					words[w.commit(s).ID] = fmt.Sprint("word", step)
				}
				for id := range words {
					if (s.Kept(id) == nil) != dropped[id] {
						t.Fatalf("seed %d, step %d: %s should be dropped: %t", seed, step, words[id], dropped[id])
					}
				}
				if len(s.Dropped()) != len(dropped) {
					t.Fatalf("seed %d, step %d: %d are dropped, want %d", seed, step, len(s.Dropped()), len(dropped))
				}
			}
			synctest.Wait()
			w.Must(w.Host.Check())
		})
	}
}
