package ext4

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
)

// A dirtyDisk has a journal that e2fsck has yet to replay.
type dirtyDisk struct {
	*disk
	clean *disk
}

// journalled logs four transactions: new metadata; blocks 0 to 2 of /data, the
// first with the magic number; a revoke of blocks 1 and 2; and block 2 again.
// A fifth, for block 3, is never committed.
func journalled(t tester, features, openFlags string) dirtyDisk {
	source := scratch(t)
	writeFile(t, source+"/data", noise(1, 4*4096))
	writeFile(t, source+"/old", []byte("old"))
	clean := format(t, source, 16<<20, "-O", features)
	edited := clean.clone(t)
	edited.debugfs("mkdir new", "symlink new/link target", "rm old")
	var numbers []string
	var metadata []byte
	for _, e := range differingChunks(clean, edited) {
		numbers = append(numbers, fmt.Sprint(e.Offset/4096))
		metadata = append(metadata, edited.bytesAt(e.Offset, 4096)...)
	}
	data, magic := clean.blockOf("data", 0), binary.BigEndian.AppendUint32(nil, journalMagic)
	dirty := clean.clone(t)
	dirty.debugfs("jo "+openFlags,
		fmt.Sprintf("jw -b %s %s", strings.Join(numbers, ","), hostFile(t, metadata)),
		fmt.Sprintf("jw -b %d-%d %s", data, data+2, hostFile(t, append(magic, noise(2, 3*4096-4)...))),
		fmt.Sprintf("jw -r %d,%d", data+1, data+2),
		fmt.Sprintf("jw -b %d %s", data+2, hostFile(t, noise(3, 4096))),
		fmt.Sprintf("jw -c -b %d %s", data+3, hostFile(t, noise(4, 4096))),
		"jc")
	return dirtyDisk{dirty, clean}
}

// logBlocks returns the offsets of the log's blocks of one kind.
func (d dirtyDisk) logBlocks(kind uint32) (offsets []int64) {
	for _, off := range d.stored() {
		if head := d.bytesAt(off, 8); be32(head, 0) == journalMagic && be32(head, 4) == kind {
			offsets = append(offsets, off)
		}
	}
	return offsets
}

func matchE2fsck(t *testing.T, d dirtyDisk) {
	t.Helper()
	recovered := d.clone(t)
	recovered.fsck("-y", "-E", "journal_only")
	if changes := naiveDiff(recovered.tree(), d.tree()); len(changes) != 0 {
		t.Errorf("the replay differs from e2fsck's: %s", render(changes))
	}
	if got, _ := diffDisks(t, d.clean, d.disk); got != "M/data A/new A/new/link D/old" {
		t.Errorf("against the clean disk: got %q", got)
	}
	matchNaiveDiff(t, d.disk, recovered)
}

func TestReplayMatchesE2fsck(t *testing.T) {
	for _, c := range []struct {
		features, flags string
		journal         uint32
	}{
		{"64bit", "-c -v 3", journal64Bit | journalChecksumV3},
		{"64bit", "-c -v 2", journal64Bit | journalChecksumV2},
		{"^64bit", "-c -v 3", journalChecksumV3},
		{"^64bit", "-c -v 2", journalChecksumV2},
		{"^metadata_csum", "", journal64Bit},
		{"^metadata_csum,^64bit", "", 0},
	} {
		t.Run(c.features+c.flags, func(t *testing.T) {
			d := journalled(t, c.features, c.flags)
			if got := d.open().replayed.features; got != c.journal|journalRevokes {
				t.Fatalf("debugfs made a journal with features %#x", got)
			}
			matchE2fsck(t, d)
			got, err := readFile(t.Context(), mustFind(t, d.open(), "data"), 4090, 1<<20)
			old := noise(1, 4*4096)
			want := bytes.Join([][]byte{noise(2, 4092)[4086:], old[4096:8192], noise(3, 4096), old[12288:]}, nil)
			if err != nil || !bytes.Equal(got, want) {
				t.Errorf("wrong content: %v", err)
			}
		})
	}
}

func TestReplayOfWrappedLog(t *testing.T) {
	d := journalled(t, "^metadata_csum", "")
	const length, shift = 40, 35 // of the log, which starts at block 1
	var places []int64
	var log [][]byte
	for block := range length {
		places = append(places, d.blockOf("<8>", block+1)*4096)
		log = append(log, d.bytesAt(places[block], 4096))
	}
	for block, data := range log {
		d.write(places[(block+shift)%length], data)
	}
	super := d.blockOf("<8>", 0) * 4096
	d.write(super+0x1c, binary.BigEndian.AppendUint32(nil, 1+shift))
	d.write(super+0x10, binary.BigEndian.AppendUint32(nil, 1+length))
	got := d.tree()
	if changes := naiveDiff(journalled(t, "^metadata_csum", "").tree(), got); len(changes) != 0 {
		t.Errorf("the wrapped log gives another tree: %s", render(changes))
	}
}

func TestTornLastCommitIsIgnored(t *testing.T) {
	d := journalled(t, "64bit", "-c")
	commits := d.logBlocks(commitBlock)
	d.flip(commits[3] + 0x10)
	d.write(d.logBlocks(descriptorBlock)[3], make([]byte, 4096))
	got, err := readFile(t.Context(), mustFind(t, d.open(), "data"), 8192, 4096)
	if err != nil || !bytes.Equal(got, noise(1, 3*4096)[8192:]) {
		t.Errorf("wrong content: %v", err)
	}
}

func TestCorruptJournalIsRefused(t *testing.T) {
	d := journalled(t, "64bit", "-c")
	for _, c := range []struct {
		off  int64
		want string
	}{
		{d.logBlocks(journalSuperblockV2)[0], "no superblock"},
		{d.logBlocks(journalSuperblockV2)[0] + 0x1f, "superblock fails"},
		{d.logBlocks(descriptorBlock)[1] + 2000, "corrupt"},
		{d.logBlocks(revokeBlock)[0] + 2000, "corrupt"},
		{d.logBlocks(commitBlock)[0] + 2000, "corrupt"},
		{d.logBlocks(descriptorBlock)[1] + 4096 + 2000, "copy of block"},
	} {
		d.flip(c.off)
		wantEIO(t, problem(t.Context(), d, d.size), c.want)
		d.flip(c.off)
	}
}

func TestUnreplayableJournalIsRefused(t *testing.T) {
	d := journalled(t, "^metadata_csum", "")
	super := d.logBlocks(journalSuperblockV2)[0]
	d.write(super+0x10, []byte{0, 0, 0, 2})
	wantEIO(t, problem(t.Context(), d, d.size), "never ends")
	d.write(super+0x2b, []byte{0x23})
	wantEIO(t, problem(t.Context(), d, d.size), "fast_commit")
}
