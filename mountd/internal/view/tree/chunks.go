package tree

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"sync"
	"syscall"

	"harness/cas"
	"harness/fs"
	"harness/mountd/internal/core/sandbox"
)

type placedChunk struct {
	tree string
	cas.Chunk
}

// storedChunks yields the chunks of a commit's machine, in the manifest's order.
func storedChunks(store *cas.Store, commit *sandbox.Commit) iter.Seq2[placedChunk, error] {
	return func(yield func(placedChunk, error) bool) {
		for _, name := range machineTrees() {
			root, ok := commit.Tree(name)
			if !ok {
				continue
			}
			tree := store.OpenTree(root)
			defer tree.Close()
			for chunk, err := range tree.Chunks(0) {
				if !yield(placedChunk{name, chunk}, err) || err != nil {
					return
				}
			}
		}
	}
}

type chunksDir struct {
	isFolder
	t      *tree
	commit *sandbox.Commit
}

func compareHashes(a, b cas.Hash) int { return bytes.Compare(a[:], b[:]) }

func (d chunksDir) sorted() ([]cas.Hash, error) {
	return cached(d.t.caches.chunks, d.commit.ID, func() ([]cas.Hash, error) {
		var hashes []cas.Hash
		for chunk, err := range storedChunks(d.t.host.Store, d.commit) {
			if err != nil {
				return nil, err
			}
			hashes = append(hashes, chunk.Hash)
		}
		slices.SortFunc(hashes, compareHashes)
		return slices.Compact(hashes), nil
	})
}

func (d chunksDir) Stat(context.Context) (fs.Attr, error) {
	return newAttr(syscall.S_IFDIR|0o555, 0, d.commit.Time, fs.Frozen), nil
}

func (d chunksDir) List(context.Context) ([]fs.Entry, error) {
	hashes, err := d.sorted()
	entries := make([]fs.Entry, len(hashes))
	for i, hash := range hashes {
		entries[i] = fs.Entry{Name: hash.String(), Type: syscall.S_IFREG}
	}
	return entries, err
}

func (d chunksDir) Lookup(ctx context.Context, name string) (fs.Node, fs.Attr, error) {
	hash, err := cas.ParseHash(name)
	if err != nil {
		return withAttr(ctx, nil)
	}
	hashes, err := d.sorted()
	if err != nil {
		return nil, fs.Attr{}, err
	}
	if _, found := slices.BinarySearchFunc(hashes, hash, compareHashes); !found {
		return withAttr(ctx, nil)
	}
	return withAttr(ctx, chunkFile{dir: d, hash: hash})
}

type chunkFile struct {
	isFile
	dir  chunksDir
	hash cas.Hash
}

func (f chunkFile) Stat(context.Context) (fs.Attr, error) {
	return newAttr(syscall.S_IFREG|0o444, cas.ChunkSize, f.dir.commit.Time, fs.Frozen), nil
}

func (f chunkFile) Open(_ context.Context, flags int) (fs.Handle, error) {
	if writes(flags) {
		return nil, syscall.EROFS
	}
	data, err := f.dir.t.host.Store.ReadChunk(f.hash)
	return fs.ReadHandle(bytes.NewReader(data)), err
}

// A manifestFile may have millions of lines, so it is made as it is read.
type manifestFile struct {
	isFile
	t      *tree
	commit *sandbox.Commit
}

func (c placedChunk) appendLine(text []byte) []byte {
	return fmt.Appendf(text, "%s %d %s\n", c.tree, c.Offset, c.Hash)
}

func (f manifestFile) Stat(ctx context.Context) (fs.Attr, error) {
	size, err := cached(f.t.caches.manifestSizes, f.commit.ID, func() (size int64, _ error) {
		var line []byte
		for chunk, err := range storedChunks(f.t.host.Store, f.commit) {
			if err := cmp.Or(err, ctx.Err()); err != nil {
				return 0, err
			}
			line = chunk.appendLine(line[:0])
			size += int64(len(line))
		}
		return size, nil
	})
	// Uncached, so that the kernel passes reads on in the order they are made.
	return newAttr(syscall.S_IFREG|0o444, size, f.commit.Time, fs.Direct), err
}

func (f manifestFile) Open(_ context.Context, flags int) (fs.Handle, error) {
	if writes(flags) {
		return nil, syscall.EROFS
	}
	h := &manifestHandle{chunks: storedChunks(f.t.host.Store, f.commit)}
	h.next, h.stop = iter.Pull2(h.chunks)
	return h, nil
}

type manifestHandle struct {
	chunks iter.Seq2[placedChunk, error]

	mu     sync.Mutex
	next   func() (placedChunk, error, bool)
	stop   func()
	text   []byte // the lines made so far that may still be wanted
	offset int64  // of text
}

func (h *manifestHandle) Read(_ context.Context, p []byte, off int64) (int, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if off < h.offset {
		h.stop()
		h.next, h.stop = iter.Pull2(h.chunks)
		h.text, h.offset = nil, 0
	}
	for {
		passed := min(off-h.offset, int64(len(h.text)))
		h.text, h.offset = h.text[passed:], h.offset+passed
		if len(h.text) >= len(p) {
			break
		}
		chunk, err, ok := h.next()
		if err != nil {
			return 0, err
		}
		if !ok {
			break
		}
		h.text = chunk.appendLine(h.text)
	}
	return copy(p, h.text), nil
}

func (h *manifestHandle) Close() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stop()
	return nil
}
