package cas

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"

	"harness/cas/internal/index"
)

func command(t tester, argv ...string) {
	t.Helper()
	if out, err := exec.Command(argv[0], argv[1:]...).CombinedOutput(); err != nil {
		t.Fatalf("%q: %v\n%s", argv, err, out)
	}
}

// copyStore gives what a kill would leave, if the store is open and idle.
func copyStore(t *testing.T, dir string) string {
	to := t.TempDir()
	command(t, "cp", "-a", "--sparse=always", dir+"/.", to)
	must(t, os.RemoveAll(filepath.Join(to, "reserve")))
	return to
}

// fingerprint changes with any file's name, length or time.
func fingerprint(t tester, dir string) map[string]string {
	files := map[string]string{}
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			files[path] = fmt.Sprint(info.Size(), info.ModTime())
		}
		return err
	}))
	return files
}

func wantRefusal(t tester, dir, path string) {
	t.Helper()
	before := fingerprint(t, dir)
	_, err := Open(dir)
	if wantKind(t, err, syscall.EIO); !strings.Contains(err.Error(), path) || !strings.Contains(err.Error(), "harness repair") {
		t.Fatalf("%q does not name %s and the repair", err, path)
	}
	if !maps.Equal(before, fingerprint(t, dir)) {
		t.Fatalf("the refusal has changed the store")
	}
}

func repair(t tester, dir string) Repaired {
	t.Helper()
	r, err := Repair(context.Background(), dir, RepairOptions{})
	must(t, err)
	return r
}

func reposOf(t tester, s *Store) []Repo {
	repos, err := s.Repos()
	must(t, err)
	return repos
}

func wantRepos(t *testing.T, dir string, want []Repo) {
	t.Helper()
	s := openStore(t, dir)
	if got := reposOf(t, s); !reflect.DeepEqual(got, want) {
		t.Fatalf("the repos are %v, want %v", got, want)
	}
	wantSound(t, s)
	collect(t, s)
	wantSound(t, s)
	must(t, s.Close())
}

// A past is a store at three times: closed, killed and closed again. The repo
// "gone" is deleted between the first two.
type past struct {
	early, killed, closed string
	repos                 []Repo // at the last two
}

func newPast(t *testing.T) past {
	p := past{closed: t.TempDir()}
	s := openStore(t, p.closed)
	keepBytes(t, s, "a", noise(1, 20*ChunkSize))
	keepBytes(t, s, "gone", noise(2, 20*ChunkSize))
	must(t, s.Close())
	p.early = copyStore(t, p.closed)

	s = openStore(t, p.closed)
	change(t, s, func(tx *Tx) { tx.SetNote("a", "first", []byte("the first note")) })
	change(t, s, func(tx *Tx) { tx.DeleteRepo("gone") })
	id, root := keepBytes(t, s, "b", bytes.Repeat([]byte("text that shrinks "), 3000))
	change(t, s, func(tx *Tx) {
		tx.SetRef("b", "main", id)
		tx.SetState("b", []byte("the last state"), []Root{root})
	})
	p.killed, p.repos = copyStore(t, p.closed), reposOf(t, s)
	must(t, s.Close())
	return p
}

func cutEnd(t tester, path string, n int64) {
	info, err := os.Stat(path)
	must(t, err)
	must(t, os.Truncate(path, info.Size()-n))
}

func TestAnIndexThatLostWritesIsRefusedAndRepaired(t *testing.T) {
	p := newPast(t)
	manifest := func(dir string) string { return filepath.Join(dir, indexFolder, "MANIFEST") }
	log := func(dir string) string { return onlyFile(t, filepath.Join(dir, indexFolder, "*.mem")) }
	for _, c := range []struct {
		name, from string
		damage     func(dir string) (named string)
	}{
		{"cut manifest", p.closed, func(dir string) string { cutEnd(t, manifest(dir), 1); return manifest(dir) }},
		{"cut manifest before a log", p.killed, func(dir string) string { cutEnd(t, manifest(dir), 1); return manifest(dir) }},
		{"no index", p.closed, func(dir string) string { must(t, os.RemoveAll(filepath.Join(dir, indexFolder))); return manifest(dir) }},
		{"old index", p.closed, func(dir string) string {
			must(t, os.RemoveAll(filepath.Join(dir, indexFolder)))
			command(t, "cp", "-a", filepath.Join(p.early, indexFolder), dir)
			return manifest(dir)
		}},
		{"another store's index", p.closed, func(dir string) string {
			must(t, os.RemoveAll(filepath.Join(dir, indexFolder)))
			command(t, "cp", "-a", filepath.Join(newPast(t).closed, indexFolder), dir)
			return filepath.Join(dir, indexFolder, "ID")
		}},
		{"flipped log", p.killed, func(dir string) string { flipAfter(t, log(dir), []byte("the first note"), 0); return log(dir) }},
		{"flipped end of log", p.killed, func(dir string) string { flipAfter(t, log(dir), []byte("the last state"), 0); return log(dir) }},
		{"no log", p.killed, func(dir string) string { must(t, os.Remove(log(dir))); return "*.mem" }},
		{"cut manifest and no journal", p.closed, func(dir string) string {
			cutEnd(t, manifest(dir), 1)
			must(t, errors.Join(os.Remove(filepath.Join(dir, index.JournalFile)), os.Remove(filepath.Join(dir, index.RosterFile))))
			return manifest(dir)
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			dir := copyStore(t, c.from)
			wantRefusal(t, dir, c.damage(dir))
			r := repair(t, dir)
			if r.Fault == nil || !exists(r.Aside) || len(r.Losses) > 0 || r.Doubtful != strings.Contains(c.name, "no journal") {
				t.Fatalf("the repair says %+v", r)
			}
			wantRepos(t, dir, p.repos)
		})
	}
}

func TestAWholeIndexMendsItsJournal(t *testing.T) {
	p := newPast(t)
	for name, damage := range map[string]func(path string){
		"deleted": func(path string) { must(t, os.Remove(path)) },
		"cut":     func(path string) { cutEnd(t, path, 1) },
		"flipped": func(path string) { flipAfter(t, path, []byte("the first note"), 0) },
		"old":     func(path string) { command(t, "cp", filepath.Join(p.early, index.JournalFile), path) },
		"foreign": func(path string) { command(t, "cp", filepath.Join(newPast(t).closed, index.JournalFile), path) },
	} {
		t.Run(name, func(t *testing.T) {
			dir := copyStore(t, p.killed)
			path := filepath.Join(dir, index.JournalFile)
			if name == "flipped" { // Check sees to what happens while the store is open.
				s := openStore(t, dir)
				damage(path)
				wantSound(t, s)
				must(t, s.Close())
			} else {
				damage(path)
				must(t, openStore(t, dir).Close())
			}
			must(t, os.RemoveAll(filepath.Join(dir, indexFolder)))
			if r := repair(t, dir); r.Doubtful {
				t.Fatal("the journal is still damaged")
			}
			wantRepos(t, dir, p.repos)
		})
	}
}

// Once a compaction has dropped a deletion, only the absence of the key tells of it.
func TestAnOldJournalAddsNothingToAWholeIndex(t *testing.T) {
	dir := t.TempDir()
	s := openStore(t, dir)
	keepBytes(t, s, "gone", noise(1, 20*ChunkSize))
	change(t, s, func(tx *Tx) { tx.SetNote("a", "deleted", nil) })
	must(t, s.Close())
	early := copyStore(t, dir)

	s = openStore(t, dir)
	change(t, s, func(tx *Tx) {
		tx.DeleteRepo("gone")
		tx.DeleteNote("a", "deleted")
	})
	collect(t, s)
	var want []Repo
	for n := range byte(7) { // Each leaves a table, and Badger merges five.
		change(t, s, func(tx *Tx) { tx.SetState("a", []byte{n}, nil) })
		must(t, s.db.Compact())
		want = reposOf(t, s)
		must(t, s.Close())
		s = openStore(t, dir)
	}
	must(t, s.Close())
	command(t, "cp", filepath.Join(early, index.JournalFile), filepath.Join(early, index.RosterFile), dir)
	t.Run("opened", func(t *testing.T) { wantRepos(t, copyStore(t, dir), want) })
	t.Run("repaired", func(t *testing.T) {
		if r := repair(t, dir); r.Fault != nil || r.Doubtful || !reflect.DeepEqual(r.Repos, want) {
			t.Fatalf("the repair says %+v, want the repos %v", r, want)
		}
	})
}

// The state is that of a kill between the roster and the journal, and then of a lost index.
func TestRepairTakesNoHalfOfAWriteFromTheRoster(t *testing.T) {
	dir := t.TempDir()
	s := openStore(t, dir)
	change(t, s, func(tx *Tx) { tx.SetState("old", []byte("old"), nil) })
	want, killed := reposOf(t, s), copyStore(t, dir)
	change(t, s, func(tx *Tx) {
		tx.DeleteRepo("old")
		tx.SetState("new", []byte("new"), nil)
	})
	command(t, "cp", filepath.Join(dir, index.RosterFile), killed)
	command(t, "rm", "-r", filepath.Join(killed, index.Folder))
	if r := repair(t, killed); !reflect.DeepEqual(r.Repos, want) {
		t.Fatalf("the repair says %+v, want the repos %v", r, want)
	}
}

func TestALostPackIsRefusedAlsoWhenTheJournalIsBehind(t *testing.T) {
	p := newPast(t)
	command(t, "cp", filepath.Join(p.early, index.JournalFile), p.killed)
	path := filepath.Join(p.killed, packFolder, "00000002.pack")
	must(t, os.Remove(path))
	wantRefusal(t, p.killed, path)
}

func TestRepairNeverBringsBackADeletedRepo(t *testing.T) {
	p := newPast(t)
	journal, err := os.ReadFile(filepath.Join(p.killed, index.JournalFile))
	must(t, err)
	deletion := bytes.LastIndex(journal, repoKey("gone"))
	flipped := slices.Clone(journal)
	flipped[deletion] ^= 1
	early, err := os.ReadFile(filepath.Join(p.early, index.JournalFile))
	must(t, err)
	for _, left := range [][]byte{journal[:deletion], flipped, early} {
		dir := copyStore(t, p.killed)
		must(t, errors.Join(os.RemoveAll(filepath.Join(dir, indexFolder)), os.WriteFile(filepath.Join(dir, index.JournalFile), left, 0o600)))
		r := repair(t, dir)
		if !r.Doubtful || r.Repos[0].Name != "a" || slices.ContainsFunc(r.Repos, func(r Repo) bool { return r.Name == "gone" }) {
			t.Fatalf("with %d bytes of the journal, the repair says %+v", len(left), r)
		}
		s := openStore(t, dir)
		_, err := s.ReadChunk(sha256.Sum256(noise(2, ChunkSize)))
		wantKind(t, err, syscall.ENOENT)
		wantSound(t, s)
	}
}

func TestTheJournalForgetsAndStaysSmall(t *testing.T) {
	dir := t.TempDir()
	s, path := openStore(t, dir), filepath.Join(dir, index.JournalFile)
	for n := range uint64(60) {
		change(t, s, func(tx *Tx) { tx.SetState("a", noise(n, 100<<10), nil) })
		if info, err := os.Stat(path); err != nil || info.Size() > 1400<<10 {
			t.Fatalf("with 100 KiB to keep, the journal has %d bytes: %v", info.Size(), err)
		}
	}
	change(t, s, func(tx *Tx) {
		id, err := tx.PutCommit(Commit{Message: "private"})
		must(t, err)
		tx.Keep("private", id)
		tx.SetNote("private", "private", nil)
	})
	change(t, s, func(tx *Tx) { tx.DeleteRepo("private") })
	collect(t, s)
	for _, name := range []string{index.JournalFile, index.RosterFile} {
		if text, err := os.ReadFile(filepath.Join(dir, name)); err != nil || bytes.Contains(text, []byte("private")) {
			t.Fatalf("after GC the %s still has what was deleted: %v", name, err)
		}
	}
}

func TestRepairNamesWhatIsLostAndKeepsTheRest(t *testing.T) {
	dir := t.TempDir()
	s, contents := openStore(t, dir), map[string][]byte{}
	var want []Loss
	for i, name := range []string{"chunk", "label", "length", "node", "offered"} {
		contents[name] = noise(uint64(i), 30*ChunkSize)
		id, root := keepBytes(t, s, name, contents[name])
		if lost := map[string]int64{"chunk": ChunkSize, "node": 8 * ChunkSize}[name]; lost > 0 {
			want = append(want, Loss{name, id, "disk", root, lost})
		}
	}
	must(t, s.Close())
	path := onlyFile(t, filepath.Join(dir, packFolder, "*"))
	first := func(name string) []byte { return contents[name][:ChunkSize] }
	inNode, offered := sha256.Sum256(first("node")), Hash(sha256.Sum256(first("offered")))
	flipAfter(t, path, first("chunk"), 5)
	flipAfter(t, path, first("label"), -5)
	flipAfter(t, path, first("length"), -1)
	flipAfter(t, path, inNode[:], 0)
	flipAfter(t, path, first("offered"), 5)

	r, err := Repair(t.Context(), dir, RepairOptions{Offered: func(o Object) bool { return o.Hash == offered }})
	if must(t, err); !slices.Equal(r.Losses, want) {
		t.Fatalf("the losses are %+v, want %+v", r.Losses, want)
	}
	s = openStore(t, dir)
	if _, err := s.objects.Read(subtree{hash: offered}.id(), new([ChunkSize]byte)); !isAbsent(err) {
		t.Fatalf("a chunk that a clone can fetch gives %v", err)
	}
	change(t, s, func(tx *Tx) { tx.SetState("node", nil, []Root{want[1].Root}) })
	for _, name := range []string{"chunk", "node", "offered"} {
		keepBytes(t, s, name, contents[name])
	}
	collect(t, s)
	wantSound(t, s)
}

func TestRepairGoesOnFromEveryStepOfItsLast(t *testing.T) {
	p := newPast(t)
	repaired := copyStore(t, p.closed)
	repair(t, repaired)
	names := []string{index.Folder, index.JournalFile, index.RosterFile}
	for renames := range 2*len(names) + 1 {
		dir := copyStore(t, p.closed)
		rebuilt := filepath.Join(dir, rebuiltFolder)
		must(t, os.Rename(copyStore(t, repaired), rebuilt))
		for i := range renames {
			if name := names[i/2]; i%2 == 0 {
				must(t, os.RemoveAll(filepath.Join(dir, name)))
			} else {
				must(t, os.Rename(filepath.Join(rebuilt, name), filepath.Join(dir, name)))
			}
		}
		wantRefusal(t, dir, rebuilt)
		repair(t, dir)
		wantRepos(t, dir, p.repos)
	}
}

func TestCheckSeesAnIndexThatDiffersFromItsJournal(t *testing.T) {
	dir := t.TempDir()
	s := openStore(t, dir)
	keepBytes(t, s, "a", noise(1, ChunkSize))
	must(t, s.Close())
	twin := copyStore(t, dir)
	for _, dir := range []string{dir, twin} {
		s := openStore(t, dir)
		change(t, s, func(tx *Tx) { tx.SetState("a", []byte(dir), nil) })
		must(t, s.Close())
	}
	command(t, "cp", filepath.Join(twin, index.JournalFile), dir)
	s = openStore(t, dir)
	_, checkErr := s.Check(t.Context())
	wantKind(t, checkErr, syscall.EIO)
	_, gcErr := s.GC(t.Context())
	wantKind(t, gcErr, syscall.EIO)
}
