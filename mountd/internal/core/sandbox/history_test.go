package sandbox_test

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"harness/guest"
	"harness/mountd/internal/core/coretest"
	"harness/mountd/internal/core/sandbox"
	"harness/vmm/inprocess"
)

func TestHistoryOutlastsItsSourceTheCollectorAndTheDaemon(t *testing.T) {
	inWorld(t, coretest.Options{}, func(t *testing.T, w world) {
		a := w.Create("a")
		w.write(a, "first")
		first := w.commit(a)
		w.write(a, "second")
		w.Must(w.fork(a, "b", ""))
		w.write(a, "third")
		w.Must(w.checkout(a, "main"))
		w.holds(a, "first", "first")
		w.Must(w.checkout(a, "-"))
		w.holds(a, "third", "third")

		w.Must(a.Remove(t.Context()))
		w.Must(errOf(w.Host.GC()))
		w.Restart()
		b := w.Get("b")
		w.holds(b, "second", "second")
		w.Must(w.checkout(b, first.ID.String()))
		w.holds(b, "first", "first")
		if name := w.Run(b, "hostname"); name != "b\n" {
			t.Errorf("the fork calls itself %q", name)
		}
		w.Must(w.Host.Check())
	})
}

func TestOnlyOneOfTwoCommitsOnTheSameHeadSucceeds(t *testing.T) {
	inWorld(t, coretest.Options{}, func(t *testing.T, w world) {
		s, trap := w.Create("a"), w.VMM.Hold(inprocess.Capture)
		options := sandbox.CommitOptions{IfHead: s.Info().Head.String()}
		commit := func() error { return errOf(s.Commit(t.Context(), options)) }
		first, second := start(commit), start(commit)
		trap.Release(nil)
		w.Must(<-first)
		w.fails(<-second, syscall.ESTALE)
	})
}

func TestAForkThatIsStartingHoldsUpNeitherItsSourceNorItsRemoval(t *testing.T) {
	inWorld(t, coretest.Options{}, func(t *testing.T, w world) {
		a := w.Create("a")
		w.write(a, "forked")
		trap := w.VMM.Hold(inprocess.Restore)
		forked := start(func() error { return w.fork(a, "b", "") })
		<-trap.Reached()
		w.write(a, "later")
		w.Must(a.Remove(t.Context()))
		w.Must(errOf(w.Host.GC()))
		trap.Release(nil)
		w.Must(<-forked)
		w.holds(w.Get("b"), "forked", "forked")
	})
}

func TestPeekingAtTheDiskWakesNothingAndLosesNothing(t *testing.T) {
	inWorld(t, coretest.Options{}, func(t *testing.T, w world) {
		s := w.Create("a")
		sees := func(word string) {
			t.Helper()
			commit, release, err := s.PeekDisk(t.Context())
			w.Must(err)
			defer release()
			disk := w.Host.Store.OpenTree(commit.Disk())
			defer disk.Close()
			data, err := io.ReadAll(io.NewSectionReader(disk, 0, 64<<10))
			if err != nil || !strings.Contains(string(data), word) {
				t.Fatalf("the disk lacks %q: %v", word, err)
			}
		}
		w.Run(s, "echo never-synced > /other")
		sees("never-synced")
		w.write(s, "in-a-pause")
		w.Must(s.Pause(t.Context()))
		sees("in-a-pause")
		w.shows(s, "paused ready")
		w.holds(s, "in-a-pause", "in-a-pause")
		w.write(s, "before-a-crash")
		sees("before-a-crash")
		w.PullPlug()
		w.holds(w.Get("a"), "lost", "before-a-crash")
	})
}

func TestASourceIsKeptUntilTheNextCommitOfTheSameDisk(t *testing.T) {
	inWorld(t, coretest.Options{}, func(t *testing.T, w world) {
		s, source := w.Create("a"), sandbox.Source{ID: w.Create("b").Info().Head}
		generation := s.Info().Generation
		w.Must(s.Pause(t.Context()))
		w.Must(s.AddSource(t.Context(), source, generation))
		w.Must(w.checkout(s, "main"))
		w.fails(s.AddSource(t.Context(), source, generation), syscall.ESTALE)
		w.Must(w.checkout(s, "-"))
		if first, second := w.commit(s).Sources(), w.commit(s).Sources(); len(first) != 1 || first[0].ID != source.ID || len(second) != 0 {
			t.Errorf("the commits have the sources %v and %v", first, second)
		}
	})
}

// A diary notes the hooks that it hears, and saves the name of each sandbox in its commits.
type diary struct {
	sandbox.NoHooks
	mu    sync.Mutex
	lines []string
}

func (*diary) Name() string { return "diary" }

func (d *diary) note(s sandbox.Handle, what string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.lines = append(d.lines, s.Name()+" "+what)
}

func (d *diary) Connect(_ context.Context, s sandbox.Handle, _ *guest.Client) { d.note(s, "connect") }
func (d *diary) Pausing(_ context.Context, s sandbox.Handle, _ *guest.Client) { d.note(s, "pausing") }
func (d *diary) Removing(s sandbox.Handle)                                    { d.note(s, "removing") }
func (d *diary) Removed(s sandbox.Handle)                                     { d.note(s, "removed") }
func (d *diary) Restored(s sandbox.Handle)                                    { d.note(s, "restored") }
func (d *diary) Inherit(fork, _ sandbox.Handle) error                         { d.note(fork, "inherit"); return nil }

func (d *diary) Forget(id string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.lines = append(d.lines, "forget "+id)
	return nil
}

func (d *diary) Save(s sandbox.Handle) (sandbox.HostState, func(), error) {
	page := io.NewSectionReader(strings.NewReader(s.Name()), 0, int64(len(s.Name())))
	return sandbox.HostState{"page": page}, func() { d.note(s, "saved") }, nil
}

func (d *diary) Rewind(s sandbox.Handle, move sandbox.Move) (err error) {
	var page []byte
	if saved := move.State["page"]; saved != nil {
		page, err = io.ReadAll(saved)
	}
	d.note(s, fmt.Sprintf("rewind %q", page))
	return err
}

func TestExtensionsHearOfEachStepInOrder(t *testing.T) {
	d := &diary{}
	inWorld(t, withExtension(d), func(t *testing.T, w world) {
		heard := func(want ...string) {
			t.Helper()
			if !slices.Equal(d.lines, want) {
				t.Errorf("heard %q, want %q", d.lines, want)
			}
			d.lines = nil
		}
		a := w.Create("a")
		heard(`a rewind ""`, "a connect")
		w.Must(a.Pause(t.Context()))
		w.Must(a.Resume(t.Context()))
		heard("a pausing", "a saved")
		w.Must(w.fork(a, "b", ""))
		heard("b inherit", "a saved", `b rewind "a"`, "b connect")
		w.Must(w.checkout(w.Get("b"), "main"))
		heard("b saved", `b rewind "a"`, "b connect")
		w.Must(a.Remove(t.Context()))
		heard("a removing", "a removed")
		again, err := w.Host.Restore(t.Context(), a.ID(), "again")
		w.Must(err)
		heard("again restored")
		w.Must(errOf(again.RemoveWith(t.Context(), sandbox.RemoveOptions{Purge: true})))
		heard("again removing", "again removed", "forget "+a.ID())
	})
}
