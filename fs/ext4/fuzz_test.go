package ext4

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// A victim is an image in memory, to which a fuzz input is a list of patches.
type victim struct {
	data []byte
	// Patches go to the 16-byte lines that hold structure, or they would mostly miss.
	lines []int
}

// newVictims leaves out checksums, which would stop nearly every patch at the door.
func newVictims(f *testing.F) (victims []victim) {
	source := sampleSource(f)
	check(f, os.Remove(source+"/sizes/70000"))
	disks := []*disk{journalled(f, "^metadata_csum", "").disk}
	for _, features := range []string{"uninit_bg", "^extent,^64bit"} {
		d := format(f, source, 2<<20, "-b", "1024", "-g", "512", "-N", "64", "-O", "^metadata_csum,^has_journal,^resize_inode,"+features)
		d.debugfs("ea_set sparse user.small one", "ea_set sparse user.large "+strings.Repeat("x", 200))
		disks = append(disks, d)
	}
	for _, d := range disks {
		v := victim{data: d.bytesAt(0, d.size)}
		for at := 0; at < len(v.data); at += 16 {
			if zeros := bytes.Count(v.data[at:at+16], []byte{0}); zeros > 2 && zeros < 16 {
				v.lines = append(v.lines, at)
			}
		}
		victims = append(victims, v)
	}
	for seed := range uint64(600) {
		f.Add(uint8(seed), noise(seed, 4<<(seed%5)))
	}
	return victims
}

// A patchedDisk lays single bytes over an image, which spares copying it.
type patchedDisk struct {
	data    []byte
	patches map[int64]byte
}

func (v victim) patch(input []byte) patchedDisk {
	d := patchedDisk{v.data, map[int64]byte{}}
	for p := range slices.Chunk(input[:min(len(input)&^3, 1024)], 4) {
		d.patches[int64(v.lines[int(le16(p, 0))%len(v.lines)]+int(p[2]%16))] = p[3]
	}
	return d
}

func (d patchedDisk) ReadAt(p []byte, off int64) (int, error) {
	n := copy(p, d.data[off:off+int64(len(p))]) // panics at a read outside the disk
	for at, value := range d.patches {
		if at >= off && at < off+int64(n) {
			p[at-off] = value
		}
	}
	return n, nil
}

func onlyEIO(t *testing.T, err error) {
	t.Helper()
	if err != nil && !errors.Is(err, syscall.EIO) {
		t.Fatalf("got %v, want EIO or success", err)
	}
}

func FuzzRead(f *testing.F) {
	victims := newVictims(f)
	f.Fuzz(func(t *testing.T, which uint8, input []byte) {
		d := victims[int(which)%len(victims)].patch(input)
		i, err := Open(d, int64(len(d.data)))
		if onlyEIO(t, err); err != nil {
			return
		}
		_, err = walk(t.Context(), i, 100_000)
		onlyEIO(t, err)
		_, err = i.capacity(t.Context())
		onlyEIO(t, err)
	})
}

func FuzzDiff(f *testing.F) {
	victims := newVictims(f)
	f.Fuzz(func(t *testing.T, which uint8, input []byte) {
		v := victims[int(which)%len(victims)]
		// Half of the damage is in both images.
		x, y := v.patch(input[:len(input)/2]), v.patch(input)
		var changed []Extent
		for _, at := range slices.Sorted(maps.Keys(y.patches)) {
			if value, ok := x.patches[at]; !ok || value != y.patches[at] {
				changed = append(changed, Extent{at, 1})
			}
		}
		a, errA := Open(x, int64(len(v.data)))
		b, errB := Open(y, int64(len(v.data)))
		if errA != nil || errB != nil {
			return
		}
		for _, images := range [][2]*Image{{a, b}, {b, a}, {nil, b}} {
			changes, err := Diff(t.Context(), images[0], images[1], changed)
			onlyEIO(t, err)
			for at, c := range changes {
				if !path.IsAbs(c.Path) || path.Clean(c.Path) != c.Path || at > 0 && changes[at-1].Path >= c.Path {
					t.Fatalf("%q is unclean or out of order in %q", c.Path, render(changes))
				}
			}
		}
	})
}
