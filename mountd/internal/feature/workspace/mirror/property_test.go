package mirror

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"harness/mountd/internal/entry/entrytest"
	"harness/mountd/internal/ignore"
)

func TestMain(m *testing.M) { entrytest.RunSeeded(m) }

// scramble changes a few paths out of few, so that the sides often meet.
func scramble(t *rapid.T, dir string) {
	values := []string{"", "/", text("ab"), text("Ab"), text("aB"), text("Cb"), "*" + text("ab"), "-> a", "-> .."}
	for range rapid.IntRange(0, 4).Draw(t, "edits") {
		name := rapid.StringMatching(`[ab](/[ab]){0,2}`).Draw(t, "name")
		edits := listing{name: rapid.SampledFrom(values).Draw(t, "value")}
		for i, r := range name {
			if r == '/' {
				edits[name[:i]] = "/"
			}
		}
		edits.put(t, dir)
	}
}

func TestAnySyncSettlesAndCanBeUndone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, nil)
		scramble(t, w.host)
		b := w.create("b")
		for range 2 {
			if b.commit(); rapid.Bool().Draw(t, "rewind") {
				b.checkout(b.commits[rapid.IntRange(0, len(b.commits)-1).Draw(t, "commit")])
			}
			scramble(t, w.host)
			scramble(t, b.dir)
			before, guestBefore := list(t, w.host), list(t, b.dir)
			o := Options{Force: true, Winner: Side(rapid.IntRange(0, 2).Draw(t, "winner"))}
			result := b.sync(o)
			host, guest := list(t, w.host), list(t, b.dir)
			for _, name := range slices.Concat(slices.Collect(maps.Keys(host)), slices.Collect(maps.Keys(guest)), result.Conflicts) {
				near := slices.ContainsFunc(result.Conflicts, func(c string) bool { return ignore.Within(name, c) || ignore.Within(c, name) })
				within := slices.ContainsFunc(result.Conflicts, func(c string) bool { return ignore.Within(name, c) })
				if host[name] != guest[name] && (!near || o.Winner != Neither) || within && (host[name] != before[name] || guest[name] != guestBefore[name]) {
					t.Fatalf("after %q, the host has %q and the guest %q", summary(result), host, guest)
				}
			}
			if len(result.Host) > 0 {
				_, err := w.undo(Undo{})
				check(t, err)
				w.want(before)
				_, err = w.undo(Undo{Redo: true})
				check(t, err)
			}
			again, err := b.try(o)
			if w.want(host); err != nil || summary(again) != summary(Result{Conflicts: result.Conflicts}) {
				t.Fatalf("after %q, a second sync did %q: %v", summary(result), summary(again), err)
			}
		}
	})
}

// The user and the guest each have a line of the one file, and files of their own.
// So no conflict is true, and the model knows what each sync must leave.
func TestSyncGivesTheGuestsFilesWithTheUsersEdits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, listing{"f": text("aa")})
		b := w.create("b")
		user, letter := listing{}, 'a'
		edit := func(dir string, line int, prefix string) listing {
			letter++
			lines := strings.SplitAfter(list(t, dir)["f"], "\n")
			lines[3*line] = string(letter) + "\n"
			edits := listing{"f": strings.Join(lines, ""), prefix + rapid.StringMatching(`[12]`).Draw(t, "file"): rapid.SampledFrom([]string{"", string(letter)}).Draw(t, "value")}
			edits.put(t, dir)
			return edits
		}
		usersLine := 'a'
		sync := func(o Options) {
			want := list(t, b.dir)
			maps.Copy(want, user)
			maps.DeleteFunc(want, func(name, value string) bool { return value == "" || strings.HasPrefix(name, ".harness-") })
			want["f"] = text(string(usersLine) + strings.Split(list(t, b.dir)["f"], "\n")[3])
			if result, err := b.try(o); err != nil || result.Conflicts != nil {
				t.Fatalf("the sync did %q: %v", summary(result), err)
			}
			if b.want(want); !o.InOnly {
				w.want(want)
			}
		}
		for range 10 {
			switch rapid.SampledFrom([]string{"user", "user", "guest", "guest", "sync", "in", "commit", "checkout", "undo", "kill"}).Draw(t, "step") {
			case "user":
				maps.Copy(user, edit(w.host, 0, "user"))
				usersLine = letter
			case "guest":
				edit(b.dir, 1, "guest")
			case "sync":
				sync(Options{Force: true})
			case "in":
				sync(Options{Force: true, InOnly: true})
			case "commit":
				b.commit()
			case "checkout":
				b.checkout(b.commits[rapid.IntRange(0, len(b.commits)-1).Draw(t, "commit")])
			case "undo":
				_, _ = w.undo(Undo{}) // there may be none
			case "kill":
				delay := time.Duration(rapid.IntRange(0, 40).Draw(t, "delay")) * time.Millisecond
				b.killSync(func() { time.Sleep(delay) })
				sync(Options{Force: true, InOnly: true}) // as the next daemon does, before the guest runs a command
			}
		}
		sync(Options{Force: true})
	})
}

func FuzzDecode(f *testing.F) {
	f.Add(record{version: shape(0o100644, 3)}.encode())
	f.Fuzz(func(t *testing.T, stored []byte) {
		if r := decodeRecord(stored); len(stored) == recordSize && !slices.Equal(r.encode(), stored) {
			t.Errorf("%x came back as %x", stored, r.encode())
		}
		if b, err := decodeBaseline(stored); err == nil {
			b.before(len(b.Generations)-1, "f")
		}
	})
}
