package ninep

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"

	"harness/fs"
	"harness/fs/ninep/internal/wire"
)

const token = "s3cret"

func withToken() ServeOptions {
	return ServeOptions{Authorize: func(uname, aname string) bool { return uname == token || aname == token }}
}

func TestAuthorize(t *testing.T) {
	for _, c := range []struct {
		uname, aname string
		want         error
	}{{token, "", nil}, {"", token, nil}, {"root", "/", syscall.EACCES}} {
		conn, result := serve(t, folder{}, withToken())
		p := newPeer(t, conn)
		_, err := p.call(wire.New(wire.Twalk).U32(rootFid).U32(1).U16(0))
		wantKind(t, "a walk before the attach", err, syscall.EACCES)
		if _, err = p.call(attachAs(c.uname, c.aname)); !errors.Is(err, c.want) {
			t.Fatalf("attaching as %q to %q: %v", c.uname, c.aname, err)
		}
		if c.want == nil {
			_, err = p.call(attachAs("", "wrong"))
			wantKind(t, "a second attach", err, syscall.EACCES)
			p.walk()
			check(t, conn.Close())
		}
		if err := await(t, "Serve", result); !errors.Is(err, c.want) {
			t.Errorf("Serve returned %v, want %v", err, c.want)
		}
	}
}

func TestAStrangerGetsLittle(t *testing.T) {
	version := wire.New(wire.Tversion).U32(1 << 30).Text(wire.Version).Seal(0)
	for name, c := range map[string]struct {
		sends []byte
		want  syscall.Errno
	}{
		"a large message": {wire.Message{}.U32(1 << 20).U8(uint8(wire.Twrite)).U16(0), syscall.EPROTO},
		"many messages":   {slices.Repeat(version, 100), syscall.EPROTO},
		"silence":         {version, syscall.ETIMEDOUT},
	} {
		synctest.Test(t, func(t *testing.T) {
			conn, result := serve(t, folder{}, withToken())
			go func() { _, _ = io.Copy(io.Discard, conn) }()
			_, _ = conn.Write(c.sends) // the server may hang up first
			wantKind(t, name, <-result, c.want)
		})
	}
}

func TestLinksStayInTheirJail(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, dir, "a/b/file", "")
	check(t, os.Symlink("/etc/passwd", filepath.Join(dir, "a/b/link")))
	p := attached(t, folder{"jail": remote(t, dir), "trusted": openLocal(t, dir)})
	expect := func(link *fid, want string) {
		t.Helper()
		target, size := p.must(link.request(wire.Treadlink)).Text(), p.stat(link).Size
		if target != want || size != int64(len(want)) {
			t.Errorf("the link leads to %q and has size %d, want %q", target, size, want)
		}
	}
	expect(p.walk("trusted", "a", "b", "link"), "/etc/passwd")
	link := p.walk("jail", "a", "b", "link")
	expect(link, "../../etc/passwd")
	p.must(p.walk("jail", "a").request(wire.Trenameat).Text("b").U32(p.walk("jail").id).Text("moved"))
	expect(link, "../etc/passwd")
}

// A twin claims inode number 2 for itself and all below it.
type twin uint32

func (n twin) Stat(context.Context) (fs.Attr, error)  { return fs.Attr{Mode: uint32(n), Ino: 2}, nil }
func (twin) List(context.Context) ([]fs.Entry, error) { return nil, nil }

func (twin) Lookup(ctx context.Context, name string) (fs.Node, fs.Attr, error) {
	node := map[byte]twin{'d': syscall.S_IFDIR, 'l': syscall.S_IFLNK, 'f': syscall.S_IFREG}[name[0]]
	attr, err := node.Stat(ctx)
	attr.Jail = strings.HasSuffix(name, "jail")
	return node, attr, err
}

func TestAGuestsInodeNumbersOnlyMakeHardLinks(t *testing.T) {
	p := attached(t, twin(syscall.S_IFDIR))
	owners := map[uint64]string{p.stat(p.walk()).Ino: "the root"}
	for _, jail := range []string{"d1jail", "d2jail"} {
		for _, below := range []string{"", "d1", "d2", "d1 d1", "l1", "l2", "d1 l1", "f1"} {
			path := jail + " " + below
			ino := p.stat(p.walk(strings.Fields(path)...)).Ino
			if owners[ino] != "" {
				t.Errorf("%s has the qid of %s", path, owners[ino])
			}
			owners[ino] = path
		}
		if owner := owners[p.stat(p.walk(jail, "d1", "f2")).Ino]; owner != jail+" f1" {
			t.Errorf("a hard link to %s f1 has the qid of %q", jail, owner)
		}
	}
}

func TestCallsThatOnlyOtherClientsMake(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, dir, "full/file", "content")
	check(t, os.Mkdir(filepath.Join(dir, "empty"), 0o755))
	p := attached(t, folder{"fs": openLocal(t, dir), "ctl": newControl("", "")})

	_, err := p.call(p.walk("fs", "full").request(wire.Tremove))
	wantKind(t, "removing a full folder", err, syscall.ENOTEMPTY)
	p.must(p.walk("fs", "empty").request(wire.Tremove))
	_, err = os.Stat(filepath.Join(dir, "empty"))
	wantKind(t, "the removed folder", err, syscall.ENOENT)

	perm := uint32(0o600)
	p.must(p.walk("ctl").request(wire.Tsetattr).Change(fs.Change{Perm: &perm}))
	_, err = p.call(p.walk().request(wire.Tsetattr).Change(fs.Change{Perm: &perm}))
	wantKind(t, "chmod of a fixed folder", err, syscall.EPERM)

	file := p.walk("fs", "full", "file")
	p.must(file.request(wire.Tlopen).U32(syscall.O_RDONLY))
	if size := p.must(file.request(wire.Txattrwalk).U32(99).Text("")).U64(); size != 0 {
		t.Errorf("an empty list of attributes has %d bytes", size)
	}
	p.must(wire.New(wire.Tclunk).U32(99))
	p.must(file.request(wire.Trename).U32(p.walk("fs").id).Text("moved"))
	if data := p.must(file.request(wire.Tread).U64(0).U32(1 << 30)).Data(); string(data) != "content" {
		t.Errorf("read %q", data)
	}
	_, err = p.call(file.request(wire.Twrite).U64(0).Data([]byte("x")))
	wantKind(t, "writing a file open for reading", err, syscall.EBADF)
	if status := p.must(file.request(wire.Tlock).U8(1).U32(0).U64(0).U64(0).U32(1).Text("")).U8(); status != 0 {
		t.Errorf("a lock got status %d", status)
	}
}

func listen(t *testing.T, network, address string, root fs.Dir) string {
	listener, err := net.Listen(network, address)
	check(t, err)
	var servers sync.WaitGroup
	servers.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			servers.Go(func() { _ = Serve(conn, root, withToken()) }) // the tool's output is what counts
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		servers.Wait()
	})
	return listener.Addr().String()
}

func diod(t *testing.T, tool string, args ...string) (string, error) {
	path, err := exec.LookPath(tool)
	if err != nil {
		path = "/usr/sbin/" + tool // not on every user's PATH
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	output, err := exec.CommandContext(ctx, path, args...).CombinedOutput()
	return string(output), err
}

func TestDiodsTools(t *testing.T) {
	dir, long := t.TempDir(), strings.Repeat("0123456789\n", 50_000)
	writeFile(t, dir, "long", long)
	for i := range 3000 {
		writeFile(t, dir, fmt.Sprintf("many/entry-%04d", i), "")
	}
	root := folder{"ctl": newControl("state running\n", ""), "fs": remote(t, dir)}
	for network, address := range map[string]string{"unix": filepath.Join(t.TempDir(), "9p"), "tcp": "127.0.0.1:0"} {
		server := listen(t, network, address, root)
		run := func(tool string, args ...string) string {
			output, err := diod(t, tool, append([]string{"-s", server, "-a", token}, args...)...)
			if err != nil {
				t.Fatalf("%s %v over %s: %v: %s", tool, args, network, err, output)
			}
			return output
		}
		if got := run("diodls", "-l", "/"); !strings.Contains(got, " ctl\n") || !strings.Contains(got, " fs\n") {
			t.Errorf("the root lists as %q", got)
		}
		if got := strings.Count(run("diodls", "fs/many"), "entry-"); got != 3000 {
			t.Errorf("listed %d of 3000", got)
		}
		if got := run("diodcat", "ctl", "fs/long"); got != "state running\n"+long {
			t.Errorf("read %d bytes that differ", len(got))
		}
		if got, err := diod(t, "diodcat", "-s", server, "-a", "wrong", "ctl"); err == nil || !strings.Contains(got, "attach") {
			t.Errorf("with the wrong token: %q, %v", got, err)
		}
	}
}

// Whatever an attached client sends, Serve ends with its connection.
func FuzzServe(f *testing.F) {
	one := &fid{id: 1}
	walk := wire.New(wire.Twalk).U32(rootFid).U32(1).U16(1).Text("file").Seal(1)
	f.Add([]byte(wire.New(wire.Twalk).U32(rootFid).Seal(1)))
	f.Add([]byte(wire.New(wire.Tflush).U16(1).Seal(1)))
	f.Add([]byte(wire.New(wire.Tlcreate).U32(rootFid).Text("new").U32(2).U32(0o600).U32(0).Seal(1)))
	for _, step := range lifeOf(one) {
		f.Add([]byte(slices.Concat(walk, step.request.Seal(2))))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		conn, result := serve(t, twin(syscall.S_IFDIR), ServeOptions{})
		go func() { _, _ = io.Copy(io.Discard, conn) }()
		version := wire.New(wire.Tversion).U32(8192).Text(wire.Version).Seal(wire.NoTag)
		_, _ = conn.Write(slices.Concat([]byte(version), attachAs("", "").Seal(0), input)) // it may hang up first
		check(t, conn.Close())
		_ = await(t, "Serve", result) // any verdict will do
	})
}
