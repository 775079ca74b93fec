package mirror

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"harness/fs"
	"harness/fs/local"
	"harness/mountd/internal/hostgit/gittest"
	"harness/mountd/internal/ignore"
)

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

func wantKind(t tester, err, kind error, words string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), words) {
		t.Fatalf("got %v, want %q with %q", err, kind, words)
	}
}

// A listing maps paths to "/" for a folder, "-> target" for a link, or a file's
// content, which starts with "*" if the file is executable.
type listing map[string]string

// put makes each path what its value says, or with "" removes it.
func (l listing) put(t tester, dir string) {
	t.Helper()
	for _, name := range slices.Sorted(maps.Keys(l)) {
		value, whole := l[name], filepath.Join(dir, name)
		if info, err := os.Lstat(whole); err == nil && info.IsDir() && value == "/" {
			continue
		}
		check(t, os.RemoveAll(whole))
		if value == "" {
			continue
		}
		check(t, os.MkdirAll(filepath.Dir(whole), 0o755))
		switch text, executable := strings.CutPrefix(value, "*"); {
		case value == "/":
			check(t, os.Mkdir(whole, 0o755))
		case strings.HasPrefix(value, "-> "):
			check(t, os.Symlink(value[len("-> "):], whole))
		case executable:
			check(t, os.WriteFile(whole, []byte(text), 0o755))
		default:
			check(t, os.WriteFile(whole, []byte(text), 0o644))
		}
	}
}

func listAll(t tester, dir string) listing {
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
		case info.Size() > 16<<20:
			all[name] = fmt.Sprint(info.Size(), " bytes")
		default:
			var text []byte
			text, err = os.ReadFile(path)
			all[name] = strings.Repeat("*", int(info.Mode()>>6&1)) + string(text)
		}
		return err
	}))
	return all
}

// list leaves out git's folders.
func list(t tester, dir string) listing {
	t.Helper()
	all := listAll(t, dir)
	maps.DeleteFunc(all, func(name, _ string) bool { return ignore.InGitFolder(name) })
	return all
}

func wantListing(t tester, dir string, want listing) {
	t.Helper()
	if got := list(t, dir); !maps.Equal(got, want) {
		t.Fatalf("%s holds\n%q, want\n%q", dir, got, want)
	}
}

func sh(t tester, dir, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-c", gittest.Helpers+script)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v: %s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

// A world is a folder of the host and a daemon's ledgers.
type world struct {
	t         tester
	top, host string
	ledgers   *Ledgers
	lines     map[string][]string // by commit
}

func newWorld(t tester, files listing) *world {
	top, err := os.MkdirTemp("", "mirror")
	check(t, err)
	t.Cleanup(func() { os.RemoveAll(top) })
	top, err = filepath.EvalSymlinks(top)
	check(t, err)
	w := worldAt(t, top)
	check(t, os.Mkdir(w.host, 0o755))
	files.put(t, w.host)
	return w
}

func worldAt(t tester, top string) *world {
	return &world{t, top, top + "/host", NewLedgers(top + "/ledgers"), map[string][]string{}}
}

func (w *world) put(files listing)       { files.put(w.t, w.host) }
func (w *world) sh(script string) string { w.t.Helper(); return sh(w.t, w.host, script) }
func (w *world) want(files listing)      { w.t.Helper(); wantListing(w.t, w.host, files) }

func (w *world) undo(u Undo) (string, error) {
	u.Folder = w.host
	done, err := w.ledgers.Undo(w.t.Context(), u)
	return summary(done.Result), err
}

func (w *world) wantUndo(u Undo, want string) {
	w.t.Helper()
	if got, err := w.undo(u); err != nil || got != want {
		w.t.Fatalf("the undo did %q (%v), want %q", got, err, want)
	}
}

// A box plays a sandbox with a folder, and with copies of it for snapshots and commits.
type box struct {
	*world
	Pair
	dir     string
	commits []string
	line    []string // the commits that its files descend from
	// These let a test come between the sync and the guest.
	wrapLive, wrapSnapshot func(fs.Dir) fs.Dir
}

func (w *world) box(name string) *box {
	same := func(dir fs.Dir) fs.Dir { return dir }
	b := &box{world: w, dir: w.top + "/" + name, wrapLive: same, wrapSnapshot: same}
	b.Pair = Pair{Folder: w.host, ID: "id-" + name, Name: name, Guest: b}
	check(w.t, errors.Join(os.MkdirAll(b.dir, 0o755), os.MkdirAll(diskOf(b.dir), 0o755)))
	return b
}

func (w *world) create(name string) *box { w.t.Helper(); return w.box(name).copy() }

func (b *box) copy() *box {
	b.t.Helper()
	check(b.t, b.ledgers.Copy(b.t.Context(), &b.Pair, func(Layout, LeftOut) error { return nil }))
	b.commit()
	return b
}

func (b *box) put(files listing)  { files.put(b.t, b.dir) }
func (b *box) want(files listing) { b.t.Helper(); wantListing(b.t, b.dir, files) }

func (b *box) open(dir string) fs.Dir {
	root, err := local.Open(dir)
	check(b.t, err)
	b.t.Cleanup(func() { root.Close() })
	return root
}

// diskOf names the folder that plays the rest of the disk, for a box or a copy of it.
func diskOf(dir string) string { return dir + ".disk" }

func (b *box) clone(from string) string {
	to := b.top + "/copy-" + rand.Text()
	check(b.t, exec.Command("cp", "-a", from, to).Run())
	check(b.t, os.Mkdir(diskOf(to), 0o755))
	listAll(b.t, diskOf(from)).put(b.t, diskOf(to))
	return to
}

func (b *box) commit() string {
	commit := b.clone(b.dir)
	b.commits, b.line = append(b.commits, commit), append(slices.Clip(b.line), commit)
	b.lines[commit] = b.line
	return commit
}

func (b *box) checkout(commit string) {
	from := b.clone(commit)
	check(b.t, errors.Join(os.RemoveAll(b.dir), os.Rename(from, b.dir), os.RemoveAll(diskOf(b.dir)), os.Rename(diskOf(from), diskOf(b.dir))))
	b.Rewound, b.line = time.Now(), b.lines[commit]
}

func (b *box) fork(name, commit string) *box {
	fork := b.box(name)
	fork.checkout(commit)
	fork.State, fork.Rewound, fork.commits = b.State.ForFork(b.ID), b.Rewound, slices.Clone(b.commits)
	return fork
}

func (b *box) Live(context.Context) (fs.Dir, error) { return b.wrapLive(b.open(b.dir)), nil }

func (b *box) Root(context.Context) (fs.Dir, error) { return b.open(diskOf(b.dir)), nil }

func (b *box) Commit(context.Context) error {
	b.commit()
	return nil
}

func (b *box) Past(context.Context) (past []fs.Dir) {
	for _, commit := range b.commits {
		past = append(past, b.open(commit))
	}
	return past
}

func (c copied) Common(_ context.Context, origin string) (disk, folder fs.Dir) {
	for _, commit := range slices.Backward(c.b.line) {
		if strings.Contains(origin, commit) {
			return c.b.open(diskOf(commit)), c.b.open(commit)
		}
	}
	return nil, nil
}

func (b *box) Snapshot(context.Context) (Snapshot, error) {
	dir := b.clone(b.dir)
	return copied{b, dir, b.wrapSnapshot(b.open(dir))}, nil
}

type copied struct {
	b    *box
	dir  string
	root fs.Dir
}

func (c copied) Origin() string        { return strings.Join(c.b.line, " ") }
func (c copied) Root() fs.Dir          { return c.root }
func (c copied) Disk() fs.Dir          { return c.b.open(diskOf(c.dir)) }
func (c copied) Keep() (string, error) { return c.dir, nil }
func (copied) Close()                  {}

func (c copied) Since(_ context.Context, name string) (then fs.Dir, changed []string, err error) {
	before, now := listAll(c.b.t, name), listAll(c.b.t, c.dir)
	both := maps.Clone(before)
	maps.Copy(both, now)
	for path := range both {
		was, had := before[path]
		if is, has := now[path]; had != has || was != is {
			changed = append(changed, path)
		}
	}
	return c.b.open(name), changed, nil
}

func (b *box) try(o Options) (Result, error) { return b.ledgers.Sync(b.t.Context(), &b.Pair, o) }

// sync also checks that a dry run foretells it and touches nothing.
func (b *box) sync(o Options) Result {
	b.t.Helper()
	host, guest, dry := list(b.t, b.host), list(b.t, b.dir), o
	dry.DryRun = true
	preview, err := b.try(dry)
	check(b.t, errors.Join(err, preview.Refusal))
	b.world.want(host)
	b.want(guest)
	result, err := b.try(o)
	check(b.t, err)
	if summary(preview) != summary(result) {
		b.t.Fatalf("the dry run said %q, the sync %q", summary(preview), summary(result))
	}
	return result
}

func (b *box) wantSync(want string) { b.t.Helper(); b.wantSyncWith(Options{}, want) }

func (b *box) wantSyncWith(o Options, want string) {
	b.t.Helper()
	if got := summary(b.sync(o)); got != want {
		b.t.Fatalf("the sync did %q, want %q", got, want)
	}
}

// summary reads like "A:new <D:gone-from-the-guest !conflict ?held".
func summary(r Result) string {
	var words []string
	for _, c := range r.Host {
		words = append(words, fmt.Sprintf("%c:%s", c.Kind, c.Path))
	}
	for _, c := range r.Guest {
		words = append(words, fmt.Sprintf("<%c:%s", c.Kind, c.Path))
	}
	for _, name := range r.Conflicts {
		words = append(words, "!"+name)
	}
	for _, held := range r.Held {
		words = append(words, "?"+held.Path)
	}
	return strings.Join(words, " ")
}

// text has a line for each letter, far enough apart to merge.
func text(letters string) string {
	var lines strings.Builder
	for i, letter := range letters {
		fmt.Fprintf(&lines, "%c\n-- %d\n--- %[2]d\n", letter, i)
	}
	return lines.String()
}

type localNode interface {
	liveFolder
	fs.File
	fs.Link
	fs.XattrReader
}

// A spy is a guest's node that runs a hook before each open, and may lie.
type spy struct {
	localNode
	opening func()
	lie     func(*fs.Attr)
}

func (s spy) wrap(dir fs.Dir) fs.Dir { return spy{dir.(localNode), s.opening, s.lie} }

func (s spy) Lookup(ctx context.Context, name string) (fs.Node, fs.Attr, error) {
	node, attr, err := s.localNode.Lookup(ctx, name)
	if err != nil {
		return nil, attr, err
	}
	if s.lie != nil {
		s.lie(&attr)
	}
	return spy{node.(localNode), s.opening, s.lie}, attr, nil
}

func (s spy) Open(ctx context.Context, flags int) (fs.Handle, error) {
	if s.opening != nil {
		s.opening()
	}
	return s.localNode.Open(ctx, flags)
}

func inRepository(t *testing.T, files listing) *world {
	gittest.Home(t)
	w := newWorld(t, files)
	w.sh("git init -q; git add -A; git commit -qm one")
	return w
}
