package cas

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"sort"
	"sync"
	"sync/atomic"
	"syscall"

	"harness/cas/internal/fault"
	"harness/cas/internal/object"
)

// Less work than minSharedWork is not worth another goroutine. A large build
// shares more at a time, so that its helpers fill their batches.
const (
	minSharedWork = 128 << 10
	maxSharedWork = 2 << 20
	sharesOfWork  = 64
)

// A build is one WriteTree: a walk down to the edits, which stores each node
// after its children. Subtrees go to helpers whenever one is free.
type build struct {
	store    *Store
	shape    shape
	src      io.ReaderAt
	size     int64
	shrunk   bool
	streamed bool
	share    int64        // the least work to give a helper
	helpers  atomic.Int64 // how many more may start
	known    *chunkSet    // from an earlier build of the transaction, or nil
	written  *chunkSet    // for a later one, or nil
	added    atomic.Bool
	err      atomic.Pointer[error]
}

// A builder is one goroutine's part of a build.
type builder struct {
	*build
	batch   *object.Batch
	input   []byte // the source's bytes under one node of level 1
	node    []byte
	unnoted []Hash // for written
}

func (b *build) fail(err error) {
	if err != nil {
		first := err
		b.err.CompareAndSwap(nil, &first)
	}
}

func (b *build) failure() error {
	if err := b.err.Load(); err != nil {
		return *err
	}
	return nil
}

// run builds a subtree and has all of it written by the time it returns.
func (b *build) run(old subtree, level uint8, start int64, edits []edit) Hash {
	w := builder{build: b, batch: b.store.objects.NewBatch(), input: make([]byte, b.shape.span(1))}
	defer w.batch.Release()
	w.batch.Streamed = b.streamed
	hash := w.subtree(old, level, start, edits)
	w.note()
	if b.failure() == nil {
		b.fail(w.batch.Write())
	}
	if w.batch.Added() {
		b.added.Store(true)
	}
	return hash
}

// subtree returns the hash of what lies at start: old, with the edits, which
// all overlap it. After a failure the hash means nothing.
func (w *builder) subtree(old subtree, level uint8, start int64, edits []edit) Hash {
	end := start + w.shape.span(level)
	cut := w.shrunk && end > w.size
	covered := len(edits) == 1 && edits[0].Offset <= start && edits[0].end() >= min(end, w.size)
	switch {
	case start >= w.size || covered && edits[0].zero || w.failure() != nil:
		return Hash{}
	case len(edits) == 0 && (old.hash.IsZero() || old.level == level && !cut):
		return old.hash
	case level == 0:
		w.readInput(start, end, edits)
		return w.chunk(old, start, len(edits) > 0)
	}
	var under [maxFanout]subtree
	olds := under[:w.shape.fanout()]
	// A damaged node is no obstacle if all that it held is replaced.
	if err := w.store.children(olds, old, level); err != nil && !covered {
		w.fail(err)
		return Hash{}
	}
	var hashes [maxFanout]Hash
	if level == 1 {
		w.chunks(hashes[:len(olds)], olds, start, edits)
	} else {
		w.branches(hashes[:len(olds)], olds, level-1, start, edits)
	}
	if w.node = appendNode(w.node[:0], level, hashes[:len(olds)]); len(w.node) == 0 {
		return Hash{}
	}
	return w.put(old, level, w.node)
}

func (w *builder) branches(hashes []Hash, olds []subtree, level uint8, start int64, edits []edit) {
	span := w.shape.span(level)
	var shared *sharedWork
	for i, old := range olds {
		from := start + int64(i)*span
		own := overlapping(edits, from, from+span)
		if !w.worthSharing(own, from, from+span) || !w.takeHelper() {
			hashes[i] = w.subtree(old, level, from, own)
			continue
		}
		if shared == nil {
			shared = new(sharedWork)
		}
		b, result := w.build, &shared.hashes[i]
		shared.given[i] = true
		shared.Go(func() {
			defer b.helpers.Add(1)
			*result = b.run(old, level, from, own)
		})
	}
	if shared != nil {
		w.helpers.Add(1) // another may work while this one waits
		shared.Wait()
		w.helpers.Add(-1)
		for i := range hashes {
			if shared.given[i] {
				hashes[i] = shared.hashes[i]
			}
		}
	}
}

// sharedWork is the children of one node that helpers are building.
type sharedWork struct {
	sync.WaitGroup
	given  [maxFanout]bool
	hashes [maxFanout]Hash
}

func (b *build) takeHelper() bool {
	free := b.helpers.Load()
	return free > 0 && b.helpers.CompareAndSwap(free, free-1)
}

func overlapping(edits []edit, start, end int64) []edit {
	edits = edits[sort.Search(len(edits), func(i int) bool { return edits[i].end() > start }):]
	return edits[:sort.Search(len(edits), func(i int) bool { return edits[i].Offset >= end })]
}

func (b *build) worthSharing(edits []edit, start, end int64) bool {
	var work int64
	for _, e := range edits {
		if work += min(e.end(), end) - max(e.Offset, start); work >= b.share {
			return true
		}
	}
	return false
}

func (w *builder) chunks(hashes []Hash, olds []subtree, start int64, edits []edit) {
	w.readInput(start, start+w.shape.span(1), edits)
	for i, old := range olds {
		from := start + int64(i)*ChunkSize
		hashes[i] = w.chunk(old, from, len(overlapping(edits, from, from+ChunkSize)) > 0)
	}
}

// readInput puts the edited bytes between start and end in their place in input.
func (w *builder) readInput(start, end int64, edits []edit) {
	for _, e := range edits {
		from := max(e.Offset, start)
		p := w.input[from-start : min(e.end(), end)-start]
		if e.zero {
			clear(p)
			continue
		}
		switch n, err := w.src.ReadAt(p, from); {
		case n == len(p):
		case err == nil || errors.Is(err, io.EOF):
			w.fail(fault.Errorf(syscall.EIO, "the data to store ends at %d, before the changed extent does: %w", from+int64(n), io.ErrUnexpectedEOF))
		default:
			w.fail(fmt.Errorf("reading the data to store at %d: %w", from, err))
		}
	}
}

func (w *builder) chunk(old subtree, start int64, edited bool) Hash {
	content := w.input[start%int64(len(w.input)):][:ChunkSize]
	length := min(w.size-start, ChunkSize)
	switch {
	case length <= 0:
		return Hash{}
	case edited:
	case w.shrunk && length < ChunkSize:
		w.fail(w.store.read(content, 0, old, w.shape))
	default:
		return old.hash
	}
	clear(content[length:])
	if content[0] == 0 && bytes.Equal(content[1:], content[:ChunkSize-1]) {
		return Hash{}
	}
	return w.put(old, 0, content)
}

// put stores an object, unless the base has it in the same place, or the
// transaction has just stored it.
func (w *builder) put(old subtree, level uint8, content []byte) Hash {
	t := subtree{sha256.Sum256(content), level}
	stored := t == old || level == 0 && w.known.has(t.hash)
	if w.failure() == nil && (!stored || w.store.objects.Suspect(t.id())) {
		w.store.pins.touch(t.id().Key())
		w.fail(w.batch.Put(t.id(), content))
		if level == 0 && w.written != nil {
			if w.unnoted = append(w.unnoted, t.hash); len(w.unnoted) == notedAtOnce {
				w.note()
			}
		}
	}
	return t.hash
}

func (w *builder) note() {
	w.written.add(w.unnoted)
	w.unnoted = w.unnoted[:0]
}
