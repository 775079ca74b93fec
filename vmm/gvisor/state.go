package gvisor

import (
	"bytes"
	"encoding/binary"
	"syscall"

	"harness/fs"
	"harness/vmm"
)

// A state is all of a checkpoint but its pages. Stored, it is stateMagic, the two
// files each after its length, the number of pages, and the slots as runs: each a
// first slot and a count. The numbers are uvarints.
type state struct {
	kernel, pageList []byte
	slots            []uint32 // for each page of the checkpoint, the page of memory that holds it
}

const stateMagic = "gvisor-1"

func (s state) encode() []byte {
	b := []byte(stateMagic)
	for _, file := range [][]byte{s.kernel, s.pageList} {
		b = append(binary.AppendUvarint(b, uint64(len(file))), file...)
	}
	b = binary.AppendUvarint(b, uint64(len(s.slots)))
	for first, count := range runs(s.slots) {
		b = binary.AppendUvarint(binary.AppendUvarint(b, uint64(s.slots[first])), uint64(count))
	}
	return b
}

// decodeState trusts nothing: a commit may come from another host.
func decodeState(b []byte, memorySize int64) (s state, err error) {
	b, ok := bytes.CutPrefix(b, []byte(stateMagic))
	number := func(most uint64) uint64 {
		n, size := binary.Uvarint(b)
		if ok = ok && size > 0 && n <= most; !ok {
			return 0
		}
		b = b[size:]
		return n
	}
	for _, file := range []*[]byte{&s.kernel, &s.pageList} {
		size := number(uint64(len(b)))
		if ok = ok && size <= uint64(len(b)); ok {
			*file, b = b[:size], b[size:]
		}
	}
	slots := uint64(memorySize / vmm.PageSize)
	for left := number(uint64(mostPages(memorySize))); ok && left > 0; {
		first := number(slots - 1)
		count := number(min(left, slots-first))
		for i := range count {
			s.slots = append(s.slots, uint32(first+i))
		}
		left -= count
	}
	if !ok || len(b) > 0 {
		return state{}, errBadState()
	}
	return s, nil
}

func errBadState() error {
	return fs.Errorf(syscall.EINVAL, "the saved state is damaged, or is not gVisor's")
}

// mostPages bounds a checkpoint, whose equal pages take only one slot.
func mostPages(memorySize int64) int64 { return (memorySize + overhead) / vmm.PageSize }

// runs yields the index and the length of each run of consecutive numbers.
func runs(numbers []uint32) func(yield func(first, count int) bool) {
	return func(yield func(first, count int) bool) {
		for first, next := 0, 1; first < len(numbers); first, next = next, next+1 {
			for next < len(numbers) && numbers[next] == numbers[next-1]+1 {
				next++
			}
			if !yield(first, next-first) {
				return
			}
		}
	}
}
