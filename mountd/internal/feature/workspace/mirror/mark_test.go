package mirror

import (
	"context"
	"syscall"
	"testing"

	"harness/fs"
)

// A bareFolder takes no extended attribute, as under Debian's runsc.
type bareFolder struct{ localNode }

func (bareFolder) SetXattr(context.Context, string, []byte, int) error { return syscall.ENOTSUP }
func (bareFolder) RemoveXattr(context.Context, string) error           { return syscall.ENOTSUP }

func (p bareFolder) Rename(ctx context.Context, name string, _ fs.Node, newName string) error {
	return p.localNode.Rename(ctx, name, p.localNode, newName)
}

func (b *box) withoutXattrs() *box {
	b.wrapLive = func(dir fs.Dir) fs.Dir { return bareFolder{dir.(localNode)} }
	return b
}

func TestTheMarkTravelsWithoutXattrs(t *testing.T) {
	for name, move := range map[string]func(*box, string) *box{
		"checkout": func(b *box, commit string) *box { b.checkout(commit); return b },
		"fork":     func(b *box, commit string) *box { return b.fork("fork", commit).withoutXattrs() },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, listing{"f": "1"})
			b := w.box("b").withoutXattrs().copy()
			w.put(listing{"f": "2", "new": "1"})
			b.wantSync("<M:f <A:new")
			b.put(listing{"f": "3", "new": ""})
			at := b.commit()
			w.put(listing{"later": "1"})
			b.wantSyncWith(Options{InOnly: true}, "<A:later")
			move(b, at).wantSync("M:f D:new <A:later")
		})
	}
}

func TestTheMarkFollowsADiskBetweenBackEnds(t *testing.T) {
	w := newWorld(t, listing{"f": "1"})
	b := w.create("b")
	with := b.wrapLive
	for _, wrap := range []func(fs.Dir) fs.Dir{with, b.withoutXattrs().wrapLive, with} {
		b.wrapLive = wrap
		w.put(listing{"new": "1"})
		b.wantSync("<A:new")
		b.put(listing{"new": ""})
		b.checkout(b.commit())
		b.wantSync("D:new")
	}
}

func TestForksFindWhereTheyPartedWithoutXattrs(t *testing.T) {
	w := newWorld(t, listing{"f": text("abc")})
	b := w.box("b").withoutXattrs().copy()
	b.put(listing{"f": text("Abc")})
	b.wantSync("M:f")
	b.put(listing{"f": text("Xbc")})
	at := b.commit()
	one, two := b.fork("one", at).withoutXattrs(), b.fork("two", at).withoutXattrs()
	one.put(listing{"f": text("Xb1")})
	two.put(listing{"f": text("Ybc")})
	one.wantSync("M:f")
	two.wantSync("M:f <M:f")
	w.want(listing{"f": text("Yb1")})
}
