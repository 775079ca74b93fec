package server

import (
	"sync"

	"harness/fs/ninep/internal/wire"
)

// smallBuffer is the most that is allocated afresh for a message.
const smallBuffer = 8 << 10

// buffers recycles the memory of large messages. In a guest, fresh memory costs
// twice: it is cleared, and the next commit has to store it.
type buffers struct{ large sync.Pool }

func (b *buffers) get(size int) []byte {
	if size <= smallBuffer {
		return make([]byte, size)
	}
	buffer, ok := b.large.Get().(*[wire.MaxSize]byte)
	if !ok {
		buffer = new([wire.MaxSize]byte)
	}
	return buffer[:size]
}

func (b *buffers) put(buffer []byte) {
	if cap(buffer) == wire.MaxSize {
		b.large.Put((*[wire.MaxSize]byte)(buffer[:wire.MaxSize]))
	}
}
