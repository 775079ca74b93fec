package mirror

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func TestIgnoredFilesStayOnTheirSide(t *testing.T) {
	w := inRepository(t, listing{".gitignore": ".env\n.venv/\n*.log\ndata/\n", ".harnessignore": "private\n", "private": "host"})
	w.put(listing{".env": "host", ".venv/python": "host", "kept.log": "1", "data/small": "1", "data/large": "host", "local": "host"})
	w.sh("git add -f kept.log; echo local >>.git/info/exclude")
	b := w.box("b")
	b.Include = []string{"data/small"}
	var layout Layout
	var left LeftOut
	check(t, w.ledgers.Copy(t.Context(), &b.Pair, func(l Layout, sum LeftOut) error {
		layout, left = l, sum
		return nil
	}))
	if got := strings.Join(layout.LeftOut, " "); got != ".env .venv/ data/large local private" || left.Files != 5 || left.Bytes != 20 || !slices.Equal(left.Tracked, []string{"private"}) {
		t.Errorf("left out %s: %+v", got, left)
	}
	host := list(t, w.host)
	b.put(listing{".env": "guest", ".venv": "-> /opt", "new.log": "guest", "private": "guest", "kept.log": "2", "data/small": "2", "cache/.gitignore": "\n*", "cache/x": "1"})
	b.wantSync("M:data/small M:kept.log")
	host["kept.log"], host["data/small"] = "2", "2"
	w.want(host)

	// What the user stops ignoring takes part at once.
	w.put(listing{".gitignore": ".env\n.venv/\ndata/\n"})
	b.wantSync("<M:.gitignore")
	b.wantSync("A:new.log")
}

func TestGuestGainsNothingByTheRules(t *testing.T) {
	w := inRepository(t, listing{".gitignore": ".env\n", "f": "1", "d/x": "1"})
	w.put(listing{".env": "secret", "d/.env": "secret"})
	b := w.create("b")
	b.put(listing{".gitignore": "token\nf\n", "d/.gitignore": "!.env", ".env": "planted", "f": "2"})
	b.wantSync("M:.gitignore A:d/.gitignore M:f")
	// The user relies on the guest's rule, which then goes.
	w.put(listing{"token": "secret"})
	b.put(listing{".gitignore": "\n"})
	b.wantSync("M:.gitignore")
	b.wantSync("")
	w.sh("echo other >>.gitignore")
	b.wantSync("<M:.gitignore")
	for _, guest := range []*box{b, w.create("next")} {
		if slices.Contains(slices.Collect(maps.Values(list(t, guest.dir))), "secret") {
			t.Errorf("%s has %q", guest.Name, list(t, guest.dir))
		}
	}
	if got := list(t, w.host)[".env"]; got != "secret" {
		t.Errorf(".env is %q", got)
	}
	// A file that the user gives to git is theirs to share.
	if guarded := b.sync(Options{}).Layout.Guarded; !slices.Equal(guarded, []string{".env", "d/.env", "token"}) {
		t.Errorf("guarded: %q", guarded)
	}
	w.sh("git add token")
	b.wantSync("<A:token")
}

func TestNoOrderOfEditsLetsASecretIn(t *testing.T) {
	// Each syncs what the guest has put.
	guest := func(b *box, edits ...listing) {
		for _, files := range edits {
			b.put(files)
			b.sync(Options{})
		}
	}
	drop, rule := listing{".gitignore": "# none\n"}, listing{".gitignore": ".env\nkey\n"}
	for name, play := range map[string]func(*box){
		"another spelling": func(b *box) { guest(b, drop, listing{".GITIGNORE": ".env\n"}) },
		"a sync that ends before it puts the rule back": func(b *box) {
			guest(b, drop)
			b.put(listing{".gitignore": ".env\n", "first": "/"})
			ctx, cancel := context.WithCancel(b.t.Context())
			defer cancel()
			same := b.wrapSnapshot
			b.wrapSnapshot = spy{opening: func() {
				if _, err := os.Stat(b.host + "/first"); err == nil {
					cancel()
				}
			}}.wrap
			_, err := b.ledgers.Sync(ctx, &b.Pair, Options{})
			wantKind(b.t, err, context.Canceled, "")
			b.wrapSnapshot = same
			b.world.put(listing{"d/.env": "secret"})
		},
		"its folder is ignored in between": func(b *box) {
			guest(b, rule)
			b.world.put(listing{"e/key": "secret"})
			guest(b, nil, listing{".gitignore": "e/\n"}, drop)
		},
		"an undo takes the rule away": func(b *box) {
			guest(b, rule)
			b.world.put(listing{"key": "secret"})
			b.wantUndo(Undo{}, "M:.gitignore")
			b.checkout(b.commits[0])
		},
		"the guest made the file": func(b *box) {
			guest(b, listing{"key": "template"}, rule)
			b.world.put(listing{"key": "secret"})
			guest(b, drop)
		},
		"git brings the guest's rules": func(b *box) {
			guest(b, drop)
			b.wantUndo(Undo{}, "M:.gitignore")
			b.world.put(listing{".gitignore": "# none\n", "d/.env": "secret"})
		},
		"the excludes file is in the project": func(b *box) { guest(b, listing{"excludes": "#"}) },
	} {
		t.Run(name, func(t *testing.T) {
			w := inRepository(t, listing{".gitignore": ".env\n", "excludes": "local\n", "d/x": "1"})
			w.sh(`git config core.excludesFile "$PWD/excludes"`)
			w.put(listing{".env": "secret", "local": "secret"})
			b := w.create("b")
			play(b)
			guest(b, nil, nil)
			if files := list(t, b.dir); slices.Contains(slices.Collect(maps.Values(files)), "secret") {
				t.Errorf("the guest has %q", files)
			}
		})
	}
}

func TestAGuestsRuleHidesNothingOnceItIsGone(t *testing.T) {
	for rules, first := range map[string]Options{"report\n": {InOnly: true}, "\n*\n": {}} {
		b := newWorld(t, listing{"f": "1"}).create("b")
		b.put(listing{"out/.gitignore": rules, "out/report": "work"})
		b.wantSyncWith(first, "")
		b.put(listing{"out/.gitignore": ""})
		b.wantSync("A:out A:out/report")
	}
}

func TestAGuestsRuleStopsNeitherACheckoutNorTheUser(t *testing.T) {
	w := newWorld(t, listing{"f": "1", "g": "1", "old": "1"})
	b := w.create("b")
	b.put(listing{"out/x": "1"})
	b.wantSync("A:out A:out/x")
	b.put(listing{".gitignore": "out/\nold\n"})
	w.put(listing{"old": ""})
	b.wantSync("A:.gitignore <D:old")
	b.checkout(b.commits[0])
	b.wantSync("D:.gitignore D:out D:out/x <D:old")
}

func TestRuleFilesThatAreRefused(t *testing.T) {
	w := newWorld(t, nil)
	b := w.create("b")
	rules := func(text string) listing {
		all := listing{}
		for i := range 20 {
			all[fmt.Sprintf("d%d/.gitignore", i)] = text
		}
		return all
	}
	b.put(rules("x"))
	b.sync(Options{})
	b.put(rules(strings.Repeat("#", 255<<10)))
	_, err := b.try(Options{})
	wantKind(t, err, syscall.EFBIG, "all together 4 MiB")

	w.put(listing{".harnessignore": "-> .dockerignore"})
	_, err = b.try(Options{})
	wantKind(t, err, syscall.EINVAL, "make it a plain file")
}
