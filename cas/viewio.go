package cas

import (
	"slices"
	"syscall"

	"harness/cas/internal/fault"
	"harness/cas/internal/overlay"
)

// layers is a tree under overlays, the newest last.
type layers struct {
	base     *Tree
	overlays []*overlay.Overlay
}

// A source is where a block's content is.
type source struct {
	overlay *overlay.Overlay // nil for the base
	state   overlay.State
}

func (l layers) source(block int64) source {
	for _, o := range slices.Backward(l.overlays) {
		if state := o.State(block); state != overlay.Absent {
			return source{o, state}
		}
	}
	return source{}
}

func (l layers) ReadAt(p []byte, off int64) (int, error) {
	return readClipped(p, off, l.base.Size(), func(p []byte) (err error) {
		for len(p) > 0 && err == nil {
			from := l.source(off / ChunkSize)
			n := ChunkSize - off%ChunkSize
			for n < int64(len(p)) && l.source((off+n)/ChunkSize) == from {
				n += ChunkSize
			}
			part := p[:min(n, int64(len(p)))]
			switch from.state {
			case overlay.Absent:
				_, err = l.base.ReadAt(part, off)
			case overlay.Data:
				err = from.overlay.Read(part, off)
			case overlay.Zero:
				clear(part)
			}
			p, off = p[len(part):], off+n
		}
		return err
	})
}

// ReadAt is io.ReaderAt.
func (v *View) ReadAt(p []byte, off int64) (int, error) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if v.closed {
		return 0, fault.Closed("disk")
	}
	return v.layers.ReadAt(p, off)
}

// WriteAt is io.WriterAt. Past the end of the disk it returns EINVAL. When the
// host's disk is nearly full it returns ENOSPC, and has changed nothing.
func (v *View) WriteAt(p []byte, off int64) (int, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	top, err := v.prepare(off, int64(len(p)), int64(len(p)))
	if err == nil {
		err = v.write(top, p, off)
	}
	if err != nil {
		return 0, err
	}
	return len(p), nil
}

// Zero is WriteAt with n zeros, of which whole blocks take no space.
func (v *View) Zero(off, n int64) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	top, err := v.prepare(off, n, 0)
	if err != nil || n == 0 {
		return err
	}
	head := min(n, (ChunkSize-off%ChunkSize)%ChunkSize)
	tail := (n - head) % ChunkSize
	if err := v.write(top, make([]byte, head), off); err != nil {
		return err
	}
	if err := v.write(top, make([]byte, tail), off+n-tail); err != nil {
		return err
	}
	if whole := (n - head) / ChunkSize; whole > 0 {
		top.Zero((off+head)/ChunkSize, whole)
	}
	return nil
}

// prepare admits a change to n bytes that takes cost bytes of the host's disk,
// and returns the overlay for it, which may be nil if n is 0.
func (v *View) prepare(off, n, cost int64) (*overlay.Overlay, error) {
	switch {
	case v.closed:
		return nil, fault.Closed("disk")
	case off < 0 || n < 0 || off > v.size || n > v.size-off:
		return nil, fault.Errorf(syscall.EINVAL, "%d bytes at %d lie outside the disk's %d", n, off, v.size)
	case n == 0:
		return nil, nil
	}
	if err := v.admit(n, cost); err != nil {
		return nil, err
	}
	if v.below(v.active) == len(v.numbers) {
		if err := v.push(v.active); err != nil {
			return nil, err
		}
	}
	return v.layers.overlays[len(v.numbers)-1], nil
}

// write widens p to whole blocks with what the disk has around it.
func (v *View) write(top *overlay.Overlay, p []byte, off int64) error {
	if len(p) == 0 {
		return nil
	}
	start, end := off, off+int64(len(p))
	if top.State(start/ChunkSize) != overlay.Data {
		start -= start % ChunkSize
	}
	if top.State((end-1)/ChunkSize) != overlay.Data {
		end = min((end+ChunkSize-1)/ChunkSize*ChunkSize, v.size)
	}
	if end-start == int64(len(p)) {
		return top.Write(p, off)
	}
	wide := make([]byte, end-start)
	after := off - start + int64(copy(wide[off-start:], p))
	if _, err := v.layers.ReadAt(wide[:off-start], start); err != nil {
		return err
	}
	if _, err := v.layers.ReadAt(wide[after:], start+after); err != nil {
		return err
	}
	return top.Write(wide, start)
}
