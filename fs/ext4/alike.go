package ext4

import (
	"bytes"
	"context"
	"maps"
	"syscall"
)

const compareBufferSize = 64 << 10

// alike reports whether x in a and y in b differ in nothing that Diff lists.
func (d *differ) alike(ctx context.Context, x, y *inode) (bool, error) {
	key := [2]uint32{x.number, y.number}
	if alike, ok := d.verdicts[key]; ok {
		return alike, nil
	}
	alike, err := d.sameAttributes(x, y)
	if !alike || x.fileType() != syscall.S_IFREG && x.fileType() != syscall.S_IFLNK {
		return alike, err
	}
	if alike, err = d.sameContent(ctx, x, y); err != nil {
		return false, err
	}
	d.verdicts[key] = alike
	return alike, d.budget.keep(0)
}

func (d *differ) sameAttributes(x, y *inode) (bool, error) {
	if x.mode() != y.mode() || x.uid() != y.uid() || x.gid() != y.gid() || x.device() != y.device() {
		return false, nil
	}
	before, err := d.a.xattrs(x)
	if err != nil {
		return false, err
	}
	after, err := d.b.xattrs(y)
	return err == nil && maps.EqualFunc(before, after, bytes.Equal), err
}

// sameContent reads neither the holes nor the unchanged blocks that both files have.
func (d *differ) sameContent(ctx context.Context, x, y *inode) (bool, error) {
	size := x.size()
	if size != y.size() {
		return false, nil
	}
	if !x.hasBlocks() {
		return d.sameBytes(ctx, x, y, 0, size)
	}
	for off := int64(0); off < size; {
		if err := d.budget.spend(ctx, 1); err != nil {
			return false, err
		}
		p, err := d.a.runAt(x, off/d.a.blockSize)
		if err != nil {
			return false, err
		}
		q, err := d.b.runAt(y, off/d.b.blockSize)
		if err != nil {
			return false, err
		}
		end := min(size, (off/d.a.blockSize+p.count)*d.a.blockSize, (off/d.b.blockSize+q.count)*d.b.blockSize)
		same := true
		switch {
		case p.hasData() && q.hasData() && p.start == q.start && d.a.blockSize == d.b.blockSize:
			same, err = d.sameInPlace(ctx, x, y, q.start, off, end)
		case p.hasData() || q.hasData():
			same, err = d.sameBytes(ctx, x, y, off, end)
		}
		if !same {
			return false, err
		}
		off = end
	}
	return true, nil
}

// sameInPlace compares a range that both files keep at the same place, from
// block start on.
func (d *differ) sameInPlace(ctx context.Context, x, y *inode, start, off, end int64) (bool, error) {
	size := d.b.blockSize
	for part := range d.changed.within(start, divideUp(end-off, size)) {
		from, to := off+(part.start-start)*size, off+(part.end-start)*size
		if same, err := d.sameBytes(ctx, x, y, from, min(to, end)); !same {
			return false, err
		}
	}
	return true, nil
}

func (d *differ) sameBytes(ctx context.Context, x, y *inode, off, end int64) (bool, error) {
	if d.buffers[0] == nil {
		d.buffers = [2][]byte{make([]byte, compareBufferSize), make([]byte, compareBufferSize)}
	}
	// Most files that differ do so at once, so the first read is short.
	for step := d.b.blockSize; off < end; step = compareBufferSize {
		length := min(step, end-off)
		before, after := d.buffers[0][:length], d.buffers[1][:length]
		if err := d.budget.spend(ctx, divideUp(length, d.b.blockSize)); err != nil {
			return false, err
		}
		if err := d.a.readContent(x, before, off); err != nil {
			return false, err
		}
		if err := d.b.readContent(y, after, off); err != nil {
			return false, err
		}
		if !bytes.Equal(before, after) {
			return false, nil
		}
		off += length
	}
	return true, nil
}
