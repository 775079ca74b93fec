package mux

import "harness/guest/internal/link"

const (
	smallBlock = 512 // enough for all that most streams ever get
	largeBlock = 32 << 10
	maxSpare   = WideWindow / largeBlock
)

// blocks recycles large blocks. In a guest, fresh memory costs twice: it is
// cleared, and the next commit has to store it.
type blocks struct{ spare [][]byte }

func (b *blocks) get() []byte {
	last := len(b.spare) - 1
	if last < 0 {
		return make([]byte, 0, largeBlock)
	}
	block := b.spare[last]
	b.spare = b.spare[:last]
	return block
}

func (b *blocks) put(block []byte) {
	if cap(block) == largeBlock && len(b.spare) < maxSpare {
		b.spare = append(b.spare, block[:0])
	}
}

// A queue holds bytes in blocks, of which all but the last are full.
type queue struct {
	held  [][]byte
	start int // in the first
}

func (q *queue) empty() bool { return len(q.held) == 0 }

func (q *queue) add(p []byte, from *blocks) {
	if q.empty() && len(p) <= smallBlock {
		q.held = append(q.held, make([]byte, 0, smallBlock))
	}
	for len(p) > 0 {
		if last := len(q.held) - 1; last < 0 || len(q.held[last]) == cap(q.held[last]) {
			q.held = append(q.held, from.get())
		}
		block := &q.held[len(q.held)-1]
		n := link.Copy((*block)[len(*block):cap(*block)], p)
		*block, p = (*block)[:len(*block)+n], p[n:]
	}
}

func (q *queue) take(p []byte, to *blocks) (taken int) {
	for taken < len(p) && !q.empty() {
		n := link.Copy(p[taken:], q.held[0][q.start:])
		if taken, q.start = taken+n, q.start+n; q.start == len(q.held[0]) {
			to.put(q.held[0])
			last := copy(q.held, q.held[1:])
			q.held[last], q.held, q.start = nil, q.held[:last], 0
		}
	}
	return taken
}
