package pid1

import "harness/guest/internal/protocol"

// A ring holds the bytes of a stream from start to end. It starts small, since
// most jobs say little, and grows to the protocol's window.
type ring struct {
	buf        []byte
	start, end int64
}

// space returns where the next bytes go, which is empty if the ring is full.
func (r *ring) space() []byte {
	const first, growth = protocol.OutputWindow >> 9, 8
	if r.end-r.start == int64(len(r.buf)) && len(r.buf) < protocol.OutputWindow {
		larger := ring{buf: make([]byte, max(first, growth*len(r.buf))), start: r.start, end: r.start}
		for larger.end < r.end {
			larger.end += int64(copy(larger.space(), r.from(larger.end)))
		}
		*r = larger
	}
	return r.span(r.end, r.start+int64(len(r.buf)))
}

// from returns some of the bytes from offset on: all of them, unless they wrap.
func (r *ring) from(offset int64) []byte { return r.span(offset, r.end) }

func (r *ring) span(from, to int64) []byte {
	if from >= to {
		return nil
	}
	rest := r.buf[from%int64(len(r.buf)):]
	return rest[:min(int64(len(rest)), to-from)]
}

// forget drops the bytes before offset, as far as the ring holds them.
func (r *ring) forget(offset int64) { r.start = min(max(r.start, offset), r.end) }
