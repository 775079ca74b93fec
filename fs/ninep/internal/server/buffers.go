package server

import (
	"sync"

	"harness/fs/ninep/internal/wire"
)

const (
	// smallBuffer is the most that is allocated afresh for a message.
	smallBuffer = 8 << 10
	page        = 4096
)

// A largeBuffer starts on a page, as all that is so large does.
type largeBuffer [page + wire.MaxSize]byte

// buffers recycles the memory of large messages. In a guest, fresh memory costs
// twice: it is cleared, and the next commit has to store it.
type buffers struct{ large sync.Pool }

// A loan is the large buffers that one request has.
type loan []*largeBuffer

// get returns room for a message. What follows the header of a large one starts
// on a page, so that a disk can move it with no copy.
func (b *buffers) get(to *loan, header, size int) []byte {
	if size <= smallBuffer {
		return make([]byte, size)
	}
	buffer, ok := b.large.Get().(*largeBuffer)
	if !ok {
		buffer = new(largeBuffer)
	}
	*to = append(*to, buffer)
	return buffer[page-header:][:size]
}

func (b *buffers) put(lent loan) {
	for _, buffer := range lent {
		b.large.Put(buffer)
	}
}
