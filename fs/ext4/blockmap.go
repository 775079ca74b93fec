package ext4

const (
	extentMagic      = 0xf30a
	extentRecordSize = 12 // of the header, an index and an extent alike
	maxExtentDepth   = 5
	maxWrittenExtent = 32768 // a length above this marks an unwritten extent
	directBlocks     = 12
)

// A run is a stretch of at least one block of a file.
type run struct {
	start int64 // on the disk, or 0 for a hole
	count int64
	// An unwritten run has its place on the disk, but reads as zeros.
	unwritten bool
	// via lists the blocks of the map that lead here, and then zeros.
	via [maxExtentDepth]int64
}

func (r *run) hasData() bool { return r.start != 0 && !r.unwritten }

// runAt returns the run that starts at a block of a file, below maxFileBlocks.
func (i *Image) runAt(n *inode, block int64) (r run, err error) {
	if n.flags()&inodeExtents != 0 {
		r, err = i.extentRun(n, block)
	} else {
		r, err = i.indirectRun(n, block)
	}
	if err == nil && r.start != 0 && !i.holds(r.start, r.count) {
		return run{}, damaged("inode %d has data outside the filesystem, at block %d", n.number, r.start)
	}
	return r, err
}

func (i *Image) extentRun(n *inode, block int64) (run, error) {
	var r run
	data, end := n.blockMap(), int64(maxFileBlocks)
	height := int(le16(data, 6))
	for level := 0; ; level++ {
		records, err := i.extentRecords(n, data, level, height)
		if err != nil {
			return run{}, err
		}
		var found []byte
		for ; len(records) > 0; records = records[extentRecordSize:] {
			if first := int64(le32(records, 0)); first > block {
				end = min(end, first)
				break
			}
			found = records
		}
		r.count = end - block
		if found == nil {
			return r, nil
		}
		if level == height {
			skipped, length := block-int64(le32(found, 0)), extentLength(found)
			if skipped < length {
				r.start = join(le16(found, 6), le32(found, 8)) + skipped
				r.count = min(r.count, length-skipped)
				r.unwritten = le16(found, 4) > maxWrittenExtent
			}
			return r, nil
		}
		r.via[level] = join(le16(found, 8), le32(found, 4))
		if data, err = i.block(r.via[level]); err != nil {
			return run{}, err
		}
	}
}

func extentLength(extent []byte) int64 {
	length := int64(le16(extent, 4))
	if length > maxWrittenExtent {
		return length - maxWrittenExtent
	}
	return length
}

// extentRecords checks a node of an extent tree, whose root is at level 0 and
// whose leaves are at height, and returns its records.
func (i *Image) extentRecords(n *inode, data []byte, level, height int) ([]byte, error) {
	used, room := int(1+le16(data, 2))*extentRecordSize, int(1+le16(data, 4))*extentRecordSize
	if le16(data, 0) != extentMagic || used > room || room > len(data) ||
		height > maxExtentDepth || int(le16(data, 6)) != height-level {
		return nil, damaged("the extent tree of inode %d has a bad header", n.number)
	}
	// No block size is a multiple of a record's, so the checksum always fits.
	if level > 0 && i.checksums && n.seed.add(data[:room]) != checksum(le32(data, room)) {
		return nil, damaged("the extent tree of inode %d fails its checksum", n.number)
	}
	next := int64(0)
	for at := extentRecordSize; at < used; at += extentRecordSize {
		first, length := int64(le32(data, at)), int64(1)
		if level == height {
			length = extentLength(data[at:])
		}
		if first < next || length == 0 || level == height && join(le16(data, at+6), le32(data, at+8)) == 0 {
			return nil, damaged("inode %d has extents that are empty or overlap", n.number)
		}
		next = first + length
	}
	return data[extentRecordSize:used], nil
}

// indirectRun reads the older kind of map, which chattr -e brings back.
func (i *Image) indirectRun(n *inode, block int64) (run, error) {
	if block < directBlocks {
		return pointerRun(run{}, n.blockMap()[4*block:4*directBlocks]), nil
	}
	fanout := i.blockSize / 4
	offset, covered, slot := block-directBlocks, fanout, directBlocks
	for offset >= covered {
		offset, covered, slot = offset-covered, covered*fanout, slot+1
		if 4*slot == blockMapSize {
			return run{count: maxFileBlocks - block}, nil
		}
	}
	var r run
	pointers := n.blockMap()[4*slot:]
	for level := 0; covered > 1; level++ {
		if r.via[level] = int64(le32(pointers, 0)); r.via[level] == 0 {
			r.count = covered - offset
			return r, nil
		}
		data, err := i.block(r.via[level])
		if err != nil {
			return run{}, err
		}
		covered /= fanout
		pointers, offset = data[offset/covered*4:], offset%covered
	}
	return pointerRun(r, pointers), nil
}

// pointerRun completes r from the leading pointers that are consecutive, or zero.
func pointerRun(r run, pointers []byte) run {
	r.start, r.count = int64(le32(pointers, 0)), 1
	step := min(r.start, 1)
	for at := 4; at < len(pointers) && int64(le32(pointers, at)) == r.start+step*r.count; at += 4 {
		r.count++
	}
	return r
}

// readContent fills p from a file or a link. The range lies within its size.
func (i *Image) readContent(n *inode, p []byte, off int64) error {
	if !n.hasBlocks() {
		copy(p, n.blockMap()[off:])
		return nil
	}
	for len(p) > 0 {
		r, err := i.runAt(n, off/i.blockSize)
		if err != nil {
			return err
		}
		skipped := off % i.blockSize
		part := p[:min(int64(len(p)), r.count*i.blockSize-skipped)]
		if !r.hasData() {
			clear(part)
		} else if err := i.read(part, r.start*i.blockSize+skipped); err != nil {
			return err
		}
		p, off = p[len(part):], off+int64(len(part))
	}
	return nil
}
