package workspace

import (
	"flag"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// TestMain makes the properties repeatable. -rapid.seed=0 draws new cases.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// edit changes one of a few paths, so that the sides often meet.
func edit(t *rapid.T, dir string) {
	name := rapid.StringMatching(`[ab](/[ab]){0,2}`).Draw(t, "name")
	for i, r := range name {
		if r == '/' {
			set(t, dir, name[:i], "/")
		}
	}
	set(t, dir, name, rapid.SampledFrom([]string{"", "/", "1", "2", "*1", "three", "-> a", "-> .."}).Draw(t, "value"))
}

func edits(t *rapid.T, dir string) {
	for range rapid.IntRange(0, 4).Draw(t, "edits") {
		edit(t, dir)
	}
}

func TestUntouchedHostFollowsTheGuest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := newPair(t, nil)
		edits(t, p.host)
		p.copy()
		for range 2 {
			edits(t, p.guest)
			if conflicts := p.sync().Conflicts; conflicts != nil {
				t.Fatalf("conflicts: %q", conflicts)
			}
			wantListing(t, p.host, list(t, p.guest))
		}
	})
}

// The model is the listing that the sides last agreed on, rewound with the guest.
func TestSyncLosesNoChangeOfEitherSide(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := newPair(t, nil)
		edits(t, p.host)
		p.copy()
		agreed := list(t, p.host)
		var checkouts []func()
		for range 3 {
			rewind, then := p.commit(), maps.Clone(agreed)
			checkouts = append(checkouts, func() { rewind(); agreed = maps.Clone(then) })
			if rapid.Bool().Draw(t, "rewind") {
				checkouts[rapid.IntRange(0, len(checkouts)-1).Draw(t, "commit")]()
			}
			edits(t, p.host)
			edits(t, p.guest)
			host, guest := list(t, p.host), list(t, p.guest)
			result := p.sync()
			wantListing(t, p.guest, guest)
			judge(t, agreed, host, guest, list(t, p.host), result)
			if again := p.sync(); again.Changes != nil || !slices.Equal(again.Conflicts, result.Conflicts) {
				t.Fatalf("after %q, a second sync did %q", summary(result), summary(again))
			}
		}
	})
}

// judge checks one sync, and brings agreed up to date.
func judge(t *rapid.T, agreed, host, guest, after listing, result Result) {
	names := listing{}
	for _, side := range []listing{agreed, host, guest, after} {
		maps.Copy(names, side)
	}
	for name := range names {
		base, h, g, a := agreed[name], host[name], guest[name], after[name]
		conflict := slices.Contains(result.Conflicts, name)
		reported := slices.ContainsFunc(result.Changes, func(c Change) bool { return c.Path == name })
		occupied := slices.ContainsFunc(slices.Collect(maps.Keys(after)), func(other string) bool { return strings.HasPrefix(other, name+"/") })
		homeless := path.Dir(name) != "." && after[path.Dir(name)] != "/"
		switch {
		case reported != (a != h):
			t.Fatalf("%s went from %q to %q, and the sync said %q", name, h, a, summary(result))
		case a != h && (h != base || a != g || conflict):
			t.Fatalf("%s: the host's %q became %q; base %q, guest %q", name, h, a, base, g)
		case g != base && a != g && !conflict && (g != "" || !occupied):
			t.Fatalf("%s: the guest's %q was dropped; base %q, host %q", name, g, base, h)
		case conflict && (g == base || g == h || (h == base && !occupied && !homeless)):
			t.Fatalf("%s: a needless conflict; base %q, host %q, guest %q", name, base, h, g)
		case a == g:
			agreed[name] = g
		}
	}
}
