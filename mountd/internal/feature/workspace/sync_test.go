package workspace

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"harness/fs"
)

func TestCopyAndSyncOver9P(t *testing.T) {
	big := strings.Repeat("0123456789", 300_000)
	files := listing{"a": "/", "a/run": "*x", "a/\xff\n": "odd", "big": big, "link": "-> /etc", "empty": "/"}
	p := newPair(t, files)
	check(t, syscall.Mkfifo(p.host+"/pipe", 0o600))
	check(t, os.Chmod(p.host+"/big", 0o640))
	age(t, p.host+"/big")
	age(t, p.host+"/a")
	set(t, p.guest, "a/run", "from the image")
	p.dir = over9P(t, p.dir)
	p.copy()
	wantListing(t, p.guest, files)
	for name, mode := range map[string]os.FileMode{"big": 0o640, "a": os.ModeDir | 0o755} {
		info, err := os.Stat(p.guest + "/" + name)
		if check(t, err); info.Mode() != mode || !info.ModTime().Equal(longAgo()) {
			t.Errorf("%s is %v, of %v", name, info.Mode(), info.ModTime())
		}
	}
	p.wantSync("")

	set(t, p.guest, "big", big+"!")
	set(t, p.guest, "a", "")
	p.wantSync("D:a D:a/run D:a/\xff\n M:big")
	wantListing(t, p.host, listing{"big": big + "!", "link": "-> /etc", "empty": "/", "pipe": "special"})
	p.wantSync("")
}

func TestThreeWays(t *testing.T) {
	for name, c := range map[string]struct {
		host, guest listing
		did         string
		after       listing
	}{
		"apart":            {listing{"f": "h"}, listing{"d/x": "g"}, "M:d/x", listing{"f": "h", "d": "/", "d/x": "g"}},
		"alike":            {listing{"f": "2"}, listing{"f": "2"}, "", listing{"f": "2", "d": "/", "d/x": "1"}},
		"both edit":        {listing{"f": "h"}, listing{"f": "g", "n": "g"}, "A:n !f", listing{"f": "h", "n": "g", "d": "/", "d/x": "1"}},
		"both add":         {listing{"n/a": "h", "n/b": "h"}, listing{"n/a": "g", "n/c": "g"}, "A:n/c !n/a", listing{"f": "1", "d": "/", "d/x": "1", "n": "/", "n/a": "h", "n/b": "h", "n/c": "g"}},
		"mode":             {nil, listing{"f": "*1"}, "M:f", listing{"f": "*1", "d": "/", "d/x": "1"}},
		"types":            {nil, listing{"f": "/", "d": "-> f"}, "M:d D:d/x M:f", listing{"f": "/", "d": "-> f"}},
		"edit and delete":  {listing{"d/x": "h", "f": ""}, listing{"d": "", "f": "g"}, "!d/x !f", listing{"d": "/", "d/x": "h"}},
		"host adds inside": {listing{"d/y": "h"}, listing{"d": ""}, "D:d/x", listing{"f": "1", "d": "/", "d/y": "h"}},
		"folder in use":    {listing{"d/y": "h"}, listing{"d": "g"}, "D:d/x !d", listing{"f": "1", "d": "/", "d/y": "h"}},
		"folder gone":      {listing{"d": ""}, listing{"d/e/y": "g"}, "!d/e !d/e/y", listing{"f": "1"}},
		"folder is a link": {listing{"d": "-> ."}, listing{"d/y": "g"}, "!d/y", listing{"f": "1", "d": "-> ."}},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t, listing{"f": "1", "d/x": "1"}).copy()
			for name, value := range c.host {
				set(t, p.host, name, value)
			}
			for name, value := range c.guest {
				set(t, p.guest, name, value)
			}
			p.wantSync(c.did)
			wantListing(t, p.host, c.after)
		})
	}
}

func TestRewoundGuestUndoesNothing(t *testing.T) {
	p := newPair(t, listing{"f": "1", "old": "1"}).copy()
	atCopy := p.commit()
	set(t, p.guest, "f", "2")
	p.wantSync("M:f")
	early := p.commit()
	set(t, p.guest, "new", "3")
	set(t, p.guest, "old", "")
	p.wantSync("A:new D:old")
	late := p.commit()

	early()
	p.wantSync("")
	set(t, p.guest, "f", "4")
	p.wantSync("M:f")
	atCopy()
	p.wantSync("")
	set(t, p.guest, "f", "5")
	p.wantSync("!f")
	late()
	set(t, p.guest, "new", "6")
	p.wantSync("M:new")
	wantListing(t, p.host, listing{"f": "4", "new": "6"})
}

func TestLongHistoryIsForgottenSafely(t *testing.T) {
	p := newPair(t, listing{"old": "1"}).copy()
	set(t, p.guest, "old", "")
	set(t, p.guest, "f", "first")
	set(t, p.guest, "g", "first")
	p.sync()
	forgotten := p.commit()
	for i := range maxGenerations + 2 {
		set(t, p.guest, "f", fmt.Sprint(i))
		p.wantSync("M:f")
	}
	past, err := p.base.decode()
	if check(t, err); len(past.Generations) != maxGenerations {
		t.Errorf("%d generations are kept", len(past.Generations))
	}
	set(t, p.guest, "g", "")
	set(t, p.guest, "old", "1")
	p.wantSync("D:g A:old")
	forgotten()
	set(t, p.host, "old", "changed")
	p.wantSync("A:g !f !old")
}

func TestLostOrDamagedBaseline(t *testing.T) {
	p := newPair(t, listing{"f": "1", "g": "1"}).copy()
	set(t, p.guest, "f", "2")
	p.sync()
	saved := p.base
	set(t, p.guest, "g", "2")
	p.sync()
	p.base = saved
	set(t, p.guest, "f", "3")
	p.wantSync("M:f")

	_, err := Sync(t.Context(), p.host, p.dir, saved[:len(saved)-1])
	wantKind(t, "damaged", err, syscall.EIO)

	p.base = nil
	set(t, p.guest, "f", "4")
	set(t, p.guest, "g", "")
	p.wantSync("!f")
}

func TestUnchangedFilesAreNotRead(t *testing.T) {
	p := newPair(t, listing{"f": "1", "g": "1"})
	age(t, p.host+"/f")
	age(t, p.host+"/g")
	p.copy()
	var opens atomic.Int32
	p.dir = spy{hostNode: p.dir.(hostNode), opening: func() { opens.Add(1) }}
	set(t, p.guest, "g", "longer")
	age(t, p.guest+"/g")
	p.wantSync("M:g")
	p.wantSync("")
	if opens.Load() != 1 {
		t.Errorf("%d files were opened", opens.Load())
	}
}

func TestHostEditDuringSyncWins(t *testing.T) {
	p := newPair(t, listing{"f": "1"}).copy()
	set(t, p.guest, "f", "guest")
	meddler := spy{hostNode: p.dir.(hostNode), opening: func() { set(t, p.host, "f", "2") }}
	result, err := Sync(t.Context(), p.host, meddler, p.base)
	if check(t, err); summary(result) != "!f" {
		t.Errorf("the sync did %q", summary(result))
	}
	wantListing(t, p.host, listing{"f": "2"})
}

func TestInterruptedSyncKeepsWhatItDid(t *testing.T) {
	p := newPair(t, listing{"f": "1", "old": "1"}).copy()
	set(t, p.guest, "f", "guest")
	set(t, p.guest, "old", "")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result, err := Sync(ctx, p.host, spy{hostNode: p.dir.(hostNode), opening: cancel}, p.base)
	if err == nil || summary(result) != "D:old" {
		t.Fatalf("the sync did %q, with the error %v", summary(result), err)
	}
	wantListing(t, p.host, listing{"f": "1"})
	p.base = result.Baseline
	set(t, p.guest, "old", "again")
	p.wantSync("M:f A:old")
}

func TestFilesAreReplacedNotRewritten(t *testing.T) {
	p := newPair(t, listing{"f": "1"})
	outside := t.TempDir()
	check(t, os.Link(p.host+"/f", p.host+"/g"))
	check(t, os.Link(p.host+"/f", outside+"/f"))
	set(t, p.host, "link", "-> "+outside)
	age(t, p.host+"/f")
	p.copy()
	set(t, p.guest, "f", "*1")
	set(t, p.guest, "g", "2")
	set(t, p.guest, "link", "/")
	set(t, p.guest, "link/f", "planted")
	p.wantSync("M:f M:g M:link A:link/f")
	wantListing(t, outside, listing{"f": "1"})
}

func TestGuestPlantsNothing(t *testing.T) {
	p := newPair(t, nil).copy()
	set(t, p.guest, "d/su", "x")
	p.dir = spy{hostNode: p.dir.(hostNode), lie: func(a *fs.Attr) { a.Mode, a.UID = a.Mode|setID, 7 }}
	check(t, syscall.Mkfifo(p.guest+"/special", 0o600))
	p.wantSync("A:d A:d/su")
	for _, name := range []string{"/d", "/d/su"} {
		var st syscall.Stat_t
		if check(t, syscall.Stat(p.host+name, &st)); st.Mode&setID != 0 || st.Uid == 7 {
			t.Errorf("%s has mode %o and owner %d", name, st.Mode, st.Uid)
		}
	}
}

// An endless folder holds itself under each of its names.
type endless struct{ names []fs.Entry }

func (e endless) Stat(context.Context) (fs.Attr, error)    { return fs.Attr{Mode: syscall.S_IFDIR}, nil }
func (e endless) List(context.Context) ([]fs.Entry, error) { return e.names, nil }
func (e endless) Lookup(context.Context, string) (fs.Node, fs.Attr, error) {
	return e, fs.Attr{Mode: syscall.S_IFDIR}, nil
}

func TestGuestIsBounded(t *testing.T) {
	p := newPair(t, listing{"f": "1"}).copy()
	wide := make([]fs.Entry, 1000)
	for i := range wide {
		wide[i].Name = fmt.Sprint(i)
	}
	sized := func(size int64) fs.Dir {
		return spy{hostNode: p.dir.(hostNode), lie: func(a *fs.Attr) { a.Size = size }}
	}
	for name, c := range map[string]struct {
		guest fs.Dir
		kind  syscall.Errno
	}{
		"deep":     {endless{wide[:1]}, syscall.EFBIG},
		"wide":     {endless{wide}, syscall.EFBIG},
		"climbing": {endless{[]fs.Entry{{Name: ".."}}}, syscall.EPROTO},
		"huge":     {sized(1 << 62), syscall.EFBIG},
		"negative": {sized(-1), syscall.EFBIG},
	} {
		_, err := Sync(t.Context(), p.host, c.guest, p.base)
		wantKind(t, name, err, c.kind)
	}
	wantListing(t, p.host, listing{"f": "1"})
}

func TestAFolderThatBecameALinkIsRefused(t *testing.T) {
	p := newPair(t, nil).copy()
	top := t.TempDir()
	set(t, top, "private/below/key", "text")
	set(t, top, "project/data", "-> ../private")
	for _, dir := range []string{top + "/project/data", top + "/project/data/below"} {
		_, err := Copy(t.Context(), dir, p.dir)
		wantKind(t, "copy", err, syscall.EACCES)
		_, err = Sync(t.Context(), dir, p.dir, p.base)
		wantKind(t, "sync", err, syscall.EACCES)
	}
	wantListing(t, top+"/private", listing{"below": "/", "below/key": "text"})
}
