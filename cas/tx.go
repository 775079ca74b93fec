package cas

import (
	"cmp"
	"crypto/sha256"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"harness/cas/internal/fault"
	"harness/cas/internal/index"
)

const maxName = 4096

// A Tx stores trees and commits, and changes repos all at once. Whatever it
// writes, finds already stored or builds on is safe from GC until Close. A
// repo comes to exist with the first thing that is set or kept in it. The
// methods that return no error leave theirs to Commit.
type Tx struct {
	store    *Store
	addsData atomic.Bool
	written  atomic.Pointer[chunkSet] // of its first large tree

	mu      sync.Mutex
	closed  bool
	err     error
	trees   map[Root]bool // pinned
	held    []Hash        // pinned commit records
	commits map[Hash]Commit
	repos   map[string]*repoChange
}

// A repoChange is what a Tx does to one repo.
type repoChange struct {
	deleted bool           // first, that is
	members []index.Change // their keys lack the repo's prefix
}

// Begin starts a transaction, which must be closed.
func (s *Store) Begin() *Tx {
	return &Tx{store: s, trees: map[Root]bool{}, commits: map[Hash]Commit{}, repos: map[string]*repoChange{}}
}

// Close drops what was not committed. It may be called more than once.
func (tx *Tx) Close() {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	for root := range tx.trees {
		tx.store.pins.removeTree(root)
	}
	for _, id := range tx.held {
		tx.store.pins.removeCommit(id)
	}
	tx.closed, tx.trees, tx.held = true, nil, nil
}

// pinTree protects a tree, and fails if GC has been there first. GC deletes
// parents before children, so a tree whose top is stored is whole.
func (tx *Tx) pinTree(root Root) error {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	if tx.closed {
		return fault.Closed("transaction")
	}
	if err := root.validate(); err != nil || root.Hash.IsZero() || tx.trees[root] {
		return err
	}
	tx.store.pins.addTree(root)
	stored, err := tx.store.objects.Has(root.top().id())
	if !stored {
		tx.store.pins.removeTree(root)
		return cmp.Or(err, fault.Errorf(syscall.ENOENT, "the store has no tree %s; gc frees the trees of dropped commits", root.Hash))
	}
	tx.trees[root] = true
	return nil
}

func (tx *Tx) pinTrees(roots []Root) error {
	for _, root := range roots {
		if err := tx.pinTree(root); err != nil {
			return err
		}
	}
	return nil
}

// holdCommit protects a commit's record, and returns it.
func (tx *Tx) holdCommit(id Hash) (Commit, error) {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	if tx.closed {
		return Commit{}, fault.Closed("transaction")
	}
	// GC deletes records under this lock, so it has either seen the pin or finished.
	tx.store.recordsMu.RLock()
	defer tx.store.recordsMu.RUnlock()
	tx.store.pins.addCommit(id)
	tx.held = append(tx.held, id)
	if c, isNew := tx.commits[id]; isNew {
		return c, nil
	}
	return tx.store.Commit(id)
}

// PutCommit adds a commit's record and returns its ID. Its trees and its parent
// must be stored. It lasts only while a repo keeps it or a descendant.
func (tx *Tx) PutCommit(c Commit) (Hash, error) {
	if err := tx.pinTrees(slices.Collect(maps.Values(c.Trees))); err != nil {
		return Hash{}, err
	}
	if !c.Parent.IsZero() {
		if _, err := tx.holdCommit(c.Parent); err != nil {
			return Hash{}, err
		}
	}
	record := c.encode()
	if len(record) > index.MaxValue {
		return Hash{}, fault.Errorf(syscall.E2BIG, "the commit's record has %d bytes and the limit is %d; shorten its message", len(record), index.MaxValue)
	}
	id := Hash(sha256.Sum256(record))
	c.Trees, c.Meta = maps.Clone(c.Trees), slices.Clone(c.Meta)
	tx.mu.Lock()
	tx.commits[id] = c
	tx.mu.Unlock()
	_, err := tx.holdCommit(id)
	return id, err
}

// SetState replaces a repo's state. The trees are safe from GC while it stands.
func (tx *Tx) SetState(repo string, state []byte, trees []Root) {
	tx.change(repo, index.Change{Key: []byte{stateMember}, Value: encodeState(state, trees)}, tx.pinTrees(trees))
}

// SetRef points a name at a commit. That holds its record; Keep holds its trees.
func (tx *Tx) SetRef(repo, name string, id Hash) {
	_, err := tx.holdCommit(id)
	tx.change(repo, index.Change{Key: append([]byte{refMember}, name...), Value: id[:]}, err)
}

// DeleteRef removes a name, if the repo has it.
func (tx *Tx) DeleteRef(repo, name string) {
	tx.change(repo, index.Change{Key: append([]byte{refMember}, name...), Delete: true}, nil)
}

// Keep makes a repo hold a commit's trees, which must still be stored.
func (tx *Tx) Keep(repo string, id Hash) {
	c, err := tx.holdCommit(id)
	if err == nil {
		err = tx.pinTrees(slices.Collect(maps.Values(c.Trees)))
	}
	tx.change(repo, index.Change{Key: append([]byte{keptMember}, id[:]...)}, err)
}

// Release undoes Keep.
func (tx *Tx) Release(repo string, id Hash) {
	tx.change(repo, index.Change{Key: append([]byte{keptMember}, id[:]...), Delete: true}, nil)
}

// SetNote stores a small value under a name. It holds no commit and no tree.
func (tx *Tx) SetNote(repo, name string, value []byte) {
	tx.change(repo, index.Change{Key: append([]byte{noteMember}, name...), Value: slices.Clone(value)}, nil)
}

// DeleteNote removes a note, if the repo has it.
func (tx *Tx) DeleteNote(repo, name string) {
	tx.change(repo, index.Change{Key: append([]byte{noteMember}, name...), Delete: true}, nil)
}

// DeleteRepo removes a repo with its state, refs, notes and kept commits, if it exists.
func (tx *Tx) DeleteRepo(repo string) {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	tx.repos[repo] = &repoChange{deleted: true}
}

func (tx *Tx) change(repo string, member index.Change, err error) {
	if len(repo) > maxName || len(member.Key) > 1+maxName {
		err = fault.Errorf(syscall.ENAMETOOLONG, "the name of a repo, a ref or a note may have at most %d bytes", maxName)
	}
	tx.mu.Lock()
	defer tx.mu.Unlock()
	tx.err = cmp.Or(tx.err, err)
	if tx.repos[repo] == nil {
		tx.repos[repo] = new(repoChange)
	}
	tx.repos[repo].members = append(tx.repos[repo].members, member)
}
