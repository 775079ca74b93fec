package tree

import (
	"crypto/sha256"
	"encoding/binary"

	"harness/cas"
	"harness/fs"
	"harness/fs/ext4"
)

// fingerprint is equal for a file that is the same in two commits, which lets
// diff pass over it unread. It follows from the hashes of the file's chunks,
// never from what the guest claims, and is keyed so that no guest can search
// for two files that share one. Zero means none.
func (r commitRoot) fingerprint(file fs.Node) uint64 {
	disk := r.t.host.Store.OpenTree(r.commit.Disk())
	defer disk.Close()
	sum := sha256.New()
	sum.Write([]byte(r.t.fingerprintKey))
	identified := ext4.Identify(file, sum, func(part ext4.Extent) error {
		var offset [8]byte
		end := part.Offset + part.Length
		for chunk, err := range disk.Chunks(part.Offset / cas.ChunkSize * cas.ChunkSize) {
			if err != nil || chunk.Offset >= end {
				return err
			}
			binary.BigEndian.PutUint64(offset[:], uint64(chunk.Offset))
			sum.Write(offset[:])
			sum.Write(chunk.Hash[:])
			if chunk.Offset+cas.ChunkSize >= end {
				break // the next chunk may lie far off
			}
		}
		return nil
	})
	if !identified {
		return 0
	}
	return binary.BigEndian.Uint64(sum.Sum(nil))
}
