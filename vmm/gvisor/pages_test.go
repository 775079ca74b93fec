package gvisor

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"harness/vmm"
)

// Each page is filled with one letter, so a checkpoint is a word.
func pagesOf(word []byte) (pages []byte) {
	for _, letter := range word {
		pages = append(pages, bytes.Repeat([]byte{letter}, vmm.PageSize)...)
	}
	return pages
}

func TestStoredMemoryGivesBackEachCheckpoint(t *testing.T) {
	const capacity = 12
	prints := newFingerprinter()
	rapid.Check(t, func(t *rapid.T) {
		memory := make([]byte, capacity*vmm.PageSize)
		var stored placement
		var last []byte
		for _, word := range rapid.SliceOfN(rapid.SliceOfN(rapid.ByteRange('a', 'p'), 0, 150), 1, 6).Draw(t, "checkpoints") {
			pages := pagesOf(word)
			found, _ := prints.scan(len(word), func(p []byte, first int) error {
				copy(p, pages[first*vmm.PageSize:])
				return nil
			})
			next, u, err := stored.place(found, capacity)
			letters := slices.Compact(slices.Sorted(slices.Values(word)))
			if len(letters) > capacity != errors.Is(err, syscall.ENOMEM) {
				t.Fatalf("placing %d different pages gave %v", len(letters), err)
			}
			if err != nil {
				continue
			}
			var changed int
			for _, e := range u.changed {
				if _, err := (changedMemory{u, bytes.NewReader(pages)}).ReadAt(memory[e.Offset:][:e.Length], e.Offset); err != nil {
					t.Fatal(err)
				}
				changed += int(e.Length / vmm.PageSize)
			}
			for _, e := range u.zeroed {
				clear(memory[e.Offset:][:e.Length])
			}
			if used := capacity - bytes.Count(memory, []byte{0})/vmm.PageSize; used != len(letters) {
				t.Fatalf("%d slots hold %d different pages", used, len(letters))
			}
			if fresh := slices.DeleteFunc(letters, func(letter byte) bool { return slices.Contains(last, letter) }); changed != len(fresh) {
				t.Fatalf("%d pages changed, and %d are new", changed, len(fresh))
			}

			s, err := decodeState(state{slots: next.slots}.encode(), int64(len(memory)))
			var again checkpoint
			if err := errors.Join(err, again.assemble(prints, s, bytes.NewReader(memory))); err != nil {
				t.Fatal(err)
			}
			got := make([]byte, len(pages))
			_, _ = again.pages().ReadAt(got, 0) // the comparison shows a failure
			again.close()
			if !bytes.Equal(got, pages) || !slices.Equal(again.prints, found) {
				t.Fatal("other pages came back")
			}
			stored, last = next, word
		}
	})
}

func FuzzDecodeState(f *testing.F) {
	const memorySize = 64 * vmm.PageSize
	f.Add(state{kernel: []byte("kernel"), pageList: []byte("list"), slots: []uint32{3, 4, 5, 0, 0, 63}}.encode())
	f.Add(state{slots: []uint32{64}}.encode())
	f.Add(packer().EncodeAll([]byte{0, 0, 1, 0, 0}, []byte(stateMagic)))
	f.Fuzz(func(t *testing.T, b []byte) {
		s, err := decodeState(b, memorySize)
		if err != nil {
			return
		}
		if len(s.slots) > 0 && slices.Max(s.slots) >= memorySize/vmm.PageSize {
			t.Fatalf("a slot lies outside the memory: %v", s.slots)
		}
		if again, err := decodeState(s.encode(), memorySize); err != nil || !reflect.DeepEqual(again, s) {
			t.Fatalf("%+v came back as %+v, %v", s, again, err)
		}
	})
}
