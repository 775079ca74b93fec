package simulated

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"syscall"
)

const (
	blockSize = 4096
	tableSize = 4 * blockSize
)

// A volume is a filesystem with no folders. Each file is one extent of a device,
// and is written anew when it changes. A disk starts with the table of files as
// it was last synced, in JSON.
type volume struct {
	Files  map[string]extent
	Synced map[string]extent // whose blocks must last until the next sync
	Syncs  uint64
}

type table struct {
	Files map[string]extent
	Syncs uint64
}

type extent struct{ Offset, Length int64 }

func (e extent) read(from Device) ([]byte, error) {
	if e.Offset < 0 || e.Length < 0 || e.Length > from.Size()-e.Offset {
		return nil, fmt.Errorf("%d bytes at %d are not on the device: %w", e.Length, e.Offset, syscall.EINVAL)
	}
	data := make([]byte, e.Length)
	_, err := from.ReadAt(data, e.Offset)
	return data, err
}

// store writes data to the first gap that holds it, and leaves that gap free.
func (v *volume) store(to Device, data []byte) (extent, error) {
	taken := slices.AppendSeq(slices.Collect(maps.Values(v.Files)), maps.Values(v.Synced))
	slices.SortFunc(taken, func(a, b extent) int { return cmp.Compare(a.Offset, b.Offset) })
	place := extent{tableSize, int64(len(data))}
	for _, e := range taken {
		if place.Offset+place.Length <= e.Offset {
			break
		}
		place.Offset = max(place.Offset, (e.Offset+e.Length+blockSize-1)/blockSize*blockSize)
	}
	if place.Offset+place.Length > to.Size() {
		return extent{}, syscall.ENOSPC
	}
	_, err := to.WriteAt(data, place.Offset)
	return place, err
}

func (v *volume) write(to Device, path string, data []byte) error {
	place, err := v.store(to, data)
	if err != nil {
		return err
	}
	if v.Files == nil {
		v.Files = map[string]extent{}
	}
	v.Files[path] = place
	return nil
}

func (v *volume) sync(disk Disk) error {
	if maps.Equal(v.Files, v.Synced) {
		return nil
	}
	encoded, err := json.Marshal(table{v.Files, v.Syncs + 1})
	if err != nil {
		return err
	}
	if len(encoded) >= tableSize {
		return syscall.ENOSPC
	}
	if _, err := disk.WriteAt(append(encoded, 0), 0); err != nil {
		return err
	}
	v.Synced, v.Syncs = maps.Clone(v.Files), v.Syncs+1
	return disk.Sync()
}

func readTable(disk Disk) (t table, err error) {
	blocks, err := extent{0, tableSize}.read(disk)
	if encoded, _, _ := bytes.Cut(blocks, []byte{0}); err == nil && len(encoded) > 0 {
		err = json.Unmarshal(encoded, &t)
	}
	return t, err
}

func (v *volume) mount(disk Disk) error {
	t, err := readTable(disk)
	*v = volume{Files: t.Files, Synced: maps.Clone(t.Files), Syncs: t.Syncs}
	return err
}

// matches returns an error unless the disk is the one that was last synced.
func (v *volume) matches(disk Disk) error {
	t, err := readTable(disk)
	if err == nil && (t.Syncs != v.Syncs || !maps.Equal(t.Files, v.Synced)) {
		return errors.New("the disk is not of the same instant as the memory")
	}
	return err
}
