package trail

import (
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"

	"harness/mountd/wire"
)

func openSmall(dir string) *Log {
	l := OpenLog(dir, slog.New(slog.DiscardHandler))
	l.limits = map[Lane]limit{OwnerLane: {4 * leastCost, 8 * leastCost}, GuestLane: {4 * leastCost, 8 * leastCost}}
	return l
}

func event(box, action string) wire.TrailEvent {
	return wire.TrailEvent{SandboxID: "id-" + box, Sandbox: box, Who: "tree", Action: action}
}

func actions(t rapid.TB, r *Reader) (all []string) {
	events, _, err := r.Next()
	if err != nil {
		t.Fatal(err)
	}
	for _, e := range events {
		all = append(all, e.Action)
	}
	return all
}

func TestAFloodStaysInItsLaneAndItsLimits(t *testing.T) {
	dir := t.TempDir()
	l := openSmall(dir)
	defer l.Close()
	l.Add(OwnerLane, event("box", "precious"))
	for i := range 2000 {
		l.Add(GuestLane, event("box", "noise"+strconv.Itoa(i)))
	}
	got := actions(t, l.Follow("id-box"))
	if slices.Contains(got, "noise0") || !slices.Contains(got, "noise1999") || !slices.Contains(got, "expired") {
		t.Errorf("the newest noise should be left, with a word on the rest; got %d events from %q on", len(got), got[:2])
	}
	for i := range 100 {
		l.Add(GuestLane, event("fork"+strconv.Itoa(i), "noise"))
	}
	if got := actions(t, l.Follow("id-box")); !slices.Equal(got, []string{"precious"}) {
		t.Errorf("after many forks the trail has %.5q", got)
	}
	if files, _ := os.ReadDir(dir); len(files) != 1+8 {
		t.Errorf("there are %d files", len(files))
	}
}

func TestEventsThatTheDiskRefusedAreCounted(t *testing.T) {
	dir := t.TempDir()
	l := openSmall(dir)
	defer l.Close()
	l.Add(OwnerLane, event("box", "before"))
	files, _ := filepath.Glob(dir + "/*")
	kept := filepath.Join(t.TempDir(), "kept")
	if os.Rename(files[0], kept) != nil || os.Symlink("/dev/full", files[0]) != nil {
		t.Fatal("the disk could not be filled")
	}
	l.Add(OwnerLane, event("box", "one"))
	l.Add(OwnerLane, event("box", "two"))
	if err := os.Rename(kept, files[0]); err != nil {
		t.Fatal(err)
	}
	l.Add(OwnerLane, event("box", "after"))
	if events, _, _ := l.Follow("id-box").Next(); len(events) != 3 || !strings.HasSuffix(events[1].String(), "daemon lost events=2") {
		t.Errorf("got %v", events)
	}
}

func TestEventsStayInOrderWhenTheClockGoesBack(t *testing.T) {
	dir := t.TempDir()
	l := openSmall(dir)
	l.Add(OwnerLane, event("box", "first"))
	l.lastID += 1e9 // as under a clock that is ahead
	l.Add(OwnerLane, event("box", "second"))
	l.Close()
	l = openSmall(dir)
	defer l.Close()
	l.Add(GuestLane, event("box", "third"))
	if got := actions(t, l.Follow("id-box")); !slices.Equal(got, []string{"first", "second", "third"}) {
		t.Errorf("got %q", got)
	}
}

// A reader gets each event once and in order, and a cut file costs only what was cut.
func TestReadersMissNothingThatIsWhole(t *testing.T) {
	root := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(root, "")
		if err != nil {
			t.Fatal(err)
		}
		l := openSmall(dir)
		defer func() { l.Close() }()
		var want, got []string
		reader := l.Follow("id-box")
		for i := range rapid.IntRange(1, 30).Draw(t, "steps") {
			lane, action := rapid.SampledFrom([]Lane{OwnerLane, GuestLane}).Draw(t, "lane"), strconv.Itoa(i)+rapid.String().Draw(t, "text")
			l.Add(lane, event("box", action))
			switch rapid.IntRange(0, 12).Draw(t, "then") {
			case 0: // the power fails, and tears that event
				last := *l.trails["id-box"].newest(lane)
				l.Close()
				size := last.size - rapid.Int64Range(2, 40).Draw(t, "cut")
				if os.Truncate(last.path(dir), size) != nil || os.Truncate(last.path(dir), size+rapid.Int64Range(0, 9).Draw(t, "zeros")) != nil {
					t.Fatal("the file could not be cut")
				}
				l = openSmall(dir)
				reader, got = l.Follow("id-box"), nil
				continue
			case 1, 2, 3:
				got = append(got, actions(t, reader)...)
			}
			want = append(want, action)
		}
		if got = append(got, actions(t, reader)...); !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func FuzzAnyFileGivesPlainLines(f *testing.F) {
	f.Add([]byte(`{"id":1,"who":"a\nb","action":"\u001b[2J","facts":{"\u202e":"\u2028 x=\""},"error":"\u0085"}` + "\n\x00{\"id\":"))
	f.Fuzz(func(t *testing.T, text []byte) {
		for _, e := range parse(text) {
			if line := e.String(); strings.ContainsFunc(line, func(r rune) bool { return !unicode.IsPrint(r) }) {
				t.Errorf("%q", line)
			}
		}
	})
}
