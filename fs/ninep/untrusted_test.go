package ninep

import (
	"context"
	"fmt"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"

	"harness/fs"
	"harness/fs/ninep/internal/wire"
)

func untrusted(t *testing.T, root fs.Dir) *peer {
	conn, _ := serve(t, root, ServeOptions{Untrusted: true})
	p := newPeer(t, conn)
	p.must(attachAs("", ""))
	return p
}

func TestAnUntrustedClientHoldsLittle(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, dir, "file", "")
	p := untrusted(t, openLocal(t, dir))
	p.must(wire.New(wire.Twalk).U32(rootFid).U32(maxFids).U16(0))
	_, err := p.call(wire.New(wire.Twalk).U32(rootFid).U32(maxFids + 1).U16(0))
	wantKind(t, "a fid beyond the client's", err, syscall.EMFILE)
	_, err = p.call(p.walk("file").request(wire.Txattrcreate).Text("user.a").U64(4097).U32(0))
	wantKind(t, "a large attribute", err, syscall.E2BIG)

	var last *fid
	for range 4096 {
		last = p.walk("file")
		p.must(last.request(wire.Tlopen).U32(syscall.O_RDONLY))
	}
	open := p.walk("file").request(wire.Tlopen).U32(syscall.O_RDONLY)
	_, err = p.call(open)
	wantKind(t, "one more open file", err, syscall.EMFILE)
	p.must(last.request(wire.Tclunk))
	p.must(open)
}

// A countedFolder counts how often it is listed.
type countedFolder struct {
	folder
	lists atomic.Int32
}

func (f *countedFolder) List(ctx context.Context) ([]fs.Entry, error) {
	f.lists.Add(1)
	return f.folder.List(ctx)
}

func TestAnUntrustedClientsOldListingsAreTakenAnew(t *testing.T) {
	root := &countedFolder{folder: folder{"a": folder{}, "b": folder{}}}
	p := untrusted(t, root)
	var listers []*fid
	for range 17 {
		f := p.walk()
		p.must(f.request(wire.Tlopen).U32(syscall.O_RDONLY))
		p.must(f.request(wire.Treaddir).U64(0).U32(100))
		listers = append(listers, f)
	}
	for _, c := range []struct{ lister, lists int32 }{{16, 17}, {0, 18}} {
		page := p.must(listers[c.lister].request(wire.Treaddir).U64(1).U32(100)).Page()
		if len(page.Entries) != 1 || page.Entries[0].Name != "b" || root.lists.Load() != c.lists {
			t.Errorf("lister %d got %v, after %d listings in all", c.lister, page.Entries, root.lists.Load())
		}
	}
}

// A slowFolder's lookups wait until it is released.
type slowFolder struct {
	folder
	begun    atomic.Int32
	released chan struct{}
}

func (f *slowFolder) Lookup(context.Context, string) (fs.Node, fs.Attr, error) {
	f.begun.Add(1)
	<-f.released
	return nil, fs.Attr{}, syscall.ENOENT
}

func TestAnUntrustedClientsCallsWaitTheirTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const calls = 50
		root := &slowFolder{released: make(chan struct{})}
		p := untrusted(t, root)
		go func() {
			for n := range uint16(calls) {
				_, _ = p.conn.Write(wire.New(wire.Twalk).U32(rootFid).U32(uint32(n) + 1).U16(1).Text(fmt.Sprint(n)).Seal(n))
			}
		}()
		if synctest.Wait(); root.begun.Load() != 32 {
			t.Errorf("%d calls have begun, want 32", root.begun.Load())
		}
		close(root.released)
		for range calls {
			await(t, "a reply", p.replies)
		}
	})
}
