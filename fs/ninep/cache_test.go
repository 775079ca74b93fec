package ninep

import (
	"context"
	"fmt"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"harness/fs"
)

func wantSize(t *testing.T, when string, node fs.Node, size int64) {
	t.Helper()
	if attr, err := node.Stat(t.Context()); err != nil || attr.Size != size {
		t.Fatalf("%s: size %d, %v; want %d", when, attr.Size, err, size)
	}
}

func TestWhatEndsACachedAnswer(t *testing.T) {
	dir := t.TempDir()
	c := clientOf(t, openLocal(t, dir))
	file := Root(fixed(c)).at("file")
	for range 2 {
		_, err := file.Stat(t.Context())
		wantKind(t, "a missing name", err, syscall.ENOENT)
		writeFile(t, dir, "file", "1")
	}
	c.Invalidate()
	wantSize(t, "after Invalidate", file, 1)

	writeFile(t, dir, "file", "22")
	wantSize(t, "at once", file, 1)

	writeFile(t, dir, "file", "333")
	opened := mustOpen(t, file, syscall.O_RDONLY)
	wantSize(t, "the node after Open", file, 3)
	wantSize(t, "the handle", opened, 3)

	writeFile(t, dir, "file", "4444")
	c.Invalidate()
	wantSize(t, "the handle after Invalidate", opened, 4)
}

func TestRoundTrips(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, dir, "a/b/file", "content")
	conn, _ := serve(t, openLocal(t, dir), ServeOptions{})
	counted := &countingConn{Conn: conn}
	ctx, tree := t.Context(), Root(fixed(connect(t, counted)))
	var opened *handle
	stat := func(node fs.Node) error { _, err := node.Stat(ctx); return err }
	for _, step := range []struct {
		name     string
		messages int64
		do       func() error
	}{
		{"a deep lookup", 1, func() error { return stat(tree.at("a/b")) }},
		{"the same again", 0, func() error { return stat(tree.at("a/b")) }},
		{"a listing", 3, func() error { _, err := tree.at("a").List(ctx); return err }},
		{"an open", 2, func() error { opened = mustOpen(t, tree.at("a/b/file"), syscall.O_RDWR); return nil }},
		{"its attributes", 0, func() error { return stat(opened) }},
		{"a read to the end", 1, func() error { _, err := opened.Read(ctx, make([]byte, 1<<20), 0); return err }},
		{"a write", 1, func() error { _, err := opened.Write(ctx, make([]byte, 1<<20), 0); return err }},
		{"the folder after that", 0, func() error { return stat(tree.at("a/b")) }},
		{"a close", 1, func() error { opened.client.fids.clunk(opened.fid); return nil }},
	} {
		counted.sent.Store(0)
		check(t, step.do())
		if sent := counted.sent.Load(); sent != step.messages {
			t.Errorf("%s took %d messages, want %d", step.name, sent, step.messages)
		}
	}
}

// A lateDir answers a lookup with what was true when the call arrived.
type lateDir struct {
	fs.Dir
	holds chan chan struct{}
}

func (d lateDir) Lookup(ctx context.Context, name string) (fs.Node, fs.Attr, error) {
	node, attr, err := d.Dir.Lookup(ctx, name)
	select {
	case hold := <-d.holds:
		hold <- struct{}{}
		<-hold
	default:
	}
	return node, attr, err
}

func TestALateReplyIsNotCached(t *testing.T) {
	for name, overtake := range map[string]func(*testing.T, *Client, Tree){
		"Invalidate": func(_ *testing.T, c *Client, _ Tree) { c.Invalidate() },
		"Open":       func(t *testing.T, _ *Client, file Tree) { mustOpen(t, file, syscall.O_RDONLY) },
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			writeFile(t, dir, "file", "1")
			root := lateDir{openLocal(t, dir), make(chan chan struct{}, 1)}
			c := clientOf(t, root)
			file := Root(fixed(c)).at("file")
			hold := make(chan struct{})
			root.holds <- hold
			answered := make(chan error)
			go func() { _, err := file.Stat(t.Context()); answered <- err }()
			await(t, "the lookup", hold)
			writeFile(t, dir, "file", "22")
			overtake(t, c, file)
			close(hold)
			check(t, <-answered)
			wantSize(t, "overtaken", file, 2)
		})
	}
}

func TestAnswersExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := cache{life: cacheLife}
		c.put(question{}, answer{asked: c.ticket()})
		for _, want := range []bool{true, true, false} {
			if _, ok := c.get(question{}); ok != want {
				t.Fatalf("at %v, found is %v", time.Now(), ok)
			}
			time.Sleep(cacheLife / 2)
		}
	})
}

func TestTheCacheIsBounded(t *testing.T) {
	var c cache
	for i := range 10 * maxCached {
		mode := []uint32{syscall.S_IFDIR, syscall.S_IFREG}[i%2]
		c.put(question{path: fmt.Sprint(i)}, answer{attr: fs.Attr{Mode: mode}, asked: c.ticket()})
		if size := len(c.folders) + len(c.others); size == 0 || size > 2*maxCached {
			t.Fatalf("after %d answers it holds %d", i+1, size)
		}
	}
}
