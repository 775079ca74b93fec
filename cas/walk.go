package cas

import (
	"cmp"
	"context"
	"maps"
	"math/bits"
	"slices"
)

// walkBatch is how many nodes a walk takes at a time, and so asks a Source for.
const walkBatch = 1024

// An Object names a chunk, at level 0, or above that a tree's node.
type Object struct {
	Level uint8
	Hash  Hash
}

func (o Object) subtree() subtree { return subtree{o.Hash, o.Level} }

// String says which of the two it is, and gives its hash.
func (o Object) String() string { return o.subtree().id().String() }

// A walk goes down trees a level at a time, in batches of bounded size, and
// meets each node once however often the trees repeat it.
type walk struct {
	store *Store
	load  func(context.Context, []Object) ([]node, error)
	// visit gets objects of one level, after all that lies below them. Chunks
	// come without content, and may repeat.
	visit func([]Object, []node) error
	seen  map[Object]struct{}
}

// A step is an object, and what a tree that needs no walking has in its place.
type step struct {
	Object
	held Hash
}

// run passes over whatever a held tree of the same size has at the same offset.
func (w walk) run(ctx context.Context, roots, held []Root) error {
	w.seen = map[Object]struct{}{}
	byLevel := map[uint8][]step{}
	for _, root := range roots {
		if err := root.validate(); err != nil {
			return err
		}
		top := step{Object: Object{root.top().level, root.Hash}}
		if at := slices.IndexFunc(held, func(r Root) bool { return r.Size == root.Size && r.Fanout == root.Fanout }); at >= 0 {
			top.held = held[at].Hash
		}
		byLevel[top.Level] = w.add(byLevel[top.Level], top)
	}
	// Low trees go first: a high one may hold them, and would not wait for them.
	for _, level := range slices.Sorted(maps.Keys(byLevel)) {
		if err := w.descend(ctx, byLevel[level]); err != nil {
			return err
		}
	}
	return nil
}

func (w walk) add(steps []step, next step) []step {
	if _, seen := w.seen[next.Object]; seen || next.Hash.IsZero() || next.Hash == next.held {
		return steps
	}
	if next.Level > 0 {
		w.seen[next.Object] = struct{}{}
	}
	return append(steps, next)
}

func (w walk) descend(ctx context.Context, steps []step) error {
	if len(steps) > 0 && steps[0].Level == 0 {
		return w.visit(objectsOf(steps), nil)
	}
	for batch := range slices.Chunk(steps, walkBatch) {
		objects := objectsOf(batch)
		nodes, err := w.load(ctx, objects)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		var below []step
		for i, n := range nodes {
			held, _ := w.store.node(subtree{batch[i].held, batch[i].Level}) // if damaged, it spares nothing
			for rest := n.present(); rest != 0; rest &= rest - 1 {
				at := bits.TrailingZeros64(rest)
				below = w.add(below, step{Object{batch[i].Level - 1, n.child(at)}, held.child(at)})
			}
		}
		if err := w.descend(ctx, below); err != nil {
			return err
		}
		if err := w.visit(objects, nodes); err != nil {
			return err
		}
	}
	return nil
}

func objectsOf(steps []step) []Object {
	objects := make([]Object, len(steps))
	for i := range steps {
		objects[i] = steps[i].Object
	}
	return objects
}

func (s *Store) loadNodes(_ context.Context, objects []Object) (nodes []node, err error) {
	nodes = make([]node, len(objects))
	for i := 0; i < len(objects) && err == nil; i++ {
		nodes[i], err = s.node(objects[i].subtree())
	}
	return nodes, err
}

// Walk passes the objects of some trees to visit, in batches and children first.
// A chunk may come more than once. The caller keeps the trees from GC.
func (s *Store) Walk(ctx context.Context, roots []Root, visit func([]Object) error) error {
	return walk{store: s, load: s.loadNodes, visit: func(objects []Object, _ []node) error { return visit(objects) }}.run(ctx, roots, nil)
}

// ReadObjects passes each object's content to deliver, in order. The content is
// good only during that call.
func (s *Store) ReadObjects(ctx context.Context, wanted []Object, deliver func(Object, []byte) error) error {
	if source := s.source.Load(); source != nil {
		if err := s.fetchChunks(ctx, *source, wanted); err != nil {
			return err
		}
	}
	buf := new([ChunkSize]byte)
	for _, o := range wanted {
		content, err := s.objects.Read(o.subtree().id(), buf)
		if err == nil {
			err = deliver(o, content)
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}
