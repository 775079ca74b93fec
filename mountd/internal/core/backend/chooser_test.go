package backend

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"harness/fs"
	"harness/vmm"
)

func TestOrderOfPreference(t *testing.T) {
	for _, c := range []struct {
		title, name string
		host        *madeUpHost
		want        kind
		boots       []kind
	}{
		{"all work", "", &madeUpHost{}, onFirecracker(), kinds()[:1]},
		{"qemu by name", "qemu", &madeUpHost{}, onKVM(), kinds()[1:2]},
		{"firecracker fails", "", &madeUpHost{outcomes: map[kind]error{onFirecracker(): syscall.EIO}}, onKVM(), kinds()[:2]},
		{"KVM boots nothing", "", &madeUpHost{outcomes: silentKVM()}, emulated(), kinds()[:2]},
		{"no KVM", "", &madeUpHost{kvm: syscall.ENODEV}, emulated(), nil},
	} {
		t.Run(c.title, func(t *testing.T) {
			w := newWorld(t)
			w.madeUpHost = c.host
			w.put(t, "firecracker", "1.16.1")
			for range 2 {
				if got := w.choose(t, c.name); got != c.want || !slices.Equal(w.boots, c.boots) {
					t.Fatalf("chose %v after booting %v, want %v after %v", got, w.boots, c.want, c.boots)
				}
			}
		})
	}
}

func TestANamedBackendIsNeverSwapped(t *testing.T) {
	w := newWorld(t)
	_, err := w.chooser().Backend(t.Context(), "firecracker")
	wantError(t, err, "where KVM works, run harness setup")

	w.put(t, "firecracker", "1.16.1")
	w.outcomes = silentKVM()
	_, err = w.chooser().Backend(t.Context(), "firecracker")
	wantError(t, err, "did not answer")
	if fs.Errno(err) != syscall.ENOTSUP {
		t.Errorf("kind %v, want ENOTSUP", fs.Errno(err))
	}

	w.opts.Settings["firecracker"] = filepath.Join(w.path, "absent")
	_, err = w.chooser().Backend(t.Context(), "firecracker")
	wantError(t, err, w.opts.Settings["firecracker"])

	if _, err = w.chooser().Backend(t.Context(), "xen"); fs.Errno(err) != syscall.EINVAL {
		t.Errorf("an unknown name gave %v, want EINVAL", err)
	}
}

func TestEveryReasonIsGivenWhenNothingWorks(t *testing.T) {
	w := newWorld(t)
	w.kvm = errors.New("no such device")
	t.Setenv("PATH", t.TempDir())
	_, err := w.chooser().Backend(t.Context(), "")
	wantError(t, err, "Firecracker: no such device; QEMU on KVM: no such device; emulated QEMU: qemu-system-x86_64 is not on PATH")
}

func TestOnlyASureFailureStands(t *testing.T) {
	for _, c := range []struct {
		title  string
		host   *madeUpHost
		limit  time.Duration
		stands bool
	}{
		{"silent on an idle host", &madeUpHost{outcomes: silentKVM()}, patientLimit, true},
		{"silent on a busy host", &madeUpHost{outcomes: silentKVM(), loaded: true}, patientLimit, false},
		{"silent with no help from the CPU", &madeUpHost{outcomes: silentKVM(), loaded: true, unassisted: true}, briefLimit, true},
		{"a crash", &madeUpHost{outcomes: map[kind]error{onKVM(): syscall.ENOMEM}}, patientLimit, false},
	} {
		t.Run(c.title, func(t *testing.T) {
			w := newWorld(t)
			w.madeUpHost = c.host
			synctest.Test(t, func(t *testing.T) {
				if got := w.choose(t, ""); got != emulated() || w.limits[0] != c.limit {
					t.Fatalf("chose %v after waiting %v, want emulation after %v", got, w.limits, c.limit)
				}
				w.outcomes = nil
				if got := w.choose(t, ""); got != emulated() {
					t.Fatal("the failure was forgotten at once")
				}
				time.Sleep(doubtLasts + time.Second)
				if got := w.choose(t, ""); (got == emulated()) != c.stands {
					t.Fatalf("later chose %v", got)
				}
			})
		})
	}
}

func TestWhatRenewsAVerdict(t *testing.T) {
	for title, change := range map[string]func(*testing.T, *world){
		"another binary": func(t *testing.T, w *world) { w.put(t, "qemu-system-x86_64", "10.0.0") },
		"another CPU":    func(_ *testing.T, w *world) { w.unassisted = true },
		"asking again":   func(t *testing.T, w *world) { w.chooser().Trials(t.Context(), true) },
		"a torn file": func(t *testing.T, w *world) {
			paths, _ := filepath.Glob(filepath.Join(w.opts.Cache.Dir, "trials", "*"))
			if err := os.Truncate(paths[0], 5); err != nil {
				t.Fatal(err)
			}
		},
	} {
		t.Run(title, func(t *testing.T) {
			w := newWorld(t)
			w.outcomes = silentKVM()
			w.choose(t, "")
			w.outcomes = nil
			change(t, w)
			if got := w.choose(t, ""); got != onKVM() {
				t.Fatalf("chose %v", got)
			}
		})
	}
}

func TestNoVerdictWithoutAFairTrial(t *testing.T) {
	w := newWorld(t)
	w.outcomes = map[kind]error{onKVM(): fmt.Errorf("%w: no kernel", errUntried)}
	_, err := w.chooser().Backend(t.Context(), "")
	wantError(t, err, "no kernel")

	w.outcomes = silentKVM()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := w.chooser().Backend(ended, ""); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v, want the context's error", err)
	}

	w.outcomes = nil
	if got := w.choose(t, ""); got != onKVM() {
		t.Fatalf("chose %v", got)
	}
}

func TestConcurrentCallersShareOneTrial(t *testing.T) {
	w := newWorld(t)
	c := w.chooser()
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			if _, err := c.Backend(t.Context(), ""); err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	if len(w.boots) != 1 {
		t.Fatalf("booted %v", w.boots)
	}
}

func TestTrialsBootEmulationToo(t *testing.T) {
	w := newWorld(t)
	w.outcomes = map[kind]error{emulated(): errors.New("no microvm")}
	trials := w.chooser().Trials(t.Context(), false)
	if len(trials) != 3 || trials[1] != (Trial{Name: "qemu", Accel: "kvm"}) {
		t.Fatalf("got %v", trials)
	}
	wantError(t, trials[0].Err, "not installed")
	wantError(t, trials[2].Err, "no microvm")
}

func TestForFindsWhatACommitNeeds(t *testing.T) {
	w := newWorld(t)
	w.opts.Settings["firecracker"] = w.put(t, "configured", "1.18.0")
	w.put(t, "firecracker", "1.17.0")
	c := w.chooser()
	writeBinary(t, c.installed(onFirecracker().driver(), "1.16.2"), "1.16.2")

	for _, from := range []vmm.Platform{
		{VMM: "firecracker", Accel: "kvm", Version: "1.18.0"},
		{VMM: "firecracker", Accel: "kvm", Version: "1.17.0"},
		{VMM: "firecracker", Accel: "kvm", Version: "1.16.2"},
		{VMM: "qemu", Accel: "tcg", Version: "7.2.0"},
	} {
		if b, err := c.For(t.Context(), from); err != nil || b.Platform() != from {
			t.Errorf("For(%v) = %v, %v", from, b, err)
		}
	}

	w.outcomes = silentKVM()
	for words, from := range map[string]vmm.Platform{
		"1.16.3":           {VMM: "firecracker", Accel: "kvm", Version: "1.16.3"},
		"another CPU":      {VMM: "firecracker", Accel: "kvm", Version: "1.18.0", CPU: "another CPU"},
		"did not answer":   {VMM: "qemu", Accel: "kvm", Version: "7.2.0"},
		"no such back end": {VMM: "xen", Accel: "kvm"},
	} {
		_, err := c.For(t.Context(), from)
		wantError(t, err, words)
	}
}

func TestWhatSharesTheKernelRunsOnlyWhatNamesIt(t *testing.T) {
	w := newWorld(t)
	runtime := w.put(t, "runc", "1.0")
	w.opts.Settings["container_runtime"] = runtime
	if got := w.choose(t, "docker"); got != (kind{"container", vmm.Native}) || !SharesKernel("docker") || SharesKernel("qemu") {
		t.Errorf("chose %v", got)
	}
	_, err := w.chooser().For(t.Context(), vmm.Platform{VMM: "container", Accel: vmm.Native, Version: "1.0"})
	wantError(t, err, "no such back end")
	t.Setenv("PATH", t.TempDir())
	_, err = w.chooser().Backend(t.Context(), "")
	wantError(t, err, "no back end works here")
}

func TestABackendThatCannotRestoreIsPassedOver(t *testing.T) {
	for words, failure := range map[string]error{
		"booted, but its capture failed: no room": lateError{"capture", errors.New("no room")},
		"booted, but its restore did not finish":  lateError{"restore", context.DeadlineExceeded},
	} {
		w := newWorld(t)
		w.put(t, "firecracker", "1.16.1")
		w.outcomes = map[kind]error{onFirecracker(): failure}
		if got := w.choose(t, ""); got != onKVM() {
			t.Errorf("chose %v", got)
		}
		wantError(t, w.chooser().Trials(t.Context(), false)[0].Err, words)
	}
}

func TestAVerdictOnABootAloneIsNotTrusted(t *testing.T) {
	w := newWorld(t)
	found, err := w.chooser().find(t.Context(), onKVM())
	if err != nil {
		t.Fatal(err)
	}
	key := sha256.Sum256([]byte(found.key + " {VMM:qemu Version:7.2.0 Accel:kvm Layout:0 CPU: HostKernel:} true"))
	if err := remember(filepath.Join(w.opts.Cache.Dir, "trials", fmt.Sprintf("qemu-kvm-%x.json", key[:12])), verdict{}); err != nil {
		t.Fatal(err)
	}
	w.outcomes = map[kind]error{onKVM(): lateError{"restore", syscall.EIO}}
	if got := w.choose(t, ""); got != emulated() {
		t.Errorf("chose %v", got)
	}
}
