package ext4

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"harness/fs"
)

// tester is what testing.TB and rapid.T have in common.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
	Context() context.Context
}

func check(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func scratch(t tester) string {
	dir, err := os.MkdirTemp("", "ext4-test")
	check(t, err)
	t.Cleanup(func() { check(t, os.RemoveAll(dir)) })
	return dir
}

func noise(seed uint64, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8(sha256.Sum256(fmt.Append(nil, seed))).Read(data)
	return data
}

func writeFile(t tester, path string, data []byte) string {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, data, 0o644))
	return path
}

// hostFile returns the path of a new file with that content.
func hostFile(t tester, data []byte) string { return writeFile(t, scratch(t)+"/file", data) }

// e2fsprogs prepares a program that is usually not on an ordinary user's PATH.
func e2fsprogs(t tester, name string, args ...string) *exec.Cmd {
	if _, err := exec.LookPath(name); err != nil {
		name = "/usr/sbin/" + name
	}
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Env = append(os.Environ(), "LC_ALL=C", "TZ=UTC", "MKE2FS_CONFIG=testdata/mke2fs.conf")
	return cmd
}

// A disk is an image file that counts what is read from it.
type disk struct {
	t    tester
	file *os.File
	size int64
	read atomic.Int64
}

func blankDisk(t tester, size int64) *disk {
	file, err := os.Create(scratch(t) + "/disk")
	check(t, err)
	t.Cleanup(func() { check(t, file.Close()) })
	check(t, file.Truncate(size))
	return &disk{t: t, file: file, size: size}
}

// format makes a filesystem that holds the folder source, unless that is "".
func format(t tester, source string, size int64, options ...string) *disk {
	t.Helper()
	d := blankDisk(t, size)
	args := []string{"-qF", "-t", "ext4", "-T", "ext4", "-b", "4096", "-I", "256", "-E", "lazy_itable_init,lazy_journal_init,nodiscard"}
	if source != "" {
		args = append(args, "-d", source)
	}
	if out, err := e2fsprogs(t, "mke2fs", append(append(args, options...), d.file.Name())...).CombinedOutput(); err != nil {
		t.Fatalf("mke2fs: %v: %s", err, out)
	}
	return d
}

func (d *disk) ReadAt(p []byte, off int64) (int, error) {
	d.read.Add(int64(len(p)))
	return d.file.ReadAt(p, off)
}

func (d *disk) bytesAt(off, size int64) []byte {
	data := make([]byte, size)
	_, err := d.file.ReadAt(data, off)
	check(d.t, err)
	return data
}

func (d *disk) write(off int64, data []byte) {
	_, err := d.file.WriteAt(data, off)
	check(d.t, err)
}

func (d *disk) flip(off int64) { d.write(off, []byte{^d.bytesAt(off, 1)[0]}) }

// stored returns the offsets of the 4 KiB chunks that are not holes.
func (d *disk) stored() (offsets []int64) {
	for end := int64(0); ; {
		start, err := d.file.Seek(end, unix.SEEK_DATA)
		if err != nil {
			return offsets
		}
		end, err = d.file.Seek(start, unix.SEEK_HOLE)
		check(d.t, err)
		for off := start &^ 4095; off < end; off += 4096 {
			offsets = append(offsets, off)
		}
	}
}

func (d *disk) clone(t tester) *disk {
	c := blankDisk(t, d.size)
	for _, off := range d.stored() {
		c.write(off, d.bytesAt(off, 4096))
	}
	return c
}

// debugfs runs commands, none of which may complain, and returns their output.
func (d *disk) debugfs(commands ...string) string {
	d.t.Helper()
	var stderr bytes.Buffer
	cmd := e2fsprogs(d.t, "debugfs", "-w", "-f", "-", d.file.Name())
	cmd.Stdin, cmd.Stderr = strings.NewReader(strings.Join(commands, "\n")+"\n"), &stderr
	out, err := cmd.Output()
	if _, complaint, _ := strings.Cut(stderr.String(), "\n"); err != nil || complaint != "" {
		d.t.Fatalf("debugfs %q: %v: %s", commands, err, complaint)
	}
	return string(out)
}

// fsck fails unless e2fsck ends with no error left.
func (d *disk) fsck(options ...string) {
	d.t.Helper()
	cmd := e2fsprogs(d.t, "e2fsck", append(options, d.file.Name())...)
	if out, err := cmd.CombinedOutput(); err != nil && cmd.ProcessState.ExitCode() != 1 {
		d.t.Fatalf("e2fsck: %v: %s", err, out)
	}
}

// blockOf asks debugfs where a block of a file is.
func (d *disk) blockOf(path string, block int) (number int64) {
	_, out, _ := strings.Cut(d.debugfs(fmt.Sprintf("bmap %s %d", path, block)), "\n")
	_, err := fmt.Sscan(out, &number)
	check(d.t, err)
	return number
}

func (d *disk) open() *Image {
	d.t.Helper()
	i, err := Open(d, d.size)
	check(d.t, err)
	return i
}

func find(ctx context.Context, i *Image, path string) (n fs.Node, err error) {
	n = i.Root()
	for name := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' }) {
		if n, _, err = n.(fs.Dir).Lookup(ctx, name); err != nil {
			return nil, err
		}
	}
	return n, nil
}

func mustFind(t tester, i *Image, path string) *node {
	t.Helper()
	n, err := find(t.Context(), i, path)
	check(t, err)
	return n.(*node)
}

func readFile(ctx context.Context, n fs.Node, off, size int64) ([]byte, error) {
	h, err := n.(fs.File).Open(ctx, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	data := bytes.Repeat([]byte{0xaa}, int(size))
	count, err := h.Read(ctx, data, off)
	if err != nil {
		return nil, err
	}
	return data[:count], h.Close()
}

// A summary holds all that Diff compares at a path.
type summary struct {
	mode, uid, gid uint32
	device         uint64
	size           int64
	content        [sha256.Size]byte
	xattrs         string
}

// walk reads a whole tree through the public interfaces, up to limit bytes of each file.
func walk(ctx context.Context, i *Image, limit int64) (map[string]summary, error) {
	tree := map[string]summary{}
	var visit func(path string, n fs.Node) error
	visit = func(path string, n fs.Node) (err error) {
		if tree[path], err = summarise(ctx, n, limit); err != nil || tree[path].mode&syscall.S_IFMT != syscall.S_IFDIR {
			return err
		}
		entries, err := n.(fs.Dir).List(ctx)
		for _, e := range entries {
			child, _, err := n.(fs.Dir).Lookup(ctx, e.Name)
			if err == nil {
				err = visit(filepath.Join(path, e.Name), child)
			}
			if err != nil {
				return err
			}
		}
		return err
	}
	return tree, visit("/", i.Root())
}

func summarise(ctx context.Context, n fs.Node, limit int64) (summary, error) {
	attr, err := n.Stat(ctx)
	var content []byte
	switch attr.Type() {
	case syscall.S_IFREG:
		content, err = readFile(ctx, n, 0, min(attr.Size, limit))
	case syscall.S_IFLNK:
		var target string
		target, err = n.(fs.Link).Readlink(ctx)
		content = []byte(target)
	default:
		attr.Size = 0
	}
	if err != nil {
		return summary{}, err
	}
	s := summary{attr.Mode, attr.UID, attr.GID, attr.Rdev, attr.Size, sha256.Sum256(content), ""}
	names, err := n.(fs.XattrReader).ListXattrs(ctx)
	for _, name := range names {
		value, err := n.(fs.XattrReader).GetXattr(ctx, name)
		if err != nil {
			return s, err
		}
		s.xattrs += fmt.Sprintf("%s=%q ", name, value)
	}
	return s, err
}

func (d *disk) tree() map[string]summary {
	d.t.Helper()
	tree, err := walk(d.t.Context(), d.open(), 64<<20)
	check(d.t, err)
	return tree
}

// problem returns the first error from opening and reading everything.
func problem(ctx context.Context, disk io.ReaderAt, size int64) error {
	i, err := Open(disk, size)
	if err == nil {
		_, err = walk(ctx, i, 1<<20)
	}
	return err
}

// wantEIO requires the kind to be explicit, and the sentence to have those words.
func wantEIO(t *testing.T, err error, words string) {
	t.Helper()
	if !errors.Is(err, syscall.EIO) || !strings.Contains(err.Error(), words) {
		t.Fatalf("got %v, want EIO that says %q", err, words)
	}
}
