package cas

import (
	"context"
	"maps"
	"math/bits"
	"runtime/debug"
	"slices"

	"harness/cas/internal/fault"
	"harness/cas/internal/index"
	"harness/cas/internal/object"
)

// A census of this many chunks takes some tens of MiB.
const largeCensus = 1 << 20

// A chanLock is a lock whose waiter can give up.
type chanLock chan struct{}

// runPass holds lock for a pass over the store, with a context that also ends at Close.
func (s *Store) runPass(ctx context.Context, lock chanLock, pass func(context.Context) error) error {
	select {
	case lock <- struct{}{}:
		defer func() { <-lock }()
	case <-ctx.Done():
		return ctx.Err()
	case <-s.closing.Done():
		return fault.Closed("store")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.closing, cancel)()
	return pass(ctx)
}

// A survey is the repos and objects of one moment, for GC, Usage and Check to
// walk and mark.
type survey struct {
	store   *Store
	repos   []storedRepo
	census  *object.Census
	buffers [object.MaxLevel + 1]*[ChunkSize]byte // one for each level of a walk
}

// survey is for a walk that reads only nodes. It must be closed.
func (s *Store) survey(ctx context.Context) (*survey, error) { return s.newSurvey(ctx, false) }

func (s *Store) newSurvey(ctx context.Context, readsChunks bool) (*survey, error) {
	if s.Stats().Chunks >= largeCensus {
		debug.FreeOSMemory() // the census lies beside the heap, not in its free room
	}
	v := &survey{store: s}
	err := s.db.View(func(snapshot index.Snapshot) (err error) {
		if v.repos, err = readRepos(snapshot); err == nil {
			v.census, err = s.objects.Census(ctx, snapshot, readsChunks)
		}
		return err
	})
	return v, err
}

func (v *survey) close() { v.census.Close() }

// A holding is a tree that a repo holds, or a commit whose trees are unknown.
type holding struct {
	commit Hash // zero for a tree of the repo's state
	name   string
	root   Root
	err    error // from reading the commit
}

func (v *survey) holdings(repo storedRepo) []holding {
	var holdings []holding
	for _, root := range repo.trees {
		holdings = append(holdings, holding{root: root})
	}
	for _, id := range repo.Kept {
		c, err := v.store.Commit(id)
		if err != nil {
			holdings = append(holdings, holding{commit: id, err: err})
		}
		for _, name := range slices.Sorted(maps.Keys(c.Trees)) {
			holdings = append(holdings, holding{commit: id, name: name, root: c.Trees[name]})
		}
	}
	return holdings
}

// markOf returns zero if the census cannot tell t from another object, so that
// no walk skips t on the other's account.
func (v *survey) markOf(t subtree) (object.Mark, []object.Mark) {
	marks := v.census.Marks(t.id().Key())
	if len(marks) != 1 {
		return 0, marks
	}
	return marks[0], marks
}

func setMarks(marks []object.Mark, mark object.Mark) {
	for i := range marks {
		marks[i] = mark
	}
}

// read goes to the disk for an object, whatever is cached.
func (v *survey) read(ctx context.Context, t subtree) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if v.buffers[t.level] == nil {
		v.buffers[t.level] = new([ChunkSize]byte)
	}
	return v.store.objects.ReadListed(v.census, t.id(), v.buffers[t.level])
}

// eachChild visits what is not zeros directly under a node.
func (v *survey) eachChild(ctx context.Context, t subtree, visit func(i int, child subtree) error) error {
	content, err := v.read(ctx, t)
	if err != nil {
		return err
	}
	n, err := parseNode(content, t)
	for rest := n.present(); rest != 0 && err == nil; rest &= rest - 1 {
		i := bits.TrailingZeros64(rest)
		err = visit(i, subtree{n.child(i), t.level - 1})
	}
	return err
}
