package image

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

func e2fsprogs(t testing.TB, name string, args ...string) string {
	t.Helper()
	out, err := output(t.Context(), program{name, "e2fsprogs"}.command(t.Context(), args...))
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return string(out)
}

func wantClean(t testing.TB, disk string) {
	t.Helper()
	// With -n, some complaints leave the exit status at 0.
	if out := e2fsprogs(t, "e2fsck", "-fn", disk); strings.Contains(out, "? no") {
		t.Errorf("e2fsck complains:\n%s", out)
	}
}

func query(t testing.TB, disk, verb, path string) string {
	t.Helper()
	return e2fsprogs(t, "debugfs", "-R", verb+` "`+strings.ReplaceAll(path, `"`, `""`)+`"`, disk)
}

// describe returns such as "regular 4755 0:0", or "" if there is no such file.
func describe(t testing.TB, disk, path string) string {
	t.Helper()
	m := regexp.MustCompile(`(?s)Type: (\w+) +Mode: +0(\d+).*User: +(\d+) +Group: +(\d+)`).FindStringSubmatch(query(t, disk, "stat", path))
	if m == nil {
		return ""
	}
	return fmt.Sprintf("%s %s %s:%s", m[1], m[2], m[3], m[4])
}

func TestDisksOfAllSizes(t *testing.T) {
	c := Cache{Progress: t.Output()}
	img, err := c.Image(t.Context(), "busybox")
	check(t, err)
	disk := filepath.Join(t.TempDir(), "disk")
	for _, size := range []int64{1 << 40, img.MinDisk, img.MinDisk + 1, 129 << 20, 1e9 + 7, 8 << 30} {
		check(t, c.WriteDisk(t.Context(), img, size, disk))
		wantClean(t, disk)
		var stat syscall.Stat_t
		check(t, syscall.Stat(disk, &stat))
		if stat.Size != size || stat.Blocks*512 > img.MinDisk {
			t.Errorf("size %d: the file has %d bytes and occupies %d", size, stat.Size, stat.Blocks*512)
		}
		dump := regexp.MustCompile(`[ \t]+`).ReplaceAllString(e2fsprogs(t, "dumpe2fs", disk), " ")
		for _, line := range []string{
			"Filesystem features: has_journal ext_attr resize_inode dir_index filetype extent 64bit flex_bg sparse_super large_file huge_file dir_nlink extra_isize metadata_csum",
			"Block size: 4096", "Inode size: 256", "Reserved block count: 0", "Inodes per group: 8192",
		} {
			if !strings.Contains(dump, line+"\n") {
				t.Errorf("size %d: dumpe2fs lacks %q", size, line)
			}
		}
		groups, zeroed := int64(strings.Count(dump, ": (Blocks ")), int64(strings.Count(dump, "ITABLE_ZEROED"))
		if groups < max(1, size/groupSize) || zeroed != groups {
			t.Errorf("size %d: %d groups, of which %d need no initialising", size, groups, zeroed)
		}
	}
}

func TestWriteDiskRefusesWithoutWriting(t *testing.T) {
	c := Cache{Progress: t.Output()}
	img, err := c.Image(t.Context(), "busybox")
	check(t, err)
	dir := t.TempDir()
	for _, size := range []int64{-1, 0, img.MinDisk - 1, 1<<40 + 1} {
		wantError(t, c.WriteDisk(t.Context(), img, size, dir+"/disk"), syscall.EINVAL, "64M", "1T")
	}
	img.Digest = "of a cache since emptied"
	wantError(t, c.WriteDisk(t.Context(), img, 1<<30, dir+"/disk"), syscall.ESTALE)
	wantFiles(t, dir)
}

func BenchmarkWriteDisk(b *testing.B) {
	c := Cache{Progress: b.Output()}
	img, err := c.Image(b.Context(), "debian")
	check(b, err)
	for name, size := range map[string]int64{"8G": 8 << 30, "1T": 1 << 40} {
		b.Run(name, func(b *testing.B) {
			disk := filepath.Join(b.TempDir(), "disk")
			for b.Loop() {
				check(b, c.WriteDisk(b.Context(), img, size, disk))
				check(b, os.Remove(disk))
			}
		})
	}
}
