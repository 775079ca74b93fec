package cas

import (
	"bytes"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"harness/cas/internal/index"
)

// A platter remembers each file as of its last sync.
type platter struct {
	mu     sync.Mutex
	synced map[string][]byte
	syncs  int
	before func() // called at the start of each sync
}

func newPlatter() *platter { return &platter{synced: map[string][]byte{}} }

func (p *platter) sync(f *os.File) error {
	if p.before != nil {
		p.before()
	}
	content, err := os.ReadFile(f.Name())
	p.mu.Lock()
	defer p.mu.Unlock()
	p.synced[f.Name()] = content
	p.syncs++
	return err
}

// cutPower copies the files of one folder as a power loss might leave them:
// each sector that was written since its file's last sync is lost or not.
func (p *platter) cutPower(t tester, from, to string, survives func() bool) {
	const sector = 512
	p.mu.Lock()
	defer p.mu.Unlock()
	must(t, os.MkdirAll(to, 0o700))
	entries, err := os.ReadDir(from)
	must(t, err)
	for _, entry := range entries {
		path := filepath.Join(from, entry.Name())
		now, err := os.ReadFile(path)
		must(t, err)
		left := resized(p.synced[path], len(now))
		for off := 0; off < len(now); off += sector {
			if survives() {
				copy(left[off:], now[off:min(off+sector, len(now))])
			}
		}
		must(t, os.WriteFile(filepath.Join(to, entry.Name()), left, 0o600))
		p.synced[filepath.Join(to, entry.Name())] = left
	}
}

// crashCopy copies a running store without its unsynced pack bytes. The index
// is copied whole, which is the worst case: it must never be ahead of the packs.
func (p *platter) crashCopy(t testing.TB, dir string) string {
	to := t.TempDir()
	p.cutPower(t, filepath.Join(dir, packFolder), filepath.Join(to, packFolder), func() bool { return false })
	must(t, os.WriteFile(filepath.Join(to, formatFile), []byte(formatText), 0o600))
	command(t, "cp", filepath.Join(dir, index.JournalFile), filepath.Join(dir, index.RosterFile), to)
	must(t, os.CopyFS(filepath.Join(to, indexFolder), os.DirFS(filepath.Join(dir, indexFolder))))
	return to
}

func TestPowerLossAtEverySync(t *testing.T) {
	dir, disk := t.TempDir(), newPlatter()
	s, err := open(dir, disk.sync)
	must(t, err)
	acknowledged := map[Root][]byte{}
	var written [][]byte
	crash := func() {
		after, err := Open(disk.crashCopy(t, dir))
		must(t, err)
		for root, content := range acknowledged {
			wantContent(t, after, root, content)
		}
		// Whatever the index lists can be read, though no commit needs it.
		for _, chunk := range modelChunks(bytes.Join(written, nil)) {
			if _, err := after.ReadChunk(chunk.Hash); err != nil {
				wantKind(t, err, syscall.ENOENT)
			}
		}
		wantSound(t, after)
		collect(t, after)
		wantSound(t, after)
		must(t, errors.Join(after.Close(), os.RemoveAll(after.dir)))
	}
	disk.before = crash
	random := rand.New(rand.NewPCG(7, 7))
	for round := range uint64(3) {
		abandoned := s.Begin()
		content := noise(round, (1+random.IntN(100))*ChunkSize)
		written = append(written, content, noise(100+round, 50*ChunkSize))
		writeBytes(t, abandoned, written[len(written)-1])
		abandoned.Close()
		_, root := keepBytes(t, s, "a", content)
		acknowledged[root] = content
		crash()
		collect(t, s)
	}
	crash()
	disk.before = nil
	must(t, s.Close())
}

func TestSmallCommitSyncsOnePackAndTheJournal(t *testing.T) {
	disk := newPlatter()
	s, err := open(t.TempDir(), disk.sync)
	must(t, err)
	id, _ := keepBytes(t, s, "a", noise(1, 400*ChunkSize))
	change(t, s, func(tx *Tx) { tx.SetRef("a", "main", id) })
	if disk.syncs != 3 {
		t.Fatalf("a commit and a change of a ref synced packs and the journal %d times", disk.syncs)
	}
	must(t, s.Close())
}

func TestFailedSyncIsNeverForgotten(t *testing.T) {
	var failed atomic.Bool
	dir := t.TempDir()
	s, err := open(dir, func(*os.File) error {
		if failed.Swap(true) {
			return nil
		}
		return fs.ErrInvalid
	})
	must(t, err)
	for range 2 {
		tx := s.Begin()
		_, err := keepTree(tx, "a", Hash{}, writeBytes(t, tx, noise(1, ChunkSize)))
		wantKind(t, err, syscall.EIO)
		tx.Close()
	}
	wantKind(t, s.Close(), syscall.EIO)
	if repos, err := openStore(t, dir).Repos(); err != nil || len(repos) > 0 {
		t.Fatalf("the failed commits left %v, %v", repos, err)
	}
}

func TestOpensAfterCrashInsideBadger(t *testing.T) {
	dir := t.TempDir()
	s := openStore(t, dir)
	_, root := keepBytes(t, s, "a", []byte(strings.Repeat("kept ", 5000)))
	must(t, s.Close())
	for _, name := range []string{"00007.mem", "000007.vlog", "000099.sst"} {
		must(t, os.WriteFile(filepath.Join(dir, indexFolder, name), nil, 0o600))
	}
	wantContent(t, openStore(t, dir), root, []byte(strings.Repeat("kept ", 5000)))
}
