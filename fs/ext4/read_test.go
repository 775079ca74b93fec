package ext4

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"harness/fs"
)

// sampleSource returns a folder with a little of everything.
func sampleSource(t tester) string {
	dir := scratch(t)
	for _, size := range []int{0, 1, 59, 4095, 4096, 4097, 70_000} {
		writeFile(t, fmt.Sprintf("%s/sizes/%d", dir, size), noise(1, size))
	}
	writeFile(t, dir+"/a/b/c/"+strings.Repeat("n", 255), []byte("long name"))
	writeFile(t, dir+"/a/odd \n\t\xff name", []byte("odd name"))
	writeIslands(t, dir+"/sparse", 8, 40_000)
	check(t, os.Link(dir+"/sizes/4097", dir+"/a/b/hard"))
	check(t, os.Symlink("/etc/../passwd//", dir+"/a/absolute"))
	for _, size := range []int{59, 60, 1000} {
		check(t, os.Symlink(strings.Repeat("../", size)[:size], fmt.Sprintf("%s/a/link%d", dir, size)))
	}
	check(t, unix.Mkfifo(dir+"/fifo", 0o600))
	check(t, unix.Mknod(dir+"/socket", unix.S_IFSOCK|0o600, 0))
	check(t, unix.Chmod(dir+"/sizes/1", 0o6751))
	return dir
}

// writeIslands makes a sparse file with a little data after each gap.
func writeIslands(t tester, path string, count int, gap int64) {
	file, err := os.Create(path)
	check(t, err)
	for n := range count {
		_, err := file.WriteAt(noise(uint64(n), 100), int64(n+1)*gap)
		check(t, err)
	}
	check(t, file.Close())
}

func matchSource(t *testing.T, d *disk, source string) {
	t.Helper()
	tree := d.tree()
	check(t, filepath.Walk(source, func(path string, info os.FileInfo, err error) error {
		if path == source || err != nil {
			return err
		}
		stat := info.Sys().(*syscall.Stat_t)
		var content []byte
		if info.Mode().IsRegular() {
			content, err = os.ReadFile(path)
		} else if target, err := os.Readlink(path); err == nil {
			content = []byte(target)
		}
		name := strings.TrimPrefix(path, source)
		want := summary{stat.Mode, stat.Uid, stat.Gid, 0, int64(len(content)), sha256.Sum256(content), tree[name].xattrs}
		if tree[name] != want {
			t.Errorf("%q is %v, want %v", name, tree[name], want)
		}
		delete(tree, name)
		return err
	}))
	if len(tree) != 2 {
		t.Errorf("want only the root and lost+found besides the source, got %v", tree)
	}
}

func TestTreeMatchesSource(t *testing.T) {
	source := sampleSource(t)
	for _, options := range []string{
		"", "-b 1024", "-b 2048 -I 512", "-I 128", "-g 1024 -N 64", "-O ^64bit,^flex_bg",
		"-O metadata_csum_seed,orphan_file", "-O ^metadata_csum,uninit_bg", "-O ^extent,^64bit -b 1024",
	} {
		t.Run(options, func(t *testing.T) { matchSource(t, format(t, source, 32<<20, strings.Fields(options)...), source) })
	}
}

func TestAttributesMatchDebugfs(t *testing.T) {
	d := format(t, sampleSource(t), 16<<20)
	i := d.open()
	for _, path := range []string{"/", "/a", "/sparse", "/a/b/hard", "/sizes/4097", "/a/link59", "/a/link60", "/fifo"} {
		attr, err := mustFind(t, i, path).Stat(t.Context())
		check(t, err)
		stat := strings.Join(strings.Fields(d.debugfs("stat "+path)), " ")
		for _, want := range []string{
			fmt.Sprintf("Inode: %d ", attr.Ino),
			fmt.Sprintf("Size: %d ", attr.Size),
			fmt.Sprintf("Links: %d Blockcount: %d ", attr.Nlink, attr.Blocks),
			fmt.Sprintf("mtime: 0x%08x:", attr.Mtime.Unix()),
		} {
			if !strings.Contains(stat, want) {
				t.Errorf("%s: debugfs does not say %q: %s", path, want, stat)
			}
		}
		if attr.Caching != fs.Frozen || attr.Jail != (path == "/") {
			t.Errorf("%s: caching %v, jail %v", path, attr.Caching, attr.Jail)
		}
	}
}

func TestWideFields(t *testing.T) {
	d := format(t, "", 16<<20)
	d.debugfs("mknod null c 1 3", "mknod wide b 300 60000", "sif null uid 4000000000", "sif null gid 70000",
		"sif null mtime 21500102030405", "sif null mtime_hi "+fmt.Sprint(123456789<<2|1),
		"sif null atime_lo 0xffffffff", "sif null atime_hi 4", "sif null ctime_lo 0x80000000", "sif null ctime_hi 1")
	i := d.open()
	got := i.attr(mustFind(t, i, "null").inode)
	if got.UID != 4000000000 || got.GID != 70000 || got.Rdev != unix.Mkdev(1, 3) || got.Type() != syscall.S_IFCHR ||
		!got.Mtime.Equal(time.Date(2150, 1, 2, 3, 4, 5, 123456789, time.UTC)) ||
		!got.Atime.Equal(time.Unix(-1, 1)) || !got.Ctime.Equal(time.Unix(1<<31, 0)) {
		t.Errorf("null is %+v", got)
	}
	if got := i.attr(mustFind(t, i, "wide").inode); got.Rdev != unix.Mkdev(300, 60000) || got.Type() != syscall.S_IFBLK {
		t.Errorf("wide is %+v", got)
	}
}

func TestDeepBlockMaps(t *testing.T) {
	source := scratch(t)
	writeIslands(t, source+"/islands", 500, 8300)
	writeIslands(t, source+"/far", 3, 3<<30)
	want, err := os.ReadFile(source + "/islands")
	check(t, err)
	for _, features := range []string{"extent", "^extent,^64bit"} {
		d := format(t, source, 16<<20, "-b", "1024", "-O", features)
		i := d.open()
		islands := mustFind(t, i, "islands")
		if depth := le16(islands.inode.blockMap(), 6); features == "extent" && depth < 2 {
			t.Fatalf("the extent tree has depth %d", depth)
		}
		for off := 0; off < len(want); off += 33_333 {
			got, err := readFile(t.Context(), islands, int64(off), 50_000)
			if err != nil || !bytes.Equal(got, want[off:min(off+50_000, len(want))]) {
				t.Fatalf("%s: wrong bytes at %d: %v", features, off, err)
			}
		}
		got, err := readFile(t.Context(), mustFind(t, i, "far"), 9<<30-5000, 9000)
		if err != nil || !bytes.Equal(got, append(make([]byte, 5000), noise(2, 100)...)) {
			t.Fatalf("%s: wrong bytes at 9 GiB: %v", features, err)
		}
	}
}

func TestUnwrittenExtentsReadAsZeros(t *testing.T) {
	d := format(t, "", 16<<20)
	d.debugfs("write "+hostFile(t, noise(1, 4096))+" f", "fallocate f 1 9", "sif f size 40960")
	d.write(d.blockOf("f", 3)*4096, []byte("left by a deleted file"))
	got, err := readFile(t.Context(), mustFind(t, d.open(), "f"), 0, 50_000)
	if err != nil || !bytes.Equal(got, append(noise(1, 4096), make([]byte, 9*4096)...)) {
		t.Fatalf("wrong content: %v", err)
	}
}

func TestXattrs(t *testing.T) {
	const acl = "\x02\x00\x00\x00" + "\x01\x00\x06\x00\xff\xff\xff\xff" + "\x02\x00\x04\x00\xe8\x03\x00\x00" +
		"\x04\x00\x04\x00\xff\xff\xff\xff" + "\x10\x00\x04\x00\xff\xff\xff\xff" + "\x20\x00\x00\x00\xff\xff\xff\xff"
	large := noise(1, 900)
	d := format(t, "", 16<<20)
	d.debugfs("mkdir f", "ea_set f user.small one", "ea_set -f "+hostFile(t, large)+" f trusted.large",
		`ea_set f security.empty ""`, "ea_set -f "+hostFile(t, []byte(acl))+" f "+accessACL)
	want := fmt.Sprintf(`security.empty="" %s=%q trusted.large=%q user.small="one" `, accessACL, acl, large)
	if got := d.tree()["/f"].xattrs; got != want {
		t.Errorf("got %s\nwant %s", got, want)
	}
}

func TestLargeFolderIsReadOnce(t *testing.T) {
	source := scratch(t)
	first := writeFile(t, source+"/big/first", nil)
	for n := range 3000 {
		check(t, os.Link(first, fmt.Sprintf("%s/big/%0200d", source, n)))
	}
	for n := range 3 * cachedSmallFolders {
		check(t, os.Mkdir(fmt.Sprintf("%s/big/folder%d", source, n), 0o755))
	}
	d := format(t, source, 16<<20)
	for _, hashed := range []bool{false, true} {
		if hashed {
			d.fsck("-fyD")
			if out := d.debugfs("htree big"); !strings.Contains(out, "Root node dump") {
				t.Fatalf("the folder has no index: %.200s", out)
			}
		}
		d.read.Store(0)
		matchSource(t, d, source)
		if got := d.read.Load(); got > 2<<20 {
			t.Errorf("hashed %v: a walk of about 1.6 MB of folders read %d bytes", hashed, got)
		}
	}
}

func TestStatFS(t *testing.T) {
	d := format(t, sampleSource(t), 1<<30)
	stats := d.debugfs("stats -h")
	stat := func(name string) (n uint64) {
		_, err := fmt.Sscan(regexp.MustCompile(name + `: +(\d+)`).FindStringSubmatch(stats)[1], &n)
		check(t, err)
		return n
	}
	want := fs.Capacity{
		BlockSize: 4096, Blocks: stat("Block count") - stat("Overhead clusters"), FreeBlocks: stat("Free blocks"),
		AvailableBlocks: stat("Free blocks") - stat("Reserved block count"), Files: stat("Inode count"), FreeFiles: stat("Free inodes"),
	}
	d.debugfs("ssv free_blocks_count 5")
	if got, err := d.open().Root().(fs.Volume).StatFS(t.Context()); err != nil || got != want {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestMisuse(t *testing.T) {
	ctx, i := t.Context(), format(t, sampleSource(t), 16<<20).open()
	file := mustFind(t, i, "sizes/1")
	kind := func(_ any, err error) syscall.Errno { return fs.Errno(err) }
	for n, c := range [][2]syscall.Errno{
		{kind(find(ctx, i, "absent")), syscall.ENOENT},
		{kind(find(ctx, i, "a/..")), syscall.ENOENT},
		{kind(file.List(ctx)), syscall.ENOTDIR},
		{kind(file.Readlink(ctx)), syscall.EINVAL},
		{kind(file.GetXattr(ctx, "user.absent")), syscall.ENODATA},
		{kind(file.Open(ctx, os.O_RDWR)), syscall.EROFS},
		{kind(file.Open(ctx, os.O_TRUNC)), syscall.EROFS},
		{kind(readFile(ctx, file, -1, 1)), syscall.EINVAL},
		{kind(readFile(ctx, file, 1<<62, 1)), 0},
		{kind(readFile(ctx, i.Root(), 0, 1)), syscall.EISDIR},
		{kind(readFile(ctx, mustFind(t, i, "fifo"), 0, 1)), syscall.ENXIO},
	} {
		if c[0] != c[1] {
			t.Errorf("case %d: got %v, want %v", n, c[0], c[1])
		}
	}
}

func TestConcurrentWalks(t *testing.T) {
	d := format(t, sampleSource(t), 16<<20)
	want, shared := d.tree(), d.open()
	var walks sync.WaitGroup
	for range 8 {
		walks.Go(func() {
			if got, err := walk(t.Context(), shared, 64<<20); err != nil || !maps.Equal(got, want) {
				t.Errorf("a walk saw another tree: %v", err)
			}
		})
	}
	walks.Wait()
}
