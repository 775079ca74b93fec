package mirror

import (
	"context"
	"fmt"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"harness/fs"
	"harness/fs/ninep"
)

// over9P puts between the sides what a daemon has there.
func over9P(t tester, dir fs.Dir) fs.Dir {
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

func TestCopyAndSyncOver9P(t *testing.T) {
	big, longAgo := strings.Repeat("0123456789", 300_000), time.Date(2020, 1, 2, 3, 4, 5, 6, time.UTC)
	files := listing{"a": "/", "a/run": "*x", "a/\xff\n": "odd", "big": big, "link": "-> /etc", "empty": "/"}
	w := newWorld(t, files)
	check(t, syscall.Mkfifo(w.host+"/pipe", 0o600))
	check(t, os.Chmod(w.host+"/big", 0o640))
	for _, name := range []string{"/big", "/a"} {
		check(t, os.Chtimes(w.host+name, longAgo, longAgo))
	}
	b := w.box("b")
	b.wrapLive = func(dir fs.Dir) fs.Dir { return over9P(t, dir) }
	b.put(listing{"a/run": "from the image", "own": "from the image"})
	b.copy()
	files["own"] = "from the image"
	b.want(files)
	for name, mode := range map[string]os.FileMode{"big": 0o640, "a": os.ModeDir | 0o755} {
		info, err := os.Stat(b.dir + "/" + name)
		if check(t, err); info.Mode() != mode || !info.ModTime().Equal(longAgo) {
			t.Errorf("%s is %v, of %v", name, info.Mode(), info.ModTime())
		}
	}
	b.wantSync("A:own")

	b.put(listing{"a": ""})
	w.put(listing{"big": big + "!", "link": "-> x", "new/file": "*1", "empty": ""})
	b.wantSync("D:a D:a/run D:a/\xff\n <M:big <D:empty <M:link <A:new <A:new/file")
	b.want(listing{"big": big + "!", "link": "-> x", "new": "/", "new/file": "*1", "own": "from the image"})
	b.wantSync("")
}

func TestBothWays(t *testing.T) {
	for name, c := range map[string]struct {
		host, guest listing
		did         string
		f           string // on the host afterwards
	}{
		"apart":              {listing{"f": "h"}, listing{"d/x": "g"}, "M:d/x <M:f", "h"},
		"alike":              {listing{"f": "2"}, listing{"f": "2"}, "", "2"},
		"other lines":        {listing{"f": text("Abc")}, listing{"f": text("abC")}, "M:f <M:f", text("AbC")},
		"the same line":      {listing{"f": text("Xbc")}, listing{"f": text("YbC"), "n": "g"}, "A:n !f", text("Xbc")},
		"binary":             {listing{"f": text("Abc") + "\x00"}, listing{"f": text("aBc")}, "!f", text("Abc") + "\x00"},
		"mode and text":      {listing{"f": text("Abc")}, listing{"f": "*" + text("abc")}, "M:f <M:f", "*" + text("Abc")},
		"both add":           {listing{"n/a": "h", "n/b": "h"}, listing{"n/a": "g", "n/c": "g"}, "A:n/c <A:n/b !n/a", text("abc")},
		"types":              {nil, listing{"f": "/", "d": "-> f"}, "M:d D:d/x M:f", "/"},
		"edit and delete":    {listing{"d/x": "h", "f": ""}, listing{"d": "", "f": "g"}, "!d/x !f", ""},
		"host adds inside":   {listing{"d/y": "h"}, listing{"d": ""}, "D:d/x <A:d <A:d/y", text("abc")},
		"guest adds inside":  {listing{"d": ""}, listing{"d/e/y": "g"}, "A:d A:d/e A:d/e/y <D:d/x", text("abc")},
		"folder in use":      {listing{"d/y": "h"}, listing{"d": "g"}, "!d", text("abc")},
		"folder is a link":   {listing{"d": "-> ."}, listing{"d/y": "g"}, "!d", text("abc")},
		"deleted, a folder":  {listing{"f": ""}, listing{"f": "/"}, "A:f", "/"},
		"links lead apart":   {listing{"f": "-> h"}, listing{"f": "-> g"}, "!f", "-> h"},
		"ignored file stays": {listing{"d/x.o": "h"}, listing{"d": ""}, "D:d/x", text("abc")},
		"and in the guest":   {listing{"d": ""}, listing{"d/x.o": "g"}, "<D:d/x", text("abc")},
	} {
		for _, winner := range []Side{HostSide, GuestSide} {
			t.Run(fmt.Sprint(name, winner), func(t *testing.T) {
				w := newWorld(t, listing{"f": text("abc"), "d/x": "1", ".gitignore": "\n*.o"})
				b := w.create("b")
				w.put(c.host)
				b.put(c.guest)
				result := b.sync(Options{})
				if got := list(t, w.host)["f"]; summary(result) != c.did || got != c.f {
					t.Fatalf("the sync did %q, and f is %q", summary(result), got)
				}
				b.wantSync(summary(Result{Conflicts: result.Conflicts}))
				if result.Conflicts == nil {
					return
				}
				want := list(t, map[Side]string{HostSide: w.host, GuestSide: b.dir}[winner])
				b.sync(Options{Winner: winner})
				w.want(want)
				b.want(want)
				if committed := len(b.commits) > 1; committed != (winner == HostSide) {
					t.Errorf("committed: %v", committed)
				}
			})
		}
	}
}

func TestCheckoutTakesBackOnlyTheGuestsWork(t *testing.T) {
	w := newWorld(t, listing{"f": text("abc"), "old": "1"})
	b := w.create("b")
	b.put(listing{"f": text("Xbc"), "junk": "1", "old": ""})
	b.wantSync("M:f A:junk D:old")
	bad := b.commit()
	w.put(listing{"f": text("XbU"), "mine": "1"})
	b.wantSync("<M:f <A:mine")

	b.checkout(b.commits[0])
	b.put(listing{"g": "good"})
	b.wantSync("M:f A:g D:junk A:old <M:f <A:mine")
	w.want(listing{"f": text("abU"), "old": "1", "mine": "1", "g": "good"})

	b.checkout(bad)
	b.wantSync("M:f D:g A:junk D:old <M:f <A:mine")
	w.want(listing{"f": text("XbU"), "junk": "1", "mine": "1"})
}

func TestCheckoutBringsBackTheUsersEditsThatTheGuestWiped(t *testing.T) {
	w := newWorld(t, listing{"f": text("abc"), "g": "1", "h": "1"})
	b := w.create("b")
	b.put(listing{"d": "/"})
	b.wantSync("A:d")
	w.put(listing{"f": text("abU"), "d/mine": "1"})
	edited := list(t, w.host)
	b.sync(Options{InOnly: true})
	b.put(listing{"f": text("abc"), "d": ""})
	b.wantSync("D:d D:d/mine M:f")
	b.checkout(b.commits[0])
	b.wantSync("A:d A:d/mine M:f <A:d <A:d/mine <M:f")
	w.want(edited)
	b.wantSync("")
}

func TestForksOfUnsyncedWork(t *testing.T) {
	w := newWorld(t, listing{"f": text("abc")})
	b := w.create("b")
	b.put(listing{"new": text("abc"), "f": text("Xbc"), "tmp": "1"})
	at := b.commit()
	one, two := b.fork("one", at), b.fork("two", at)
	one.put(listing{"new": text("1bc")})
	two.put(listing{"new": text("ab2"), "f": text("Ybc"), "tmp": ""})
	one.wantSync("M:f A:new A:tmp")
	two.wantSync("M:f M:new D:tmp <M:new")
	b.wantSync("<M:f <M:new <D:tmp")
	b.want(listing{"new": text("1b2"), "f": text("Ybc")})
}

func TestAGuestIsCommittedBeforeAnotherTakesItsWorkBack(t *testing.T) {
	b := newWorld(t, listing{"f": "1", "g": "1"}).create("b")
	b.put(listing{"work": "1"})
	b.wantSync("A:work")
	b.fork("old", b.commits[0]).wantSync("D:work")
	b.wantSync("<D:work")
	wantListing(t, b.commits[len(b.commits)-1], listing{"f": "1", "g": "1", "work": "1"})
}

func TestForks(t *testing.T) {
	w := newWorld(t, listing{"f": text("abc")})
	b := w.create("b")
	one, two := b.fork("one", b.commits[0]), b.fork("two", b.commits[0])
	one.put(listing{"f": text("1bc"), "one": "1"})
	two.put(listing{"f": text("a2c"), "two": "2"})
	result := two.commit()
	one.wantSync("M:f A:one")
	two.wantSync("M:f A:two <M:f <A:one")
	w.put(listing{"f": text("12U")})

	b.checkout(result)
	b.wantSync("M:f D:one <M:f")
	w.want(listing{"f": text("a2U"), "two": "2"})

	// A fork of an old commit starts again, as a checkout does.
	again := b.fork("again", b.commits[0])
	again.wantSync("M:f D:two <M:f")
	w.want(listing{"f": text("abU")})
}

func TestTwoSandboxesOfOneFolder(t *testing.T) {
	w := newWorld(t, listing{"f": text("abc")})
	a, b := w.create("a"), w.create("b")
	a.put(listing{"f": text("Abc")})
	b.put(listing{"f": text("abC")})
	a.wantSync("M:f")
	b.wantSync("M:f <M:f")
	a.wantSync("<M:f")
	a.want(listing{"f": text("AbC")})
}

func TestInOnly(t *testing.T) {
	w := newWorld(t, listing{"f": text("abc")})
	b := w.create("b")
	b.put(listing{"f": text("Gbc"), "new": "1"})
	for _, edit := range []string{"abU", "abV"} {
		w.put(listing{"f": text(edit)})
		b.wantSyncWith(Options{InOnly: true}, "<M:f")
		w.want(listing{"f": text(edit)})
	}
	b.wantSync("M:f A:new")
	w.want(listing{"f": text("GbV"), "new": "1"})
}

func TestGuestReplacesItsFolder(t *testing.T) {
	w := newWorld(t, listing{"f": "1"})
	b := w.create("b")
	w.put(listing{"f": "2"})
	b.wantSync("<M:f")
	check(t, syscall.Removexattr(b.dir, markName))
	b.put(listing{"f": "3"})
	b.wantSync("M:f")
}

func TestLostLedgerLosesNoFile(t *testing.T) {
	w := newWorld(t, listing{"f": "1", "g": "1", "h": "1"})
	b := w.create("b")
	b.put(listing{"f": "2", "g": ""})
	check(t, os.WriteFile(w.ledgers.dirOf(w.host)+"/"+dbFile, []byte(strings.Repeat("damage", 9000)), 0o600))
	_, err := b.try(Options{})
	wantKind(t, err, syscall.EIO, "move it away")
	check(t, os.Remove(w.ledgers.dirOf(w.host)+"/"+dbFile))
	b.wantSync("<A:g !f")
}

func TestUnchangedFilesAreNotRead(t *testing.T) {
	b := newWorld(t, listing{"f": "1", "d/g": "1"}).create("b")
	var opens atomic.Int32
	b.wrapSnapshot = spy{opening: func() { opens.Add(1) }}.wrap
	b.wantSync("")
	b.put(listing{"f": "2"})
	b.wantSync("M:f")
	opens.Store(0)
	if b.wantSync(""); opens.Load() != 0 {
		t.Errorf("%d files were opened", opens.Load())
	}
}

func TestEditsDuringASyncAreKept(t *testing.T) {
	w := newWorld(t, listing{"f": text("abc"), "g": text("abc")})
	b := w.create("b")
	b.put(listing{"f": text("Gbc")})
	w.put(listing{"g": text("abU")})
	var meddled atomic.Bool
	b.wrapSnapshot = spy{opening: func() {
		if !meddled.Swap(true) {
			w.put(listing{"f": text("abU")})
			b.put(listing{"g": text("Gbc")})
		}
	}}.wrap
	if result, err := b.try(Options{}); err != nil || summary(result) != "!f !g" {
		t.Fatalf("the sync did %q: %v", summary(result), err)
	}
	b.wantSync("M:f M:g <M:f <M:g")
	w.want(listing{"f": text("GbU"), "g": text("GbU")})
}

func TestFilesAreReplacedNotRewritten(t *testing.T) {
	w, outside := newWorld(t, listing{"f": "1"}), t.TempDir()
	check(t, os.Link(w.host+"/f", w.host+"/g"))
	check(t, os.Link(w.host+"/f", outside+"/f"))
	w.put(listing{"link": "-> " + outside})
	b := w.create("b")
	b.put(listing{"f": "*1", "g": "2", "link": "/", "link/f": "planted"})
	b.wantSync("M:f M:g M:link A:link/f")
	wantListing(t, outside, listing{"f": "1"})
}

func TestHolesStayHoles(t *testing.T) {
	w := newWorld(t, nil)
	w.sh("truncate -s 40M in; echo x >>in")
	b := w.create("b")
	sh(t, b.dir, "truncate -s 40M out; echo 1 >small; truncate -s 15M small")
	b.wantSync("A:out A:small")
	w.sh("truncate -s 50M in")
	sh(t, b.dir, "truncate -s 50M out")
	b.wantSync("M:out <M:in")
	var kib int
	if _, err := fmt.Sscan(sh(t, w.top, "du -sk ."), &kib); err != nil || kib > 2000 {
		t.Errorf("all the copies take %d KiB: %v", kib, err)
	}
}

func TestGuestPlantsNothing(t *testing.T) {
	const setID = syscall.S_ISUID | syscall.S_ISGID
	w := newWorld(t, nil)
	b := w.create("b")
	b.put(listing{"d/su": "x"})
	b.wrapSnapshot = spy{lie: func(a *fs.Attr) { a.Mode, a.UID = a.Mode|setID, 7 }}.wrap
	check(t, syscall.Mkfifo(b.dir+"/special", 0o600))
	b.wantSync("A:d A:d/su")
	for _, name := range []string{"/d", "/d/su"} {
		var st syscall.Stat_t
		if check(t, syscall.Stat(w.host+name, &st)); st.Mode&setID != 0 || st.Uid == 7 {
			t.Errorf("%s has mode %o and owner %d", name, st.Mode, st.Uid)
		}
	}
}

// An endless folder holds itself under each of its names.
type endless struct {
	fs.XattrReader
	names []fs.Entry
}

func (e endless) Stat(context.Context) (fs.Attr, error)    { return fs.Attr{Mode: syscall.S_IFDIR}, nil }
func (e endless) List(context.Context) ([]fs.Entry, error) { return e.names, nil }
func (e endless) Lookup(context.Context, string) (fs.Node, fs.Attr, error) {
	return e, fs.Attr{Mode: syscall.S_IFDIR}, nil
}

func TestGuestIsBounded(t *testing.T) {
	w := newWorld(t, listing{"f": "1"})
	b := w.create("b")
	b.State.Snapshot = ""
	named := func(name string) func(fs.Dir) fs.Dir {
		return func(dir fs.Dir) fs.Dir { return endless{dir.(fs.XattrReader), []fs.Entry{{Name: name}}} }
	}
	sized := func(size int64) func(fs.Dir) fs.Dir { return spy{lie: func(a *fs.Attr) { a.Size = size }}.wrap }
	for _, c := range []struct {
		guest func(fs.Dir) fs.Dir
		kind  syscall.Errno
		words string
	}{
		{named("a"), syscall.EFBIG, "128 levels"},
		{named(".."), syscall.EPROTO, "impossible name"},
		{sized(1 << 62), syscall.EFBIG, "64 GiB"},
		{sized(-1), syscall.EFBIG, "64 GiB"},
	} {
		b.wrapSnapshot = c.guest
		_, err := b.try(Options{})
		wantKind(t, err, c.kind, c.words)
	}
	w.want(listing{"f": "1"})

	var c census
	c.files.Store(maxFiles)
	wantKind(t, c.add("one more", 0), syscall.EFBIG, "500000 files")
}
