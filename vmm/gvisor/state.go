package gvisor

import (
	"bytes"
	"encoding/binary"
	"sync"
	"syscall"

	"github.com/klauspost/compress/zstd"

	"harness/fs"
	"harness/vmm"
)

// A state is all of a checkpoint but its pages. Stored, it is stateMagic and a zstd
// frame. That has the two files each after its length, the number of pages, and the
// slots as runs: each a first slot and a count. The numbers are uvarints.
//
// Little of it stays in place from one checkpoint to the next, so chunks would share nothing.
type state struct {
	kernel, pageList []byte
	slots            []uint32 // for each page of the checkpoint, the page of memory that holds it
}

const stateMagic = "gvisor-1"

func (s state) encode() []byte {
	var b []byte
	for _, file := range [][]byte{s.kernel, s.pageList} {
		b = append(binary.AppendUvarint(b, uint64(len(file))), file...)
	}
	b = binary.AppendUvarint(b, uint64(len(s.slots)))
	for first, count := range runs(s.slots) {
		b = binary.AppendUvarint(binary.AppendUvarint(b, uint64(s.slots[first])), uint64(count))
	}
	return packer().EncodeAll(b, []byte(stateMagic))
}

var packer = sync.OnceValue(func() *zstd.Encoder {
	packer, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithLowerEncoderMem(true)) // the options are valid
	return packer
})

// unpack returns the content of a stored state, if that is no larger than a machine's can be.
func unpack(stored []byte, memorySize int64) (content []byte, ok bool) {
	frame, ok := bytes.CutPrefix(stored, []byte(stateMagic))
	unpacker, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(uint64(3*(memorySize+overhead))))
	if !ok || err != nil {
		return nil, false
	}
	defer unpacker.Close()
	content, err = unpacker.DecodeAll(frame, nil)
	return content, err == nil
}

// decodeState trusts nothing: a commit may come from another host.
func decodeState(stored []byte, memorySize int64) (s state, err error) {
	b, ok := unpack(stored, memorySize)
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
