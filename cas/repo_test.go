package cas

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// historyModel checks repos, commit records and GC against maps.
type historyModel struct {
	dir     string
	store   *Store
	repos   map[string]Repo
	commits map[Hash]Commit // whose records GC has not had a chance to delete
	content map[Root][]byte
}

func sortedHashes(ids []Hash) []Hash {
	slices.SortFunc(ids, func(a, b Hash) int { return bytes.Compare(a[:], b[:]) })
	return slices.Compact(ids)
}

func (m *historyModel) kept() (ids []Hash) {
	for _, repo := range m.repos {
		ids = append(ids, repo.Kept...)
	}
	return sortedHashes(ids)
}

func (m *historyModel) Transact(t *rapid.T) {
	tx := m.store.Begin()
	defer tx.Close()
	repos, commits, known := maps.Clone(m.repos), maps.Clone(m.commits), m.kept()
	for range rapid.IntRange(1, 5).Draw(t, "changes") {
		name := rapid.SampledFrom([]string{"a", "ab", "b\x00/"}).Draw(t, "repo")
		ref := rapid.SampledFrom([]string{"", "main"}).Draw(t, "ref")
		id := rapid.SampledFrom(append(known, Hash{})).Draw(t, "commit")
		repo, exists := repos[name]
		repo = Repo{name, repo.State, maps.Collect(maps.All(repo.Refs)), slices.Clone(repo.Kept), maps.Clone(repo.Notes)}
		switch verb := rapid.SampledFrom(strings.Fields("commit keep ref state note unnote release unref delete")).Draw(t, "verb"); {
		case verb == "commit" || id.IsZero():
			content := slices.Concat(drawChunk(t), drawChunk(t), drawChunk(t))
			root := writeBytes(t, tx, content)
			c := Commit{id, time.Unix(int64(len(commits)), 5).UTC(), "\xff\n" + ref, map[string]Root{"disk": root}, []byte(name)}
			child, err := tx.PutCommit(c)
			must(t, err)
			commits[child], m.content[root], id, known = c, content, child, append(known, child)
			fallthrough
		case verb == "keep":
			tx.Keep(name, id)
			repo.Kept, exists = sortedHashes(append(repo.Kept, id)), true
		case verb == "ref":
			tx.SetRef(name, ref, id)
			repo.Refs[ref], exists = id, true
		case verb == "state":
			tx.SetState(name, id[:], nil)
			repo.State, exists = id[:], true
		case verb == "note":
			tx.SetNote(name, ref, id[:])
			repo.Notes, exists = maps.Collect(maps.All(repo.Notes)), true
			repo.Notes[ref] = id[:]
		case verb == "unnote":
			tx.DeleteNote(name, ref)
			if delete(repo.Notes, ref); len(repo.Notes) == 0 {
				repo.Notes = nil
			}
		case verb == "release":
			tx.Release(name, id)
			repo.Kept = append([]Hash(nil), slices.DeleteFunc(repo.Kept, func(h Hash) bool { return h == id })...)
		case verb == "unref":
			tx.DeleteRef(name, ref)
			delete(repo.Refs, ref)
		case verb == "delete":
			tx.DeleteRepo(name)
			exists = false
		}
		if repos[name] = repo; !exists {
			delete(repos, name)
		}
	}
	if rapid.IntRange(0, 4).Draw(t, "abandon") < 4 {
		must(t, tx.Commit())
		m.repos, m.commits = repos, commits
	}
}

func (m *historyModel) Collect(t *rapid.T) {
	garbage := measure(t, m.store).Garbage
	if freed := collect(t, m.store); freed != garbage {
		t.Fatalf("GC freed %d bytes of %d", freed, garbage)
	}
	heads, live, chunks := m.kept(), map[Hash]Commit{}, map[Hash]bool{}
	for _, id := range heads {
		for _, chunk := range modelChunks(m.content[m.commits[id].Trees["disk"]]) {
			chunks[chunk.Hash] = true
		}
	}
	if stats := m.store.Stats(); stats.Chunks != int64(len(chunks)) {
		t.Fatalf("%d chunks are needed, and GC left %+v", len(chunks), stats)
	}
	for _, repo := range m.repos {
		heads = slices.AppendSeq(heads, maps.Values(repo.Refs))
	}
	for _, id := range heads {
		for ; !id.IsZero(); id = m.commits[id].Parent {
			live[id] = m.commits[id]
		}
	}
	for id := range m.commits {
		if _, isLive := live[id]; !isLive {
			_, err := m.store.Commit(id)
			wantKind(t, err, syscall.ENOENT)
		}
	}
	m.commits = live
}

func (m *historyModel) Check(t *rapid.T) {
	if rapid.IntRange(0, 40).Draw(t, "reopen") == 33 {
		stats, err := m.store.Stats(), m.store.Close()
		must(t, err)
		if m.store, err = Open(m.dir); err != nil || m.store.Stats().Chunks > stats.Chunks {
			t.Fatalf("reopening failed or found more than %+v: %v", stats, err)
		}
	}
	repos, err := m.store.Repos()
	must(t, err)
	got := map[string]Repo{}
	for _, repo := range repos {
		got[repo.Name] = repo
	}
	if !reflect.DeepEqual(got, m.repos) {
		t.Fatalf("repos are %v, want %v", got, m.repos)
	}
	for id, want := range m.commits {
		if got, err := m.store.Commit(id); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("commit %s is %v, want %v: %v", id, got, want, err)
		}
	}
	for _, id := range m.kept() {
		root := m.commits[id].Trees["disk"]
		wantContent(t, m.store, root, m.content[root])
	}
}

func TestHistoryMatchesModel(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		s, err := Open(dir)
		must(t, err)
		m := &historyModel{dir, s, map[string]Repo{}, map[Hash]Commit{}, map[Root][]byte{}}
		defer func() { must(t, errors.Join(m.store.Close(), os.RemoveAll(dir))) }()
		t.Repeat(rapid.StateMachineActions(m))
	})
}

func TestLongHistoryIsForkedAndDeletedAtOnce(t *testing.T) {
	s := openStore(t, t.TempDir())
	var ids []Hash
	var head Hash
	for range 5 {
		change(t, s, func(tx *Tx) {
			for range 3000 {
				var err error
				head, err = tx.PutCommit(Commit{Parent: head})
				must(t, err)
				tx.Keep("a", head)
				ids = append(ids, head)
			}
		})
	}
	change(t, s, func(tx *Tx) {
		for _, id := range ids {
			tx.Keep("fork", id)
		}
		tx.DeleteRepo("a")
	})
	tooMany := s.Begin()
	for _, id := range ids {
		tooMany.Release("fork", id)
	}
	wantKind(t, tooMany.Commit(), syscall.E2BIG)
	tooMany.Close()
	collect(t, s)
	if repos, err := s.Repos(); err != nil || len(repos) != 1 || len(repos[0].Kept) != len(ids) {
		t.Fatalf("there are %d repos, or the fork lacks commits: %v", len(repos), err)
	}
	change(t, s, func(tx *Tx) { tx.DeleteRepo("fork") })
	collect(t, s)
	_, err := s.Commit(ids[0])
	wantKind(t, err, syscall.ENOENT)
}

func TestRefusedTransactionChangesNothing(t *testing.T) {
	s := openStore(t, t.TempDir())
	for i, c := range []struct {
		kind  syscall.Errno
		apply func(*Tx)
	}{
		{syscall.ENOENT, func(tx *Tx) { tx.Keep("a", Hash{1}) }},
		{syscall.ENOENT, func(tx *Tx) { tx.SetRef("a", "main", Hash{1}) }},
		{syscall.ENOENT, func(tx *Tx) { tx.SetState("a", nil, []Root{{Hash{1}, 1, 8}}) }},
		{syscall.EINVAL, func(tx *Tx) { tx.SetState("a", nil, []Root{Empty(-1)}) }},
		{syscall.E2BIG, func(tx *Tx) { tx.SetState("a", make([]byte, 1<<20), nil) }},
		{syscall.ENAMETOOLONG, func(tx *Tx) { tx.SetState(strings.Repeat("a", 5000), nil, nil) }},
		{syscall.EBADF, (*Tx).Close},
	} {
		tx := s.Begin()
		tx.SetState(fmt.Sprint("case", i), []byte("state"), nil)
		c.apply(tx)
		wantKind(t, tx.Commit(), c.kind)
		tx.Close()
	}
	if repos, err := s.Repos(); err != nil || len(repos) > 0 {
		t.Fatalf("refused transactions left %v, %v", repos, err)
	}
}
