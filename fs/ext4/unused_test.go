package ext4

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

const threeGroups = 3 * 8 * usualBlockSize * usualBlockSize

// chunksThatDiffer compares two disks.
func chunksThatDiffer(a, b *disk) (changed []Extent) {
	for _, off := range b.stored() {
		if !bytes.Equal(a.bytesAt(off, 4096), b.bytesAt(off, 4096)) {
			changed = append(changed, Extent{off, 4096})
		}
	}
	return changed
}

func unusedBlocks(before, after *disk) (blocks spans) {
	for e := range Unused(before, after, after.size, chunksThatDiffer(before, after)) {
		blocks = append(blocks, span{e.Offset / 4096, (e.Offset + e.Length) / 4096})
	}
	return blocks
}

// withFiles makes a disk with the files 0 to 9, of 5 blocks each.
func withFiles(t *testing.T, options ...string) *disk {
	source := scratch(t)
	for n := range 10 {
		writeFile(t, fmt.Sprint(source, "/", n), noise(uint64(n), 5*4096))
	}
	return format(t, source, threeGroups, append([]string{"-N", "256", "-J", "size=4"}, options...)...)
}

func TestUnusedIsWhatWasDeletedAndNoMore(t *testing.T) {
	before := withFiles(t)
	after := before.clone(t)
	after.debugfs("write " + hostFile(t, noise(20, 3*4096)) + " brief")
	deleted := []int64{after.blockOf("brief", 2), after.blockOf("3", 0), after.blockOf("3", 4), after.blockOf("7", 2)}
	after.debugfs("rm 3", "rm 7", "rm brief")
	want := after.tree()

	unused := unusedBlocks(before, after)
	for _, block := range deleted {
		if !unused.touch(block, 1) {
			t.Errorf("block %d is not among %v", block, unused)
		}
	}
	if unused.touch(8*usualBlockSize, threeGroups) {
		t.Errorf("%v includes groups that have not changed", unused)
	}
	for _, off := range after.stored() {
		if unused.touch(off/4096, 1) {
			after.write(off, noise(21, 4096))
		}
	}
	if out, err := e2fsprogs(t, "e2fsck", "-fn", after.file.Name()).CombinedOutput(); err != nil {
		t.Errorf("e2fsck: %v: %s", err, out)
	}
	if got := after.tree(); fmt.Sprint(got) != fmt.Sprint(want) {
		t.Error("overwriting the unused blocks changed a file")
	}
}

func TestNothingIsUnusedInDoubt(t *testing.T) {
	sound := withFiles(t)
	for name, spoil := range map[string]func(*disk){
		"mounted":        func(d *disk) { d.debugfs("feature needs_recovery") },
		"not clean":      func(d *disk) { d.debugfs("ssv state 0") },
		"has errors":     func(d *disk) { d.debugfs("ssv state 3") },
		"no checksums":   func(d *disk) { d.debugfs("feature -metadata_csum") },
		"bad superblock": func(d *disk) { d.flip(superblockOffset + 0x78) },
		"bad descriptor": func(d *disk) { d.flip(4096 + 0xc) },
		"bad bitmap": func(d *disk) {
			g, err := d.open().group(0)
			check(t, err)
			d.write(g.blockBitmap*4096, make([]byte, 4096))
		},
	} {
		after := sound.clone(t)
		after.debugfs("rm 3")
		spoil(after)
		if unused := unusedBlocks(sound, after); len(unused) > 0 {
			t.Errorf("%s: got %v", name, unused)
		}
	}
}

func TestWhatWasDeletedInDoubtIsFoundLater(t *testing.T) {
	before := withFiles(t)
	block := before.blockOf("3", 0)
	before.debugfs("rm 3")
	after := before.clone(t)
	before.debugfs("ssv state 0")
	lastBlock := []Extent{{after.size - 4096, 4096}}
	holds := func(e Extent) bool { return e.Offset <= block*4096 && block*4096 < e.Offset+e.Length }
	if !slices.ContainsFunc(slices.Collect(Unused(before, after, after.size, lastBlock)), holds) {
		t.Error("the deleted block stays for good")
	}
}

func TestClearRuns(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		bitmap := rapid.SliceOfN(rapid.OneOf(rapid.SampledFrom([]byte{0, 0xff}), rapid.Byte()), 0, 12).Draw(t, "bitmap")
		bits := rapid.Int64Range(0, 8*int64(len(bitmap))).Draw(t, "bits")
		var want []span
		for bit := range bits {
			switch last := len(want) - 1; {
			case bitmap[bit/8]>>(bit%8)&1 == 1:
			case last >= 0 && want[last].end == bit:
				want[last].end++
			default:
				want = append(want, span{bit, bit + 1})
			}
		}
		if got := slices.Collect(clearRuns(bitmap, bits)); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}
