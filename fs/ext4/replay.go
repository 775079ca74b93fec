package ext4

import "encoding/binary"

// A replay says which blocks of the filesystem have a newer copy in the journal.
// The copies stay on the disk, and are checked when they are read.
type replay struct {
	journalFormat
	copies map[int64]loggedBlock
}

type loggedBlock struct {
	home     int64 // where it belongs
	stored   int64 // where the copy is
	sequence uint32
	checksum uint32
	escaped  bool // it starts with the journal's magic number, stored as zeros
}

func (i *Image) recoverJournal(diskSize int64) error {
	j, err := i.openJournal()
	if err != nil {
		return err
	}
	copies, err := j.committedBlocks()
	if err != nil || len(copies) == 0 {
		return err
	}
	i.replayed = &replay{journalFormat: j.journalFormat, copies: copies}
	i.blocks.Purge()
	recovered, err := i.readSuperblock(diskSize)
	if err != nil {
		return err
	}
	if recovered.blockSize != i.blockSize {
		return damaged("the journal changes the block size")
	}
	i.superblock = recovered
	return nil
}

// patchFromJournal brings up to date the bytes p that were read at off.
func (i *Image) patchFromJournal(p []byte, off int64) error {
	for block := off / i.blockSize; block*i.blockSize < off+int64(len(p)); block++ {
		logged, ok := i.replayed.copies[block]
		if !ok {
			continue
		}
		data := make([]byte, i.blockSize)
		if err := i.readStored(data, logged.stored*i.blockSize); err != nil {
			return err
		}
		if !i.replayed.intact(logged, data) {
			return damaged("the journal's copy of block %d fails its checksum", block)
		}
		if logged.escaped {
			binary.BigEndian.PutUint32(data, journalMagic)
		}
		at := block*i.blockSize - off
		copy(p[max(at, 0):], data[max(-at, 0):])
	}
	return nil
}

func (r *replay) intact(logged loggedBlock, data []byte) bool {
	sum := r.seed.add(binary.BigEndian.AppendUint32(nil, logged.sequence)).add(data)
	switch {
	case r.has(journalChecksumV3):
		return uint32(sum) == logged.checksum
	case r.has(journalChecksumV2):
		return sum.low() == logged.checksum
	}
	return true
}
