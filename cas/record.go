package cas

import "encoding/binary"

// Records are made of big-endian integers, hashes, and bytes after their length.

func appendBytes(dst, b []byte) []byte {
	return append(binary.BigEndian.AppendUint32(dst, uint32(len(b))), b...)
}

func appendRoot(dst []byte, root Root) []byte {
	dst = binary.BigEndian.AppendUint64(append(dst, root.Hash[:]...), uint64(root.Size))
	return append(dst, byte(root.Fanout))
}

// A recordReader returns zeros once the record has proved bad.
type recordReader struct {
	rest []byte
	bad  bool
}

func (r *recordReader) fixed(n int) []byte {
	if r.bad = r.bad || n > len(r.rest); r.bad {
		return make([]byte, n)
	}
	b := r.rest[:n]
	r.rest = r.rest[n:]
	return b
}

func (r *recordReader) uint32() uint32 { return binary.BigEndian.Uint32(r.fixed(4)) }
func (r *recordReader) int64() int64   { return int64(binary.BigEndian.Uint64(r.fixed(8))) }
func (r *recordReader) hash() Hash     { return Hash(r.fixed(hashSize)) }

// bytes returns a copy, which is nil if empty.
func (r *recordReader) bytes() []byte {
	n := r.uint32()
	if r.bad = r.bad || int64(n) > int64(len(r.rest)); r.bad {
		return nil
	}
	return append([]byte(nil), r.fixed(int(n))...)
}

func (r *recordReader) root() Root {
	root := Root{Hash: r.hash(), Size: r.int64(), Fanout: int(r.fixed(1)[0])}
	r.bad = r.bad || root.validate() != nil
	return root
}
