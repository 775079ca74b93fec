package image

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantError checks an error's kind, and that it tells the user of each word.
func wantError(t *testing.T, err, kind error, words ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got %v, want an error of kind %q", err, kind)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q does not mention %q", err, word)
		}
	}
}

func wantFiles(t *testing.T, dir string, want ...string) {
	t.Helper()
	files, err := os.ReadDir(dir)
	check(t, err)
	var got []string
	for _, file := range files {
		got = append(got, file.Name())
	}
	if !slices.Equal(got, want) {
		t.Errorf("%s holds %q, want %q", dir, got, want)
	}
}

func newEntry(t *testing.T) entry {
	e, err := Cache{Dir: t.TempDir()}.entry("thing")
	check(t, err)
	return e
}

func fillWithFile(_ context.Context, b *build) (record, error) {
	return record{Digest: "d"}, os.WriteFile(filepath.Join(b.out, "file"), nil, 0o600)
}

func TestConcurrentUsersShareOneBuild(t *testing.T) {
	e := newEntry(t)
	var builds atomic.Int32
	var users sync.WaitGroup
	for range 8 {
		users.Go(func() {
			rec, err := e.ensure(t.Context(), func(ctx context.Context, b *build) (record, error) {
				builds.Add(1)
				return fillWithFile(ctx, b)
			})
			if err != nil || rec.Digest != "d" {
				t.Errorf("got %v, %v", rec, err)
			}
		})
	}
	users.Wait()
	if builds.Load() != 1 {
		t.Errorf("built %d times", builds.Load())
	}
	info, err := os.Stat(filepath.Join(e.dir, "file"))
	check(t, err)
	if info.Mode() != 0o644 {
		t.Errorf("the file has mode %v, which a confined VMM may not read", info.Mode())
	}
}

func TestFailedBuildLeavesOnlyItsLock(t *testing.T) {
	e := newEntry(t)
	_, err := e.ensure(t.Context(), func(ctx context.Context, b *build) (record, error) {
		rec, _ := fillWithFile(ctx, b)
		return rec, syscall.ENOSPC
	})
	wantError(t, err, syscall.ENOSPC, "thing")
	wantFiles(t, filepath.Dir(e.dir), filepath.Base(e.dir)+".lock")
}

func TestBuildClearsWhatKilledOnesLeft(t *testing.T) {
	e := newEntry(t)
	check(t, os.MkdirAll(e.dir+".build/123/out/half", 0o755))
	check(t, os.MkdirAll(e.dir+"/half-removed", 0o755))
	_, err := e.ensure(t.Context(), fillWithFile)
	check(t, err)
	wantFiles(t, e.dir, recordName, "file")
	wantFiles(t, filepath.Dir(e.dir), filepath.Base(e.dir), filepath.Base(e.dir)+".lock")
}

func TestWaitingIsAnnouncedAndEndsWithTheContext(t *testing.T) {
	e := newEntry(t)
	unlock, err := lock(t.Context(), e.dir+".lock", func() {})
	check(t, err)
	defer unlock()
	var progress strings.Builder
	e.progress = &progress
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = e.ensure(ctx, fillWithFile)
	wantError(t, err, context.Canceled)
	if !strings.HasPrefix(progress.String(), "thing: waiting") {
		t.Errorf("progress is %q", progress.String())
	}
}

func TestDamagedRecordNamesTheRemedy(t *testing.T) {
	e := newEntry(t)
	check(t, os.Mkdir(e.dir, 0o755))
	check(t, os.WriteFile(filepath.Join(e.dir, recordName), []byte("{"), 0o644))
	_, err := e.ensure(t.Context(), fillWithFile)
	wantError(t, err, syscall.EIO, "remove "+e.dir)
}

func TestDefaultDir(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", "/xdg")
	for override, want := range map[string]string{"": "/xdg/harness", "/elsewhere": "/elsewhere"} {
		t.Setenv("HARNESS_CACHE", override)
		if got, err := DefaultDir(); got != want || err != nil {
			t.Errorf("with HARNESS_CACHE=%q: got %q, %v, want %q", override, got, err, want)
		}
	}
}

func TestMissingProgramIsNamedWithItsPackage(t *testing.T) {
	absent := program{"harness-absent", "some-package"}
	wantError(t, require(dpkgDeb(), absent), syscall.ENOENT, absent.name, absent.pkg)
	wantError(t, run(t.Context(), absent.command(t.Context())), syscall.ENOENT, absent.name, absent.pkg)
}
