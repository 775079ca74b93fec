package workspace

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"harness/fs"
	"harness/fs/local"
	"harness/fs/ninep"
)

const setID = syscall.S_ISUID | syscall.S_ISGID

// A hostNode is a node of fs/local.
type hostNode interface {
	fs.Dir
	fs.File
	fs.Link
	fs.Creator
	fs.Maker
	fs.Remover
	fs.Renamer
	fs.Linker
	fs.Changer
	fs.XattrReader
	fs.XattrWriter
	fs.Volume
}

// A tester is a testing.T or a rapid.T.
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

func wantKind(t *testing.T, what string, err error, kind syscall.Errno) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Errorf("%s: got %v, want %q", what, err, kind)
	}
}

// A listing maps paths to "/" for a folder, "-> target" for a link, or a file's
// content, which starts with "*" if the file is executable.
type listing map[string]string

// set makes name what value says, or with "" removes it.
func set(t tester, dir, name, value string) {
	t.Helper()
	name = filepath.Join(dir, name)
	if info, err := os.Lstat(name); err == nil && info.IsDir() && value == "/" {
		return
	}
	check(t, os.RemoveAll(name))
	if value == "" {
		return
	}
	check(t, os.MkdirAll(filepath.Dir(name), 0o755))
	switch text, executable := strings.CutPrefix(value, "*"); {
	case value == "/":
		check(t, os.Mkdir(name, 0o755))
	case strings.HasPrefix(value, "-> "):
		check(t, os.Symlink(value[len("-> "):], name))
	case executable:
		check(t, os.WriteFile(name, []byte(text), 0o755))
	default:
		check(t, os.WriteFile(name, []byte(text), 0o644))
	}
}

func list(t tester, dir string) listing {
	t.Helper()
	all := listing{}
	check(t, filepath.Walk(dir, func(path string, info os.FileInfo, err error) error {
		name := strings.TrimPrefix(path, dir+"/")
		switch {
		case err != nil || path == dir:
		case info.IsDir():
			all[name] = "/"
		case info.Mode()&os.ModeSymlink != 0:
			all[name], err = os.Readlink(path)
			all[name] = "-> " + all[name]
		case !info.Mode().IsRegular():
			all[name] = "special"
		default:
			var text []byte
			text, err = os.ReadFile(path)
			all[name] = strings.Repeat("*", int(info.Mode()>>6&1)) + string(text)
		}
		return err
	}))
	return all
}

func wantListing(t tester, dir string, want listing) {
	t.Helper()
	if got := list(t, dir); !maps.Equal(got, want) {
		t.Fatalf("%s holds\n%q, want\n%q", dir, got, want)
	}
}

// A pair is a host folder and its copy.
type pair struct {
	t           tester
	host, guest string
	dir         fs.Dir // the guest's
	base        Baseline
}

func newPair(t tester, files listing) *pair {
	top, err := os.MkdirTemp("", "workspace")
	check(t, err)
	t.Cleanup(func() { os.RemoveAll(top) })
	p := &pair{t: t, host: top + "/host", guest: top + "/guest"}
	check(t, errors.Join(os.Mkdir(p.host, 0o755), os.Mkdir(p.guest, 0o755)))
	for name, value := range files {
		set(t, p.host, name, value)
	}
	p.open()
	return p
}

func (p *pair) open() {
	root, err := local.Open(p.guest)
	check(p.t, err)
	p.t.Cleanup(func() { root.Close() })
	p.dir = root
}

// over9P puts between the sides what a daemon has there.
func over9P(t tester, dir fs.Dir) ninep.Tree {
	near, far := net.Pipe()
	go func() { _ = ninep.Serve(far, dir, ninep.ServeOptions{}) }()
	client, err := ninep.NewClient(t.Context(), near)
	check(t, err)
	t.Cleanup(func() { client.Close() })
	return ninep.Root(func(context.Context) (*ninep.Client, func(), error) {
		client.Invalidate()
		return client, func() {}, nil
	})
}

func (p *pair) copy() *pair {
	p.t.Helper()
	var err error
	p.base, err = Copy(p.t.Context(), p.host, p.dir)
	check(p.t, err)
	return p
}

// sync also checks that a preview foretells it and touches nothing.
func (p *pair) sync() Result {
	p.t.Helper()
	before := list(p.t, p.host)
	preview, err := Preview(p.t.Context(), p.host, p.dir, p.base)
	check(p.t, err)
	wantListing(p.t, p.host, before)
	result, err := Sync(p.t.Context(), p.host, p.dir, p.base)
	check(p.t, err)
	if summary(preview) != summary(result) {
		p.t.Fatalf("the preview said %q, the sync %q", summary(preview), summary(result))
	}
	p.base = result.Baseline
	return result
}

func (p *pair) wantSync(want string) {
	p.t.Helper()
	if got := summary(p.sync()); got != want {
		p.t.Fatalf("the sync did %q, want %q", got, want)
	}
}

// summary reads like "A:new D:old !conflict".
func summary(r Result) string {
	var words []string
	for _, c := range r.Changes {
		words = append(words, fmt.Sprintf("%c:%s", c.Kind, c.Path))
	}
	for _, name := range r.Conflicts {
		words = append(words, "!"+name)
	}
	return strings.Join(words, " ")
}

// commit returns a function that rewinds the guest's folder to how it is now.
func (p *pair) commit() (checkout func()) {
	files, mark := list(p.t, p.guest), make([]byte, 100)
	n, unmarked := syscall.Getxattr(p.guest, markName, mark)
	return func() {
		check(p.t, errors.Join(os.RemoveAll(p.guest), os.Mkdir(p.guest, 0o755)))
		for name, value := range files {
			set(p.t, p.guest, name, value)
		}
		if unmarked == nil {
			check(p.t, syscall.Setxattr(p.guest, markName, mark[:n], 0))
		}
		p.open()
	}
}

func longAgo() time.Time { return time.Date(2020, 1, 2, 3, 4, 5, 6, time.UTC) }

func age(t tester, name string) { check(t, os.Chtimes(name, longAgo(), longAgo())) }

// A spy is a guest's node that runs a hook before each open, and may lie.
type spy struct {
	hostNode
	opening func()
	lie     func(*fs.Attr)
}

func (s spy) Lookup(ctx context.Context, name string) (fs.Node, fs.Attr, error) {
	node, attr, err := s.hostNode.Lookup(ctx, name)
	if err != nil {
		return nil, attr, err
	}
	if s.lie != nil {
		s.lie(&attr)
	}
	return spy{node.(hostNode), s.opening, s.lie}, attr, nil
}

func (s spy) Open(ctx context.Context, flags int) (fs.Handle, error) {
	if s.opening != nil {
		s.opening()
	}
	return s.hostNode.Open(ctx, flags)
}
