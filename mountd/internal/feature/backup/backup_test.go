package backup_test

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/gofrs/flock"

	"harness/cas"
	"harness/mountd/internal/core/coretest"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/backup"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/ops/opstest"
)

type env struct {
	*opstest.Env
	t   *testing.T
	dir string
}

func newEnv(t *testing.T) env {
	return env{opstest.New(t, ops.Limits{}), t, filepath.Join(t.TempDir(), "backup")}
}

func (e env) backUp() backup.Result {
	e.t.Helper()
	time.Sleep(30 * time.Millisecond) // A file of this tick is always copied again.
	result, err := e.Features.Backups.Run(e.t.Context(), e.dir, false)
	e.Must(err)
	return result
}

func (e env) refuses(dir string, kind syscall.Errno) {
	e.t.Helper()
	if _, err := e.Features.Backups.Run(e.t.Context(), dir, false); !errors.Is(err, kind) {
		e.t.Fatalf("a backup to %s gives %v, want %v", dir, err, kind)
	}
}

func (e env) put(name, content string) {
	path := filepath.Join(e.Host.Dir, name)
	e.Must(errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)))
}

func (e env) has(name string) string {
	content, _ := os.ReadFile(filepath.Join(e.dir, name))
	return string(content)
}

// open reads a copy of the backup.
func (e env) open() (store *cas.Store, home string) {
	e.t.Helper()
	e.Must(backup.CheckFinished(e.dir))
	home = e.t.TempDir()
	e.Must(exec.Command("cp", "-a", e.dir+"/.", home).Run())
	store, err := cas.Open(filepath.Join(home, "store"))
	e.Must(err)
	e.t.Cleanup(func() { e.Must(store.Close()) })
	if damage, err := store.Check(e.t.Context()); err != nil || len(damage) > 0 {
		e.t.Fatalf("check finds %v: %v", damage, err)
	}
	return store, home
}

func TestABackupHasAllThatIsStateAndIsPrivate(t *testing.T) {
	e := newEnv(t)
	e.Run(e.Create("box"), "echo printed")
	elsewhere := filepath.Join(t.TempDir(), "config")
	e.Must(errors.Join(os.WriteFile(elsewhere, []byte("linked"), 0o644), os.Symlink(elsewhere, filepath.Join(e.Host.Dir, "config.toml"))))
	for _, name := range []string{"a/new/feature", "workspaces/0123/ledger.db", "workspaces/0123/objects/ab", "scratch/x", "daemon.log", "damaged-1/x"} {
		e.put(name, name)
	}
	e.backUp()
	for name, want := range map[string]bool{"a/new/feature": true, "workspaces/0123/ledger.db": true, "workspaces/0123/objects/ab": true, "secrets/vault": true,
		"config.toml": true, "scratch/x": false, "daemon.log": false, "damaged-1/x": false, "store/reserve": false} {
		if got := e.has(name) != ""; got != want {
			t.Errorf("%s is in the backup: %t", name, got)
		}
	}
	e.Must(filepath.Walk(e.dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode()&(0o077|os.ModeSymlink) != 0 {
			t.Errorf("%s has the mode %s", path, info.Mode())
		}
		return err
	}))
	outputs, _ := filepath.Glob(filepath.Join(e.dir, "sandboxes/*/jobs/*/stdout"))
	if !slices.ContainsFunc(outputs, func(path string) bool { return e.has(strings.TrimPrefix(path, e.dir)) == "printed\n" }) {
		t.Errorf("none of %q has the job's output", outputs)
	}
	store, _ := e.open()
	want, err := e.Host.Store.Repos()
	e.Must(err)
	if got, err := store.Repos(); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("the backup has the repos %v, want %v: %v", got, want, err)
	}
}

func TestTheNextBackupCopiesWhatChanged(t *testing.T) {
	e := newEnv(t)
	large := strings.Repeat("x", 8<<20)
	for name, content := range map[string]string{"large": large, "gone/file": "x", "edited": "old", "kind/file": "x"} {
		e.put(name, content)
	}
	if first := e.backUp(); first.Copied != first.Size || first.Size < 8<<20 {
		t.Fatalf("the first backup says %+v", first)
	}
	e.Must(errors.Join(os.RemoveAll(filepath.Join(e.Host.Dir, "gone")), os.RemoveAll(filepath.Join(e.Host.Dir, "kind"))))
	e.put("edited", "new")
	e.put("kind", "now a file")
	if second := e.backUp(); second.Size-second.Copied < 8<<20 {
		t.Errorf("the second backup says %+v", second)
	}
	if e.has("large") != large || e.has("gone/file") != "" || e.has("edited") != "new" || e.has("kind") != "now a file" {
		t.Error("the second backup differs from the home")
	}
}

// The disk is written and stored in turns, as a commit does it. In each backup it
// must be as at one instant, and no older than when the backup began.
func TestADiskAndItsRecordAreOfOneInstant(t *testing.T) {
	const blocks = 16
	e := newEnv(t)
	type state struct {
		Base  cas.Root
		First uint64
	}
	store := e.Host.Store
	view, err := store.OpenView(cas.Empty(blocks*cas.ChunkSize), filepath.Join(e.Host.Dir, "disk"), 0)
	e.Must(err)
	defer view.Close()
	save := func() (err error) {
		var s state
		tx := store.Begin()
		defer tx.Close()
		if s.First, err = view.Seal(); err == nil {
			s.Base, err = view.WriteSealed(tx)
		}
		text, _ := json.Marshal(s)
		tx.SetState("disk", text, []cas.Root{s.Base})
		return errors.Join(err, tx.Commit(), view.Rebase(s.Base, s.First))
	}
	e.Must(save())
	var synced atomic.Uint64
	var writer sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	defer writer.Wait()
	defer stop()
	writer.Go(func() {
		for n := uint64(1); ctx.Err() == nil; n++ {
			_, err := view.WriteAt(binary.BigEndian.AppendUint64(nil, n), int64(n%blocks)*cas.ChunkSize)
			if err = errors.Join(err, view.Sync()); n%37 == 0 {
				err = errors.Join(err, save())
			}
			if err != nil {
				t.Error(err)
			}
			synced.Store(n)
		}
	})
	for range 4 {
		before := synced.Load()
		e.backUp()
		copied, home := e.open()
		repos, err := copied.Repos()
		var s state
		e.Must(errors.Join(err, json.Unmarshal(repos[0].State, &s)))
		disk, err := copied.OpenView(s.Base, filepath.Join(home, "disk"), s.First)
		e.Must(err)
		var numbers []uint64
		for block := range int64(blocks) {
			var b [8]byte
			_, err := disk.ReadAt(b[:], block*cas.ChunkSize)
			e.Must(err)
			numbers = append(numbers, binary.BigEndian.Uint64(b[:]))
		}
		if e.Must(disk.Close()); slices.Max(numbers) < before || slices.Max(numbers)-slices.Min(numbers) >= blocks {
			t.Fatalf("after write %d, the backup has the writes %v", before, numbers)
		}
	}
}

func TestABackupOverwritesNothingElse(t *testing.T) {
	e, other := newEnv(t), t.TempDir()
	e.Must(errors.Join(os.WriteFile(filepath.Join(other, "mine"), nil, 0o600), os.Symlink(e.Host.Dir, filepath.Join(other, "link"))))
	e.Features.Backups.Tree = filepath.Join(other, "tree")
	for dir, kind := range map[string]syscall.Errno{"relative": syscall.EINVAL, e.Host.Dir: syscall.EINVAL, e.Host.Dir + "/in": syscall.EINVAL,
		other + "/link/in": syscall.EINVAL, other + "/tree/in": syscall.EINVAL, other: syscall.ENOTEMPTY, other + "/mine": syscall.ENOTDIR} {
		e.refuses(dir, kind)
	}
	if entries, _ := os.ReadDir(other); len(entries) != 2 {
		t.Errorf("the refusals have left %v", entries)
	}
	project := t.TempDir()
	var settings sandbox.Settings
	settings.Workspace = project
	_, err := e.Host.Create(sandbox.Order{Name: "box", Shape: coretest.Shape(), Settings: settings})
	e.Must(err)
	e.refuses(filepath.Join(project, "backup"), syscall.EACCES)

	e.backUp()
	stranger := newEnv(t)
	stranger.refuses(e.dir, syscall.EEXIST)
	e.refuses(stranger.Host.Dir, syscall.ENOTEMPTY)
	daemon := flock.New(filepath.Join(e.dir, "lock"))
	e.Must(errors.Join(daemon.Lock(), backup.NoteOpened(e.dir)))
	if _, err := e.Features.Backups.Run(t.Context(), e.dir, true); !errors.Is(err, syscall.EBUSY) {
		t.Fatalf("a forced backup to a home in use gives %v", err)
	}
	e.Must(daemon.Close())
	e.refuses(e.dir, syscall.EEXIST)
	_, err = e.Features.Backups.Run(t.Context(), e.dir, true)
	e.Must(err)
	e.backUp()
}

func TestABackupLeavesWhatOthersPutBesideIt(t *testing.T) {
	e := newEnv(t)
	e.put("gone", "x")
	e.backUp()
	e.Must(errors.Join(os.Remove(filepath.Join(e.Host.Dir, "gone")),
		os.Mkdir(filepath.Join(e.dir, "photos"), 0o700), os.WriteFile(filepath.Join(e.dir, "photos/cat"), []byte("mine"), 0o600)))
	for range 2 {
		if e.backUp(); e.has("photos/cat") != "mine" || e.has("gone") != "" {
			t.Fatal("the backup has deleted what is not its own, or kept what its home has not")
		}
	}
	e.Must(errors.Join(backup.NoteOpened(e.dir), os.WriteFile(filepath.Join(e.dir, "made-there"), []byte("x"), 0o600)))
	_, err := e.Features.Backups.Run(t.Context(), e.dir, true)
	if e.Must(err); e.has("made-there") != "" {
		t.Fatal("a forced backup has kept a file of the home that it replaced")
	}
}

func TestAnInterruptedBackupLeavesTheLastOrIsRefused(t *testing.T) {
	e := newEnv(t)
	interrupt := func() {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := e.Features.Backups.Run(ctx, e.dir, false); !errors.Is(err, context.Canceled) {
			t.Fatalf("the backup ended with %v", err)
		}
	}
	e.put("file", "first")
	interrupt()
	if err := backup.CheckFinished(e.dir); err == nil || !strings.Contains(err.Error(), "harness backup") {
		t.Fatalf("a first backup that did not finish gives %v", err)
	}
	e.backUp()
	e.put("file", "second")
	interrupt()
	if e.open(); e.has("file") != "first" {
		t.Fatalf("the last backup now has %q", e.has("file"))
	}
}

func TestALostPackDoesNotReachTheBackup(t *testing.T) {
	e := newEnv(t)
	e.Create("box")
	e.backUp()
	pack := filepath.Join(e.Host.Dir, "store/packs/00000001.pack")
	e.Must(os.Rename(pack, pack+".away"))
	e.refuses(e.dir, syscall.EIO)
	e.Must(os.Rename(pack+".away", pack))
	e.open()
}

func TestARestoredHomeDoesNotPassForTheOriginal(t *testing.T) {
	e := newEnv(t)
	// restore gives another daemon all that tells which home it is.
	restore := func() env {
		restored := newEnv(t)
		restored.dir = e.dir
		restored.put("backup.json", e.has("backup.json"))
		restored.put("backup-id", e.has("backup-id"))
		if !backup.IsUnopened(restored.Host.Dir) {
			t.Fatal("a copy of the backup counts as opened")
		}
		e.Must(backup.NoteOpened(restored.Host.Dir))
		return restored
	}
	e.backUp()
	stale := restore()
	e.put("newer", "work")
	e.backUp()
	if stale.refuses(e.dir, syscall.EEXIST); e.has("newer") != "work" {
		t.Fatal("the refusal has changed the backup")
	}

	heir := restore()
	heir.backUp()
	heir.backUp()
	e.refuses(e.dir, syscall.EEXIST)
	_, err := e.Features.Backups.Run(t.Context(), e.dir, true)
	e.Must(err)
	heir.refuses(e.dir, syscall.EEXIST)

	// An older backup is restored in the original's own place.
	older := e.has("backup.json")
	e.backUp()
	e.put("backup.json", older)
	e.Must(backup.NoteOpened(e.Host.Dir))
	e.refuses(e.dir, syscall.EEXIST)
}
