package cas

import (
	"context"
	"hash/maphash"
	"maps"
	"slices"
	"sync"

	"harness/cas/internal/object"
)

// pins is where GC meets everyone else: it holds what is in use but that no
// repo may have, and during a GC it also notes whatever comes into use.
type pins struct {
	mu      sync.Mutex
	trees   map[Root]int
	commits map[Hash]int
	writes  map[chan struct{}]bool // each is closed when its WriteTree ends

	// The rest is set only during a GC.
	seed     maphash.Seed
	touched  map[uint64]struct{} // objects that writers have stored or found
	unmarked map[Root]bool       // trees that GC has yet to walk
	doomed   map[object.Key]bool // objects being deleted right now
	deleted  sync.Cond
}

func (p *pins) init() {
	p.trees, p.commits, p.writes = map[Root]int{}, map[Hash]int{}, map[chan struct{}]bool{}
	p.deleted.L = &p.mu
}

// addTree protects a tree, if its top is still stored when addTree returns.
func (p *pins) addTree(root Root) {
	if root.Hash.IsZero() {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.trees[root]++
	if p.unmarked != nil {
		p.unmarked[root] = true
		p.awaitDeletion(root.top().id().Key())
	}
}

func (p *pins) removeTree(root Root) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.trees[root]--; p.trees[root] <= 0 {
		delete(p.trees, root)
	}
}

func (p *pins) addCommit(id Hash) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.commits[id]++
}

func (p *pins) removeCommit(id Hash) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.commits[id]--; p.commits[id] <= 0 {
		delete(p.commits, id)
	}
}

func (p *pins) heldCommits() []Hash {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Keys(p.commits))
}

// beginWrite announces a WriteTree, whose objects no tree protects yet.
func (p *pins) beginWrite() (end func()) {
	done := make(chan struct{})
	p.mu.Lock()
	defer p.mu.Unlock()
	p.writes[done] = true
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.writes, done)
		close(done)
	}
}

// touch comes before a writer looks an object up: whatever it then finds stays.
func (p *pins) touch(key object.Key) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.touched != nil {
		p.touched[maphash.Comparable(p.seed, key)] = struct{}{}
		p.awaitDeletion(key)
	}
}

func (p *pins) awaitDeletion(key object.Key) {
	for p.doomed[key] {
		p.deleted.Wait()
	}
}

// beginGC starts taking notes. It then waits for the writes that began too early
// to be in them; each of those ends by pinning its tree. No new write waits.
func (p *pins) beginGC(ctx context.Context) error {
	p.mu.Lock()
	p.seed, p.touched, p.unmarked = maphash.MakeSeed(), map[uint64]struct{}{}, map[Root]bool{}
	for root := range p.trees {
		p.unmarked[root] = true
	}
	writes := slices.Collect(maps.Keys(p.writes))
	p.mu.Unlock()
	for _, done := range writes {
		select {
		case <-done:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (p *pins) endGC() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.touched, p.unmarked = nil, nil
}

// doom picks the objects that are neither marked nor touched, and makes writers
// wait for them until endDeletion. If trees have been pinned since the last
// call, it picks nothing and returns those, to be marked first.
func (p *pins) doom(candidates []object.Candidate, census *object.Census) (doomed []object.Candidate, unmarked []Root) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.unmarked) > 0 {
		unmarked = slices.Collect(maps.Keys(p.unmarked))
		clear(p.unmarked)
		return nil, unmarked
	}
	p.doomed = make(map[object.Key]bool, len(candidates))
	for _, c := range candidates {
		if _, touched := p.touched[maphash.Comparable(p.seed, c.Key)]; !touched && census.Marks(c.Key)[0] == 0 {
			p.doomed[c.Key] = true
			doomed = append(doomed, c)
		}
	}
	return doomed, nil
}

func (p *pins) endDeletion() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.doomed = nil
	p.deleted.Broadcast()
}
