package ninep

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"

	"harness/fs"
)

func writeFile(t *testing.T, dir, name, content string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
	check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
}

func TestListingSpansSeveralMessages(t *testing.T) {
	for _, count := range []int{3000, 4500} {
		dir := t.TempDir()
		var want []string
		for i := range count {
			want = append(want, fmt.Sprintf("%0255d", i))
			writeFile(t, dir, want[i], "")
		}
		entries, err := remote(t, dir).List(t.Context())
		check(t, err)
		var got []string
		for _, entry := range entries {
			got = append(got, entry.Name)
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("listed %d names, want the %d made", len(got), count)
		}
	}
}

func TestLargeTransfer(t *testing.T) {
	dir := t.TempDir()
	data := make([]byte, 5<<20+123)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	_, opened, err := remote(t, dir).Create(t.Context(), "big", syscall.O_RDWR|syscall.O_APPEND, 0o600)
	check(t, err)
	file := opened.(*handle)
	n, err := file.Write(t.Context(), data, 0)
	check(t, errors.Join(err, file.Sync(t.Context())))
	stored, err := os.ReadFile(filepath.Join(dir, "big"))
	check(t, err)
	if n != len(data) || !bytes.Equal(stored, data) {
		t.Fatalf("wrote %d bytes, and the file has %d that differ", n, len(stored))
	}
	got := make([]byte, 9<<20)
	n, err = file.Read(t.Context(), got, 7)
	check(t, err)
	if !bytes.Equal(got[:n], data[7:]) {
		t.Errorf("read %d bytes that differ from the %d written", n, len(data)-7)
	}
}

func TestInodeNumbersAreTheServers(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, dir, "sub/file", "")
	check(t, os.Link(filepath.Join(dir, "sub/file"), filepath.Join(dir, "twin")))
	tree := remote(t, dir)
	for _, name := range []string{".", "sub", "sub/file", "twin"} {
		attr, err := tree.at(name).Stat(t.Context())
		check(t, err)
		var st syscall.Stat_t
		check(t, syscall.Lstat(filepath.Join(dir, name), &st))
		if attr.Ino != st.Ino || attr.Jail != (name == ".") || attr.Caching != fs.Live {
			t.Errorf("%s has %+v, want inode %d", name, attr, st.Ino)
		}
	}
	capacity, err := tree.StatFS(t.Context())
	check(t, err)
	var st syscall.Statfs_t
	check(t, syscall.Statfs(dir, &st))
	if capacity.Blocks != st.Blocks || int64(capacity.BlockSize) != st.Bsize {
		t.Errorf("capacity is %+v, want %+v", capacity, st)
	}
}

func TestXattrsLeaveAnOpenFileAlone(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, dir, "file", "content")
	ctx, file := t.Context(), remote(t, dir).at("file")
	opened := mustOpen(t, file, syscall.O_RDONLY)
	if names, err := file.ListXattrs(ctx); err != nil || len(names) != 0 {
		t.Fatalf("a new file has %q, %v", names, err)
	}
	value := bytes.Repeat([]byte("v"), 3000)
	check(t, file.SetXattr(ctx, "user.long", value, 0))
	if names, err := file.ListXattrs(ctx); err != nil || !slices.Equal(names, []string{"user.long"}) {
		t.Fatalf("listed %q, %v", names, err)
	}
	if got, err := file.GetXattr(ctx, "user.long"); err != nil || !bytes.Equal(got, value) {
		t.Fatalf("got %d bytes, %v", len(got), err)
	}
	wantKind(t, "a value over the limit", file.SetXattr(ctx, "user.huge", make([]byte, 1<<17), 0), syscall.E2BIG)
	if n, err := opened.Read(ctx, make([]byte, 20), 0); n != 7 || err != nil {
		t.Errorf("read %d bytes, %v", n, err)
	}
}

func TestNodesOutliveTheirClientAndHandlesDoNot(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, dir, "file", "content")
	root := openLocal(t, dir)
	ctx, current, held := t.Context(), clientOf(t, root), 0
	file := Root(func(context.Context) (*Client, func(), error) {
		held++
		return current, func() { held-- }, nil
	}).at("file")
	old := mustOpen(t, file, syscall.O_RDWR)
	current = clientOf(t, root)

	_, err := old.Read(ctx, make([]byte, 1), 0)
	wantKind(t, "read", err, syscall.ESTALE)
	_, err = old.Write(ctx, []byte("x"), 0)
	wantKind(t, "write", err, syscall.ESTALE)
	_, err = old.Stat(ctx)
	wantKind(t, "stat", err, syscall.ESTALE)
	check(t, errors.Join(old.Close(), mustOpen(t, file, syscall.O_RDONLY).Close(), current.Close()))
	_, err = file.Stat(ctx)
	wantKind(t, "a closed client", err, syscall.ESTALE)
	if held != 0 {
		t.Errorf("the source is still held %d times", held)
	}
}

func TestRenameStaysWithinOneClient(t *testing.T) {
	type wrapper struct{ Tree }
	dir := t.TempDir()
	writeFile(t, dir, "file", "")
	root := openLocal(t, dir)
	ctx, c := t.Context(), clientOf(t, root)
	tree := Root(fixed(c))
	wantKind(t, "another client", tree.Rename(ctx, "file", remote(t, dir), "new"), syscall.EXDEV)
	wantKind(t, "another kind of tree", tree.Rename(ctx, "file", root, "new"), syscall.EXDEV)
	check(t, tree.Rename(ctx, "file", &wrapper{Root(fixed(c))}, "new"))
}

func TestInvalidNamesAreNotSent(t *testing.T) {
	tree := remote(t, t.TempDir())
	for _, name := range []string{"", ".", "..", "a/b", "a\x00"} {
		_, _, err := tree.Lookup(t.Context(), name)
		wantKind(t, name, err, syscall.EINVAL)
	}
	_, _, err := tree.Lookup(t.Context(), strings.Repeat("n", 256))
	wantKind(t, "a long name", err, syscall.ENAMETOOLONG)
}

// Editors replace files while others read them, with clunks still on their way.
func TestReplacingAFileUnderItsReaders(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, dir, "file", "")
	ctx, tree := t.Context(), remote(t, dir)
	var group errgroup.Group
	for worker := range 6 {
		group.Go(func() error {
			temporary, perm := fmt.Sprint("new", worker), uint32(0o600)
			for range 100 {
				_, created, err := tree.Create(ctx, temporary, syscall.O_RDONLY, 0o644)
				if err != nil {
					return err
				}
				opened, err := tree.at("file").Open(ctx, syscall.O_RDONLY)
				if err != nil {
					return err
				}
				err = errors.Join(created.Close(), opened.Close(), tree.Rename(ctx, temporary, tree, "file"),
					tree.at("file").SetAttr(ctx, fs.Change{Perm: &perm}), tree.at("file").SetXattr(ctx, "user.x", nil, 0))
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	check(t, group.Wait())
}

func BenchmarkLookup(b *testing.B) {
	dir := b.TempDir()
	check(b, os.MkdirAll(filepath.Join(dir, "a/b/c"), 0o755))
	c := clientOf(b, openLocal(b, dir))
	node := Root(fixed(c)).at("a/b/c")
	for b.Loop() {
		c.Invalidate()
		_, err := node.Stat(b.Context())
		check(b, err)
	}
}

func BenchmarkTransfer(b *testing.B) {
	_, opened, err := remote(b, b.TempDir()).Create(b.Context(), "file", syscall.O_RDWR, 0o600)
	check(b, err)
	data := make([]byte, 1<<20)
	for _, direction := range []struct {
		name string
		move func(context.Context, []byte, int64) (int, error)
	}{{"write", opened.(*handle).Write}, {"read", opened.Read}} {
		b.Run(direction.name, func(b *testing.B) {
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				_, err := direction.move(b.Context(), data, 0)
				check(b, err)
			}
		})
	}
}
