package object

import (
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"

	"harness/cas/internal/fault"
	"harness/cas/internal/index"
	"harness/cas/internal/pack"
)

// PackPrefix starts the keys that say how long each pack must be.
const PackPrefix = 'p'

func packKey(id uint32) []byte { return binary.BigEndian.AppendUint32([]byte{PackPrefix}, id) }

func packChanges(lengths map[uint32]int64) (changes []index.Change) {
	for _, id := range slices.Sorted(maps.Keys(lengths)) {
		changes = append(changes, index.Change{Key: packKey(id), Value: binary.BigEndian.AppendUint32(nil, uint32(lengths[id]))})
	}
	return changes
}

// AdoptPacks makes the packs in dir durable, and returns the keys that vouch for them as they are.
func AdoptPacks(dir string) ([]index.Change, error) {
	lengths, err := pack.SyncAll(dir)
	for id := range lengths {
		if checkPack(pack.Path(dir, id), 0) != nil {
			delete(lengths, id) // It was never synced, or holds nothing now.
		}
	}
	return packChanges(lengths), err
}

// CheckPacks names the first pack in dir that is missing, blank, or shorter than its key says.
func CheckPacks(dir string, keys []index.Change) error {
	for _, c := range keys {
		if len(c.Key) != 5 || len(c.Value) != 4 {
			continue
		}
		if err := checkPack(pack.Path(dir, binary.BigEndian.Uint32(c.Key[1:])), int64(binary.BigEndian.Uint32(c.Value))); err != nil {
			return err
		}
	}
	return nil
}

func checkPack(path string, length int64) error {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return fault.Damage("%s is missing from the store", path)
	}
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if info.Size() < length {
		return fault.Damage("%s has %d bytes, and the store wrote %d", path, info.Size(), length)
	}
	var label [labelSize]byte
	if _, err := io.ReadFull(f, label[:]); err != nil || label == [labelSize]byte{} {
		return fault.Damage("%s does not start as the store wrote it", path)
	}
	return nil
}

// packsOf returns the keys that go into the index with the newest entries.
func packsOf(entries []entry) []index.Change {
	lengths := map[uint32]int64{}
	for _, e := range entries {
		lengths[e.at.pack] = max(lengths[e.at.pack], int64(e.at.offset)+int64(e.at.length))
	}
	return packChanges(lengths)
}

// removePack deletes one that holds nothing of the index.
func (s *Store) removePack(id uint32) error {
	if err := s.Flush([]index.Change{{Key: packKey(id), Delete: true}}); err != nil {
		return err
	}
	return s.packs.Remove(id)
}
