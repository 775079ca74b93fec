package ext4

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"
	"testing"

	"harness/fs"
)

func TestHostileImages(t *testing.T) {
	source := sampleSource(t)
	writeFile(t, source+"/twins/x1", nil)
	writeFile(t, source+"/twins/x2", nil)
	base := format(t, source, 16<<20, "-O", "^metadata_csum")
	index := base.blockOf("twins", 0)
	for _, c := range []struct{ script, want string }{
		{"ln a a/self", "second name"},
		{"ln / a/b/root", "second name"},
		{"ln a/b a/again", "second name"},
		{"ln a a/b/c/ancestor", "belongs in"},
		{"ln a/b sizes/stepchild", "belongs in"},
		{"ln <8> journal", "reserved inode"},
		{"sif fifo mode 040755", "has type"},
		{"clri sizes/1", "not in use"},
		{"zap_block -f twins -o 33 -l 1 -p 51 0;zap_block -f twins -o 45 -l 1 -p 51 0", "twice"},
		{"zap_block -f twins -o 32 -l 1 -p 47 0", "impossible entry"},
		{"zap_block -f twins -o 28 -l 2 0", "entry of length 0"},
		{"zap_block -f twins -o 24 -l 4 -p 255 0", "no inode"},
		{"sif twins size 0", "own . and .."},
		{"sif twins size 0x10000000000", "larger than"},
		{"sif twins size 0xa00000;sif sizes size 0xa00000", "more than fits"},
		{"sif sparse size 0x7fffffffffffffff", "claims a size"},
		{"sif a/link60 size 0x100000000", "claims a target"},
		{"sif sparse extra_isize 400", "bytes of fields"},
		{"sif sparse block[1] 0xffff0004", "bad header"},
		{"sif sparse block[4] 0xffffffff", "outside"},
		{"sif sizes/1 block[5] 0xffffffff", "outside"},
		{"sif sizes/1 block[4] 0", "empty or overlap"},
		{fmt.Sprint("sif sparse file_acl ", index), "malformed"},
		{"set_bg 0 inode_table 4090", "tables of group 0"},
		{"ssv blocks_count 0xffffffffff", "blocks on a disk"},
		{"ssv inodes_per_group 0", "claims groups"},
		{"ssv inode_size 0", "claims inodes"},
		{"ssv log_block_size 40", "larger than 4 KiB"},
		{"feature inline_data casefold FEATURE_I30", "inline_data, casefold, FEATURE_I30"},
		{"feature -filetype", "filetype"},
		{"feature needs_recovery;ssv journal_inum 0", "not on the disk"},
	} {
		t.Run(c.script, func(t *testing.T) {
			d := base.clone(t)
			d.debugfs(strings.Split(c.script, ";")...)
			wantEIO(t, problem(t.Context(), d, d.size), c.want)
		})
	}
}

func TestDiffRefusesEndlessTrees(t *testing.T) {
	base := format(t, sampleSource(t), 16<<20)
	d := base.clone(t)
	d.debugfs("ln a a/b/c/ancestor")
	for _, before := range []*Image{nil, base.open()} {
		_, err := Diff(t.Context(), before, d.open(), differingChunks(base, d))
		wantEIO(t, err, "belongs in")
	}
}

func TestDiffGivesUpOnSharedBlocks(t *testing.T) {
	// Indirect blocks that point to themselves map a billion blocks.
	a := format(t, "", 16<<20, "-O", "^extent,^64bit")
	a.debugfs("write "+hostFile(t, []byte("x"))+" f", "sif f block[TIND] 4000", "sif f size 0x40000000000")
	a.write(4000*4096, bytes.Repeat(binary.LittleEndian.AppendUint32(nil, 4000), 1024))
	b := a.clone(t)
	b.debugfs("sif f flags 0x80")
	_, err := Diff(t.Context(), a.open(), b.open(), differingChunks(a, b))
	wantEIO(t, err, "more than fits")
}

func TestChecksumsCatchDamage(t *testing.T) {
	d := format(t, sampleSource(t), 16<<20)
	d.debugfs("ea_set -f " + hostFile(t, noise(1, 500)) + " sparse user.large")
	i := d.open()
	sparse := mustFind(t, i, "sparse").inode
	g, err := i.group(0)
	check(t, err)
	for words, off := range map[string]int64{
		"superblock fails":                               superblockOffset + 0x78,
		"descriptor of group 0":                          4096 + 0xc,
		fmt.Sprintf("damaged: inode %d ", sparse.number): g.inodeTable*4096 + int64(sparse.number-1)*256 + 0x10,
		"extent tree":                                    int64(le32(sparse.blockMap(), 16))*4096 + 2000,
		"folder 2 fails":                                 d.blockOf("/", 0)*4096 + 2000,
		"attributes":                                     sparse.xattrBlock()*4096 + 4000,
	} {
		d.flip(off)
		err := problem(t.Context(), d, d.size)
		wantEIO(t, err, words)
		wantEIO(t, err, "checksum")
		d.flip(off)
	}
}

func TestWhatIsNoFilesystem(t *testing.T) {
	d := format(t, sampleSource(t), 16<<20)
	wantEIO(t, problem(t.Context(), d, 0), "no room")
	wantEIO(t, problem(t.Context(), blankDisk(t, 1<<20), 1<<20), "no ext4 superblock")
	wantEIO(t, problem(t.Context(), io.NewSectionReader(d, 0, 20_000), d.size), "ends early")
}

// A failingDisk fails one read, the one after so many others.
type failingDisk struct {
	io.ReaderAt
	reads *int
}

func (d failingDisk) ReadAt(p []byte, off int64) (int, error) {
	if *d.reads--; *d.reads == -1 {
		return 0, syscall.ENOLINK
	}
	return d.ReaderAt.ReadAt(p, off)
}

func TestDiskErrorsPassThrough(t *testing.T) {
	d := journalled(t, "64bit", "-c")
	a := format(t, sampleSource(t), 16<<20)
	b := a.clone(t)
	b.debugfs("zap_block -f a/b/hard 0", "rm sparse", "ea_set -f "+hostFile(t, noise(1, 500))+" a user.large")
	diff := func(a, b *disk) func(*int) error {
		changed := differingChunks(a, b)
		return func(reads *int) error {
			before, errA := Open(failingDisk{a, reads}, a.size)
			after, errB := Open(failingDisk{b, reads}, b.size)
			if err := errors.Join(errA, errB); err != nil {
				return err
			}
			_, err := Diff(t.Context(), before, after, changed)
			return err
		}
	}
	for n, use := range []func(*int) error{
		func(reads *int) error { return problem(t.Context(), failingDisk{b, reads}, b.size) },
		diff(a, b), diff(d.clean, d.disk), diff(a, d.disk),
	} {
		for failAt := 0; ; failAt++ {
			reads := failAt
			err := use(&reads)
			if reads >= 0 {
				check(t, err)
				break
			}
			if fs.Errno(err) != syscall.ENOLINK {
				t.Fatalf("use %d: read %d failed, but got %v", n, failAt, err)
			}
		}
	}
}
