package image

import (
	"encoding/binary"
	"hash/crc32"
	"os"
)

// Places in the superblock and the group descriptors of a disk from formatDisk.
const (
	blockCountAt = 1024 + 0x04
	uuidAt       = 1024 + 0x68

	descriptorsAt  = blockSize
	descriptorSize = 64
	flagsAt        = 0x12
	checksumAt     = 0x1e

	inodeTableZeroed = 0x4
)

// markInodeTablesZeroed records in every group what is true of a sparse file.
// A guest would otherwise zero the tables itself, dirtying its disk for minutes.
func markInodeTablesZeroed(disk *os.File) error {
	head := make([]byte, blockSize)
	if _, err := disk.ReadAt(head, 0); err != nil {
		return err
	}
	size := int64(binary.LittleEndian.Uint32(head[blockCountAt:])) * blockSize
	table := make([]byte, groupsIn(size)*descriptorSize)
	if _, err := disk.ReadAt(table, descriptorsAt); err != nil {
		return err
	}
	castagnoli := crc32.MakeTable(crc32.Castagnoli)
	seed := crc32.Checksum(head[uuidAt:uuidAt+16], castagnoli)
	for group := range len(table) / descriptorSize {
		descriptor := table[group*descriptorSize:][:descriptorSize]
		descriptor[flagsAt] |= inodeTableZeroed
		binary.LittleEndian.PutUint16(descriptor[checksumAt:], 0)
		sum := crc32.Update(seed, castagnoli, binary.LittleEndian.AppendUint32(nil, uint32(group)))
		sum = crc32.Update(sum, castagnoli, descriptor)
		// ext4 leaves out the inversion that ends a standard CRC.
		binary.LittleEndian.PutUint16(descriptor[checksumAt:], uint16(^sum))
	}
	_, err := disk.WriteAt(table, descriptorsAt)
	return err
}

func groupsIn(size int64) int64 {
	return (size + groupSize - 1) / groupSize
}
