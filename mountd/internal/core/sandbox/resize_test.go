package sandbox_test

import (
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"harness/mountd/internal/core/coretest"
	"harness/mountd/internal/core/job"
	"harness/mountd/internal/core/sandbox"
	"harness/vmm/inprocess"
)

func usual() sandbox.Size  { return sandbox.SizeOf(coretest.Shape()) }
func larger() sandbox.Size { return sandbox.Size{CPUs: 2, Memory: 2 * small, Disk: 64 << 20} }

// resize also sets a timeout, which must come and go with the size.
func (w world) resize(s *sandbox.Sandbox, to sandbox.Size) (sandbox.Resized, error) {
	return s.Reshape(w.t.Context(), func(settings *sandbox.Settings, size *sandbox.Size) error {
		settings.Timeout, *size = 100*time.Hour, to
		return nil
	})
}

func (w world) hasSize(s *sandbox.Sandbox, want sandbox.Size) {
	w.t.Helper()
	if got := sandbox.SizeOf(s.Info().Shape); got != want {
		w.t.Fatalf("%s has the size %+v, want %+v", s.Name(), got, want)
	}
}

func (w world) sleeper(s *sandbox.Sandbox) *job.Job {
	w.t.Helper()
	j, err := s.Run(map[job.Input][]byte{job.Cmd: []byte("sleep 100000")}, job.Options{}, nil)
	w.Must(err)
	w.shows(s, "running ready")
	return j
}

func (w world) jobIs(j *job.Job, want job.Phase) {
	w.t.Helper()
	if got := j.Status(); got.Phase != want {
		w.t.Fatalf("job %s is %s, want %v", j.Name(), got, want)
	}
}

func TestAResizeCanBeUndoneFromEveryState(t *testing.T) {
	for state, memory := range map[string]string{"running": "new", "paused": "new", "stopped": "lost"} {
		t.Run(state, func(t *testing.T) {
			inWorld(t, coretest.Options{Staging: true}, func(t *testing.T, w world) {
				s := w.Create("box")
				w.write(s, "old")
				old := w.commit(s)
				w.write(s, "new")
				switch state {
				case "paused":
					w.Must(s.Pause(t.Context()))
				case "stopped":
					w.Must(s.Stop(t.Context()))
				}
				resized, err := w.resize(s, larger())
				w.Must(err)
				if live := state != "stopped"; resized.Booted != live || resized.HasMemory != live || s.BeforeResize().ID != resized.Saved {
					t.Fatalf("it says %+v", resized)
				}
				if info := s.Info(); info.Head != old.ID || info.Branch != "main" || info.Crash != nil || (info.State == sandbox.Stopped) != (state == "stopped") {
					t.Fatalf("it left %+v", info)
				}
				w.Restart()
				s = w.Get("box")
				w.Must(s.Start(t.Context()))
				w.hasSize(s, larger())
				w.holds(s, "lost", "new")
				w.write(s, "large")
				large := w.commit(s)
				if large.Parent != old.ID || large.Disk().Size != larger().Disk {
					t.Fatalf("the next commit has the parent %s and a disk of %d", large.Parent, large.Disk().Size)
				}

				w.Must(w.checkout(s, "-"))
				w.hasSize(s, usual())
				w.holds(s, memory, "new")
				w.Must(w.checkout(s, "main"))
				w.hasSize(s, larger())
				w.holds(s, "large", "large")
				w.Must(w.checkout(s, old.ID.String()))
				w.hasSize(s, usual())
				w.holds(s, "old", "old")
				w.hasMachines(1)
			})
		})
	}
}

func TestTheJobsThatAResizeEndsComeBack(t *testing.T) {
	inWorld(t, coretest.Options{}, func(_ *testing.T, w world) {
		s := w.Create("box")
		j := w.sleeper(s)
		w.Must(errOf(w.resize(s, usual())))
		w.jobIs(j, job.Running)
		w.Must(errOf(w.resize(s, larger())))
		w.jobIs(j, job.Lost)
		w.Must(w.checkout(s, "-"))
		w.shows(s, "running ready")
		w.jobIs(j, job.Running)
	})
}

func TestASizeThatIsRefusedLeavesTheSandboxAsItWas(t *testing.T) {
	inWorld(t, withMemory(3*small), func(t *testing.T, w world) {
		shape := coretest.Shape()
		shape.Disk = 32 << 20
		s, err := w.Host.Create(sandbox.Order{Name: "box", Shape: shape})
		w.Must(err)
		w.Create("other")
		w.write(s, "word")
		j, before := w.sleeper(s), s.Info()
		refused := func(to sandbox.Size, want error) {
			t.Helper()
			w.fails(errOf(w.resize(s, to)), want)
			w.shows(s, "running ready")
			w.hasSize(s, sandbox.SizeOf(shape))
			w.holds(s, "word", "word")
			w.jobIs(j, job.Running)
			w.hasMachines(2)
			if now := s.Info(); now.Generation != before.Generation || now.Settings.Timeout != 0 || len(s.Commits()) != 1 {
				t.Fatalf("it left %+v, and %d commits", now, len(s.Commits()))
			}
		}
		refused(sandbox.Size{CPUs: 0, Memory: small, Disk: shape.Disk}, syscall.EINVAL)
		refused(sandbox.Size{CPUs: 1, Memory: small / 2, Disk: shape.Disk}, syscall.EINVAL)
		refused(sandbox.Size{CPUs: 1, Memory: small, Disk: shape.Disk / 2}, syscall.EINVAL)
		refused(sandbox.Size{CPUs: 1, Memory: 3 * small, Disk: shape.Disk}, syscall.EDQUOT)
		for _, step := range []inprocess.Step{inprocess.Capture, inprocess.Boot} {
			w.VMM.Fail(step, errInjected)
			refused(larger(), errInjected)
		}

		// What it had reserved is free again, and what it takes is counted.
		w.Must(w.Create("third").Remove(t.Context()))
		w.Must(errOf(w.resize(s, larger())))
		w.fails(w.tryCreate("third", small), syscall.EDQUOT)
	})
}

func TestABootThatFailsAfterTheTrialCanBeUndone(t *testing.T) {
	inWorld(t, coretest.Options{}, func(_ *testing.T, w world) {
		s := w.Create("box")
		w.write(s, "word")
		w.VMM.Fail(inprocess.Boot, nil)
		w.VMM.Fail(inprocess.Boot, errInjected)
		w.fails(errOf(w.resize(s, larger())), errInjected)
		w.Must(w.checkout(s, "-"))
		w.hasSize(s, usual())
		w.holds(s, "word", "word")
	})
}

// crashHere returns a function that restarts the host on its home as it is now.
func (w world) crashHere() (restart func()) {
	home, copied := w.Host.Dir, filepath.Join(w.t.TempDir(), "home")
	w.Must(filepath.WalkDir(home, func(path string, entry os.DirEntry, err error) error {
		to := filepath.Join(copied, path[len(home):])
		if err != nil || entry.IsDir() {
			return os.Mkdir(to, 0o700)
		}
		return copySparse(path, to)
	}))
	return func() {
		w.RestartAfter(func() {
			w.Must(os.RemoveAll(home))
			w.Must(os.Rename(copied, home))
		})
	}
}

func copySparse(from, to string) error {
	const seekData, seekHole = 3, 4
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.Create(to)
	if err != nil {
		return err
	}
	defer target.Close()
	for end := int64(0); ; {
		start, err := source.Seek(end, seekData)
		if err != nil {
			size, _ := source.Seek(0, io.SeekEnd)
			return target.Truncate(size)
		}
		end, _ = source.Seek(start, seekHole)
		if _, err := io.Copy(io.NewOffsetWriter(target, start), io.NewSectionReader(source, start, end-start)); err != nil {
			return err
		}
	}
}

func TestACrashInAResizeLeavesTheOldOrTheNew(t *testing.T) {
	for _, during := range []string{"trial", "boot"} {
		t.Run(during, func(t *testing.T) {
			inWorld(t, coretest.Options{}, func(_ *testing.T, w world) {
				s := w.Create("box")
				w.write(s, "word")
				if during == "boot" {
					w.VMM.Fail(inprocess.Boot, nil)
				}
				trap := w.VMM.Hold(inprocess.Boot)
				done := start(func() error { return errOf(w.resize(s, larger())) })
				<-trap.Reached()
				restart := w.crashHere()
				trap.Release(nil)
				w.Must(<-done)
				restart()
				s = w.Get("box")
				w.shows(s, "running ready")
				if during == "boot" {
					w.hasSize(s, larger())
					w.holds(s, "lost", "word")
					w.Must(w.checkout(s, "-"))
				}
				w.hasSize(s, usual())
				w.holds(s, "word", "word")
			})
		})
	}
}
