package job

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"harness/guest"
)

func openTable(t testing.TB, dir string) *Table {
	table, err := Open(dir, nil, slog.New(slog.DiscardHandler), func(*Job, *guest.Client) {})
	must(t, err)
	t.Cleanup(table.Close)
	return table
}

func TestOnlyTheNewestEndedJobsAreKept(t *testing.T) {
	dir := t.TempDir()
	table := openTable(t, dir)
	_, err := table.New("unstarted")
	must(t, err)
	for range keptEnded + 5 {
		j, err := table.New("")
		must(t, err)
		must(t, j.Claim(Options{Args: []string{"true"}}))
		table.Fail(j, errors.New("two\nlines"))
	}
	jobs := openTable(t, dir).List()
	got := fmt.Sprint(len(jobs), " ", jobs[0].Name(), " ", jobs[1].Name(), " ", jobs[1].Status())
	if want := "201 unstarted 6 error two"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func show(t testing.TB, table *Table, text string) string {
	_, err := outputWriter{t.Context(), table.terminal.Stdout, roomy}.Write([]byte(text))
	must(t, err)
	screen, _ := table.Screen(t.Context())
	return screen
}

func TestScreen(t *testing.T) {
	dir := t.TempDir()
	table := openTable(t, dir)
	if got := show(t, table, "\x1b[6n\r\n  indented 世界\r\nold\rne"); got != "\n  indented 世界\nned\n" {
		t.Errorf("got %q", got)
	}
	must(t, table.ResizeTerminal(t.Context(), guest.Size{Cols: 4, Rows: 3}))
	const want = "abcd\nef\n"
	if got := show(t, table, "\x1b[2J\x1b[Habcdef"); got != want {
		t.Errorf("after a resize, got %q", got)
	}
	if got := show(t, openTable(t, dir), ""); got != want {
		t.Errorf("after reopening, got %q", got)
	}
}

// A test that hangs here has found a count that the guest can abuse.
func TestScreenSurvivesHugeCounts(t *testing.T) {
	table := openTable(t, t.TempDir())
	for final := '@'; final <= '~'; final++ {
		show(t, table, strings.Repeat(fmt.Sprintf("x\x1b[2000000000;2000000000%c", final), 10))
	}
	if got := show(t, table, "\x1bc\x1b[2J\x1b[Hfine"); got != "fine\n" {
		t.Errorf("got %q", got)
	}
}

func FuzzScreen(f *testing.F) {
	f.Add("\x1b[?1049h\x1b[3;9r\x1b[5L世\x1b]0;title\a\x1bM")
	f.Fuzz(func(t *testing.T, text string) {
		if screen := show(t, openTable(t, t.TempDir()), text); strings.Count(screen, "\n") > 24 {
			t.Errorf("the screen grew: %q", screen)
		}
	})
}
