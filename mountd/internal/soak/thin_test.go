package soak

import (
	"bytes"
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"harness/cas"
)

// A thinning copies a store without the chunks of the guest's kernel and programs,
// which read as zeros in the copy. Every record is the daemon's own, but for the
// hashes in it.
type thinning struct {
	t       *testing.T
	from    *cas.Store
	tx      *cas.Tx
	keeps   func(tree string, chunk []byte) bool
	roots   map[cas.Root]cas.Root
	commits map[cas.Hash]cas.Hash
}

func thin(t *testing.T, from, to string, keeps func(tree string, chunk []byte) bool) {
	source, err := cas.Open(filepath.Join(from, "store"))
	must(t, err)
	target, err := cas.Open(filepath.Join(to, "store"))
	must(t, err)
	th := thinning{t, source, target.Begin(), keeps, map[cas.Root]cas.Root{}, map[cas.Hash]cas.Hash{{}: {}}}
	repos, err := source.Repos()
	must(t, err)
	for _, repo := range repos {
		th.repo(repo)
	}
	must(t, th.tx.Commit())
	th.tx.Close()
	must(t, target.Close())
	must(t, source.Close())
}

func (th thinning) repo(repo cas.Repo) {
	for _, id := range repo.Kept {
		th.tx.Keep(repo.Name, th.commit(id))
	}
	for name, id := range repo.Refs {
		th.tx.SetRef(repo.Name, name, th.commit(id))
	}
	// These are the places where a sandbox's record and a template's have trees.
	var record struct {
		Disk             cas.Root
		Paused, Snapshot struct{ Trees map[string]cas.Root }
	}
	must(th.t, json.Unmarshal(repo.State, &record))
	state := string(repo.State)
	var held []cas.Root
	for _, trees := range []map[string]cas.Root{{"disk": record.Disk}, record.Paused.Trees, record.Snapshot.Trees} {
		for name, root := range trees {
			if root.Size > 0 {
				held = append(held, th.tree(name, root))
				state = strings.ReplaceAll(state, root.Hash.String(), held[len(held)-1].Hash.String())
			}
		}
	}
	for old, id := range th.commits {
		state = strings.ReplaceAll(state, old.String(), id.String())
	}
	th.tx.SetState(repo.Name, []byte(state), held)
}

// commit needs the trees of dropped ancestors too, so no gc may have run.
func (th thinning) commit(id cas.Hash) cas.Hash {
	if copied, done := th.commits[id]; done {
		return copied
	}
	commit, err := th.from.Commit(id)
	must(th.t, err)
	commit.Parent = th.commit(commit.Parent)
	for name, root := range commit.Trees {
		commit.Trees[name] = th.tree(name, root)
	}
	th.commits[id], err = th.tx.PutCommit(commit)
	must(th.t, err)
	return th.commits[id]
}

func (th thinning) tree(name string, root cas.Root) cas.Root {
	if copied, done := th.roots[root]; done {
		return copied
	}
	tree := th.from.OpenTree(root)
	defer tree.Close()
	var kept []cas.Extent
	for chunk, err := range tree.Chunks(0) {
		must(th.t, err)
		content, err := th.from.ReadChunk(chunk.Hash)
		must(th.t, err)
		if th.keeps(name, content) {
			kept = append(kept, cas.Extent{Offset: chunk.Offset, Length: min(cas.ChunkSize, root.Size-chunk.Offset)})
		}
	}
	copied, err := th.tx.WriteTree(cas.Empty(root.Size), root.Size, tree, kept)
	must(th.t, err)
	th.roots[root] = copied
	return copied
}

// chunksOf returns the set of a file's blocks, the last one padded.
func chunksOf(data []byte) map[string]bool {
	chunks := map[string]bool{}
	for padded := bytes.NewBuffer(append(data, make([]byte, chunkSize-1)...)); padded.Len() >= chunkSize; {
		chunks[string(padded.Next(chunkSize))] = true
	}
	return chunks
}
