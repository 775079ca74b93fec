package ext4

import "syscall"

const (
	journalMagic      = 0xc03b3998
	journalHeaderSize = 12

	descriptorBlock     = 1
	commitBlock         = 2
	journalSuperblockV2 = 4
	revokeBlock         = 5

	journalRevokes    = 0x1
	journal64Bit      = 0x2
	journalChecksumV2 = 0x8
	journalChecksumV3 = 0x10
	journalChecksums  = journalChecksumV2 | journalChecksumV3

	tagEscaped  = 0x1
	tagSameUUID = 0x2
	tagLast     = 0x8

	// The largest journal that mke2fs chooses has this many blocks.
	maxLogBlocks = 1 << 18
	maxRevokes   = 1 << 21 // in one transaction
)

type journalFormat struct {
	features uint32
	seed     checksum
}

func (f journalFormat) has(features uint32) bool { return f.features&features != 0 }

// A journal is a cursor in the circular log.
type journal struct {
	journalFormat
	image      *Image
	inode      *inode
	first, end int64  // the log's blocks, within the inode
	position   int64  // 0 if the log is empty
	sequence   uint32 // of the transaction at position
	passed     int64
}

// A transaction counts only once its commit block is found.
type transaction struct {
	logged  []loggedBlock
	revoked []int64
	broken  bool
}

func (i *Image) openJournal() (*journal, error) {
	if i.journalInode == 0 {
		return nil, unsupported("it needs recovery from a journal that is not on the disk")
	}
	n, err := i.inodeOfType(i.journalInode, syscall.S_IFREG)
	if err != nil {
		return nil, err
	}
	raw := make([]byte, superblockSize)
	if err := i.readContent(n, raw, 0); err != nil {
		return nil, err
	}
	j := &journal{
		journalFormat: journalFormat{features: be32(raw, 0x28), seed: freshChecksum.add(raw[0x30:0x40])},
		image:         i,
		inode:         n,
		end:           int64(be32(raw, 0x10)),
		first:         int64(be32(raw, 0x14)),
		sequence:      be32(raw, 0x18),
		position:      int64(be32(raw, 0x1c)),
	}
	unknown := j.features &^ (journalRevokes | journal64Bit | journalChecksums)
	switch {
	case be32(raw, 0) != journalMagic || be32(raw, 4) != journalSuperblockV2 || int64(be32(raw, 0xc)) != i.blockSize:
		return nil, damaged("the journal has no superblock")
	case j.has(journalChecksums) && freshChecksum.addBlanking(raw, 0xfc, 4) != checksum(be32(raw, 0xfc)):
		return nil, damaged("the journal's superblock fails its checksum")
	case j.position == 0:
		return j, nil
	case unknown != 0:
		return nil, unsupported("its journal needs recovery and uses %s",
			nameFeatures(unknown, map[uint32]string{0x4: "journal_async_commit", 0x20: "fast_commit"}))
	case j.first == 0 || j.position < j.first || j.position >= j.end || j.end > n.size()/i.blockSize:
		return nil, damaged("the journal's log lies outside the journal")
	}
	return j, nil
}

// committedBlocks returns the newest copy of each block that is not revoked.
func (j *journal) committedBlocks() (map[int64]loggedBlock, error) {
	copies := map[int64]loggedBlock{}
	for j.position != 0 {
		t, err := j.nextTransaction()
		if err != nil {
			return nil, err
		}
		if t == nil {
			break
		}
		for _, logged := range t.logged {
			if logged.home < 0 || logged.home >= j.image.blockCount {
				return nil, damaged("the journal writes block %d, outside the filesystem", logged.home)
			}
			copies[logged.home] = logged
		}
		for _, block := range t.revoked {
			delete(copies, block)
		}
	}
	return copies, nil
}

// nextTransaction returns nil where the committed part of the log ends.
func (j *journal) nextTransaction() (*transaction, error) {
	var t transaction
	for {
		data, err := j.nextRecord()
		if data == nil {
			return nil, err
		}
		switch be32(data, 4) {
		case descriptorBlock:
			err = j.readTags(&t, j.body(&t, data))
		case revokeBlock:
			err = j.readRevokes(&t, j.body(&t, data))
		case commitBlock:
			return j.commit(&t, data)
		default:
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
	}
}

func (j *journal) commit(t *transaction, data []byte) (*transaction, error) {
	sequence := j.sequence
	j.sequence++
	if j.has(journalChecksums) && j.seed.addBlanking(data, 0x10, 4) != checksum(be32(data, 0x10)) {
		// Only the last commit can have been caught half written.
		if next, err := j.nextRecord(); next == nil {
			return nil, err
		}
		t.broken = true
	}
	if t.broken {
		return nil, damaged("transaction %d of the journal is committed but corrupt", sequence)
	}
	return t, nil
}

// nextRecord returns nil if the next block is not of the current transaction.
func (j *journal) nextRecord() ([]byte, error) {
	stored, err := j.advance()
	if err != nil {
		return nil, err
	}
	data, err := j.image.block(stored)
	if err != nil || be32(data, 0) != journalMagic || be32(data, 8) != j.sequence {
		return nil, err
	}
	return data, nil
}

// advance passes one block of the log, and returns where it is on the disk.
func (j *journal) advance() (int64, error) {
	// The block after a full log is read too, to learn that it has ended.
	switch j.passed++; {
	case j.passed > j.end-j.first+1:
		return 0, damaged("the journal's log never ends")
	case j.passed > maxLogBlocks:
		return 0, unsupported("its journal has more than %d blocks to replay", maxLogBlocks)
	}
	r, err := j.image.runAt(j.inode, j.position)
	if err != nil {
		return 0, err
	}
	if r.start == 0 {
		return 0, damaged("the journal has a hole at its block %d", j.position)
	}
	if j.position++; j.position == j.end {
		j.position = j.first
	}
	return r.start, nil
}

// body checks and removes the checksum that ends a descriptor or revoke block.
func (j *journal) body(t *transaction, data []byte) []byte {
	if !j.has(journalChecksums) {
		return data
	}
	end := len(data) - 4
	if j.seed.addBlanking(data, end, 4) != checksum(be32(data, end)) {
		t.broken = true
	}
	return data[:end]
}

func (f journalFormat) blockNumberSize() int {
	if f.has(journal64Bit) {
		return 8
	}
	return 4
}

func (f journalFormat) tagSize() int {
	switch {
	case f.has(journalChecksumV3):
		return 16
	case f.has(journalChecksumV2):
		return f.blockNumberSize() + 6
	}
	return f.blockNumberSize() + 4
}

// readTags passes the copies that follow a descriptor block.
func (j *journal) readTags(t *transaction, body []byte) error {
	const uuidSize = 16
	for at := journalHeaderSize; at+j.tagSize() <= len(body); at += j.tagSize() {
		stored, err := j.advance()
		if err != nil {
			return err
		}
		flags := be16(body, at+6)
		logged := loggedBlock{
			home:     int64(be32(body, at)),
			stored:   stored,
			sequence: j.sequence,
			checksum: be16(body, at+4),
			escaped:  flags&tagEscaped != 0,
		}
		if j.has(journal64Bit) {
			logged.home = join(be32(body, at+8), be32(body, at))
		}
		if j.has(journalChecksumV3) {
			logged.checksum = be32(body, at+12)
		}
		t.logged = append(t.logged, logged)
		if flags&tagLast != 0 {
			break
		}
		if flags&tagSameUUID == 0 {
			at += uuidSize
		}
	}
	return nil
}

func (j *journal) readRevokes(t *transaction, body []byte) error {
	end, size := int64(be32(body, journalHeaderSize)), j.blockNumberSize()
	if end > int64(len(body)) {
		t.broken = true
		return nil
	}
	for at := journalHeaderSize + 4; at+size <= int(end); at += size {
		block := int64(be32(body, at))
		if j.has(journal64Bit) {
			block = join(be32(body, at), be32(body, at+4))
		}
		t.revoked = append(t.revoked, block)
	}
	if len(t.revoked) > maxRevokes {
		return unsupported("a transaction of its journal revokes more than %d blocks", maxRevokes)
	}
	return nil
}
