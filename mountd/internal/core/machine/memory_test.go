package machine

import (
	"bytes"
	"io"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"harness/cas"
	"harness/vmm"
)

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newPool(t *testing.T) *Pool {
	store, err := cas.Open(t.TempDir())
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	return NewPool(Config{Store: store}, nil)
}

// filled returns a page full of each value.
func filled(values []byte) (memory []byte) {
	for _, value := range values {
		memory = append(memory, bytes.Repeat([]byte{value}, vmm.PageSize)...)
	}
	return memory
}

func (p *Pool) treeOf(t rapid.TB, tx *cas.Tx, values []byte) *cas.Tree {
	size := int64(len(values)) * vmm.PageSize
	root, err := tx.WriteTree(cas.Empty(size), size, bytes.NewReader(filled(values)), []cas.Extent{{Length: size}})
	must(t, err)
	return p.config.Store.OpenTree(root)
}

func TestStoredMemoryIsWhatTheGuestGoesOnWith(t *testing.T) {
	p := newPool(t)
	rapid.Check(t, func(t *rapid.T) {
		const pages = 40
		values := rapid.SliceOfN(rapid.ByteRange(0, 3), pages, pages)
		file, last, now := values.Draw(t, "file"), values.Draw(t, "last"), values.Draw(t, "now")
		tx := p.config.Store.Begin()
		defer tx.Close()
		c := &capture{machine: &Machine{pool: p, shape: Shape{Memory: pages * vmm.PageSize}, file: p.treeOf(t, tx, file), memory: p.treeOf(t, tx, last)}}
		c.Memory, c.Stale = bytes.NewReader(filled(now)), rapid.Bool().Draw(t, "stale")
		want := slices.Clone(last)
		add := func(extents *[]vmm.Extent, page int, value byte) {
			if n := len(*extents); n > 0 && (*extents)[n-1].Offset+(*extents)[n-1].Length == int64(page)*vmm.PageSize {
				(*extents)[n-1].Length += vmm.PageSize
			} else {
				*extents = append(*extents, vmm.Extent{Offset: int64(page) * vmm.PageSize, Length: vmm.PageSize})
			}
			want[page] = value
		}
		for page, fate := range values.Draw(t, "fates") {
			if rapid.Bool().Draw(t, "changed") {
				add(&c.Changed, page, now[page])
			}
			switch {
			case fate == 1:
				add(&c.Zeroed, page, 0)
			case fate > 1 && c.Stale:
				add(&c.Reverted, page, 0)
			case fate > 1:
				add(&c.Reverted, page, file[page])
			}
		}
		root, err := c.writeMemory(tx)
		must(t, err)
		tree := p.config.Store.OpenTree(root)
		defer tree.Close()
		if got, err := io.ReadAll(io.NewSectionReader(tree, 0, tree.Size())); err != nil || !bytes.Equal(got, filled(want)) {
			t.Fatalf("the stored memory is not %v: %v", want, err)
		}
	})
}

func TestOnlyMuchFreedDataIsWorthANewVMM(t *testing.T) {
	const limit = freedLimit / vmm.PageSize
	p := newPool(t)
	tx := p.config.Store.Begin()
	defer tx.Close()
	// Zeros are not stored, so freeing them gains nothing.
	file := p.treeOf(t, tx, append(make([]byte, limit), bytes.Repeat([]byte{1}, limit+1)...))
	for pages, want := range map[int64]bool{2 * limit: false, 2*limit + 1: true} {
		c := &capture{machine: &Machine{file: file}, Capture: vmm.Capture{Reverted: []vmm.Extent{{Length: pages * vmm.PageSize}}}}
		if got := c.fileHoldsMuchFreed(); got != want {
			t.Errorf("with %d pages reverted, got %t", pages, got)
		}
	}
}
