package depot

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"harness/cas"
	"harness/fs"
	"harness/mountd/internal/feature/remote/bucket"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newStore(t *testing.T) *cas.Store {
	s, err := cas.Open(t.TempDir())
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

// A sender has one file, and its history.
type sender struct {
	*testing.T
	store   *cas.Store
	dir     string
	bucket  *bucket.Meter
	content []byte
	head    cas.Hash
}

// newSender's file is half noise, and half what compresses.
func newSender(t *testing.T, size int) *sender {
	s := &sender{T: t, store: newStore(t), dir: t.TempDir(), content: make([]byte, size)}
	b, _, err := bucket.Open(s.dir)
	must(t, err)
	s.bucket = &bucket.Meter{Bucket: b}
	_, _ = rand.NewChaCha8([32]byte{}).Read(s.content)
	for at := 0; at < size; at += 2 * cas.ChunkSize {
		clear(s.content[at+16 : at+cas.ChunkSize])
	}
	s.commit()
	return s
}

func (s *sender) commit() {
	tx, size := s.store.Begin(), int64(len(s.content))
	defer tx.Close()
	root, err := tx.WriteTree(cas.Empty(0), size, bytes.NewReader(s.content), []cas.Extent{{Length: size}})
	must(s, err)
	s.head, err = tx.PutCommit(cas.Commit{Parent: s.head, Time: time.Unix(1, 0), Trees: map[string]cas.Root{"file": root}})
	must(s, err)
	tx.Keep("repo", s.head)
	must(s, tx.Commit())
}

func (s *sender) load() *Catalog {
	c, err := Load(s.Context(), s.bucket, "")
	must(s, err)
	return c
}

// send returns how many bytes that took.
func (s *sender) send(to bucket.Writer) (int64, error) {
	before := s.bucket.Sent.Load()
	err := s.load().Send(s.Context(), to, "", Shipment{Store: s.store, Tips: []cas.Hash{s.head}, Whole: func(id cas.Hash) bool { return id == s.head }})
	return s.bucket.Sent.Load() - before, err
}

// receive fails the test if wrong bytes arrive.
func (s *sender) receive(into *cas.Store) error {
	c, tx := s.load(), into.Begin()
	defer tx.Close()
	commit, _, err := c.Commit(s.head)
	roots := []cas.Root{commit.Trees["file"]}
	if err == nil {
		err = tx.ReceiveNodes(s.Context(), c, roots, nil)
	}
	if err == nil {
		err = tx.ReceiveChunks(s.Context(), c, roots, nil)
	}
	if err != nil {
		return c.Blame(err)
	}
	tree := into.OpenTree(roots[0])
	defer tree.Close()
	if got, err := io.ReadAll(io.NewSectionReader(tree, 0, tree.Size())); !bytes.Equal(got, s.content) {
		s.Fatalf("other bytes arrived than were sent; %v", err)
	}
	return nil
}

// A filling takes only so many files.
type filling struct {
	bucket.Writer
	room atomic.Int64
}

func (f *filling) Put(ctx context.Context, key string, content []byte) error {
	if strings.HasPrefix(key, packFolder) && f.room.Add(-1) < 0 {
		return syscall.ENOSPC
	}
	return f.Writer.Put(ctx, key, content)
}

func TestOnlyWhatIsLackingTravels(t *testing.T) {
	s, other := newSender(t, 5*packBytes), newStore(t)
	full := &filling{Writer: s.bucket}
	full.room.Store(1)
	first, err := s.send(full)
	if _, _, listed := s.load().Commit(s.head); fs.Errno(err) != syscall.ENOSPC || listed == nil {
		t.Fatalf("a full depot gave %v, and lists the commit", err)
	}
	rest, err := s.send(s.bucket)
	must(t, err)
	if noise := int64(len(s.content) / 2); first < packBytes || first+rest > noise+noise/20 {
		t.Errorf("sent %d bytes and then %d, for %d of noise", first, rest, noise)
	}
	must(t, s.receive(other))

	s.content[12345]++
	s.commit()
	if sent, err := s.send(s.bucket); err != nil || sent > 2*cas.ChunkSize {
		t.Errorf("one changed chunk took %d bytes, %v", sent, err)
	}
	if sent, err := s.send(s.bucket); err != nil || sent != 0 {
		t.Errorf("nothing new took %d bytes, %v", sent, err)
	}
	before := s.bucket.Fetched.Load()
	s.load()
	indexes := s.bucket.Fetched.Load() - before
	must(t, s.receive(other))
	if fetched := s.bucket.Fetched.Load() - before - 2*indexes; fetched > 2*cas.ChunkSize {
		t.Errorf("one changed chunk took %d bytes to fetch", fetched)
	}
}

func TestADroppedCommitSendsNoData(t *testing.T) {
	s := newSender(t, 1<<20)
	dropped := s.head
	copy(s.content[cas.ChunkSize:], "overwritten")
	s.commit()
	_, err := s.send(s.bucket)
	must(t, err)
	commit, whole, err := s.load().Commit(dropped)
	if err != nil || whole || s.load().Offers(cas.Object{Level: 3, Hash: commit.Trees["file"].Hash}) {
		t.Errorf("the dropped commit is listed with %v, whole: %t", err, whole)
	}
}

func TestDamageIsNamedAndMended(t *testing.T) {
	for name, harm := range map[string]func(path string, content []byte) error{
		"flipped": func(path string, content []byte) error {
			content[len(content)/3] ^= 1
			return os.WriteFile(path, content, 0o600)
		},
		"cut": func(path string, content []byte) error { return os.Truncate(path, int64(len(content)/2)) },
	} {
		for _, folder := range []string{packFolder, indexFolder} {
			t.Run(name+" "+folder, func(t *testing.T) {
				s, other := newSender(t, 1<<20), newStore(t)
				_, err := s.send(s.bucket)
				must(t, err)
				files, _ := filepath.Glob(filepath.Join(s.dir, folder, "*"))
				content, err := os.ReadFile(files[0])
				must(t, err)
				must(t, harm(files[0], content))
				if err := s.receive(other); fs.Errno(err) != syscall.EIO || !strings.Contains(err.Error(), folder+"/"+filepath.Base(files[0])) {
					t.Fatalf("got %v", err)
				}
				must(t, os.Remove(files[0]))
				_, err = s.send(s.bucket)
				must(t, err)
				must(t, s.receive(other))
			})
		}
	}
}

// Deleting a file is what an error advises, whichever push it came from.
func TestAPushMendsOlderCommits(t *testing.T) {
	for _, folder := range []string{packFolder, indexFolder} {
		s := newSender(t, 1<<20)
		first, content := s.head, bytes.Clone(s.content)
		push := func() {
			must(t, s.load().Send(t.Context(), s.bucket, "", Shipment{Store: s.store, Tips: []cas.Hash{s.head}, Whole: func(cas.Hash) bool { return true }}))
		}
		push()
		files, err := filepath.Glob(filepath.Join(s.dir, folder, "*"))
		must(t, err)
		for range 2 {
			s.content[0]++
			s.commit()
			push()
		}
		for _, file := range files {
			must(t, os.Remove(file))
			push()
			old := *s
			old.head, old.content = first, content
			if err := old.receive(newStore(t)); err != nil {
				t.Errorf("after a push that followed the loss of a file in %s: %v", folder, err)
			}
		}
	}
}

func TestTheCacheStandsInForTheDepot(t *testing.T) {
	s, cache := newSender(t, 1<<20), t.TempDir()
	_, err := s.send(s.bucket)
	must(t, err)
	loaded, err := Load(t.Context(), s.bucket, cache)
	must(t, err)
	before := s.bucket.Fetched.Load()
	_, err = Load(t.Context(), s.bucket, cache)
	must(t, err)
	if recalled := Recall(s.bucket, cache); s.bucket.Fetched.Load() != before || len(recalled.places) != len(loaded.places) || len(loaded.places) == 0 {
		t.Errorf("%d objects were recalled of %d, after %d more bytes", len(recalled.places), len(loaded.places), s.bucket.Fetched.Load()-before)
	}
}

func FuzzIndex(f *testing.F) {
	f.Add(index{pack: cas.Hash{1}, objects: []listing{{key{1}, 41}}, commits: []record{{true, []byte("a record")}}}.encode())
	f.Fuzz(func(t *testing.T, content []byte) {
		if x, err := parseIndex(content); err == nil && !bytes.Equal(x.encode(), content) {
			t.Errorf("%x is read, and written as %x", content, x.encode())
		}
	})
}
