package patch

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"harness/fs/local"
)

func FuzzQuote(f *testing.F) {
	for _, name := range []string{"/plain é", "/a\nM\t/b", "/\x1b[2J", "/\u009b", "/\u202e", "/\xff", `/"\`} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		quoted := Quote(name)
		if !utf8.ValidString(quoted) || strings.ContainsFunc(quoted, func(r rune) bool { return !unicode.IsGraphic(r) }) {
			t.Errorf("%q is not printable", quoted)
		}
		if back, err := strconv.Unquote(quoted); quoted != name && (err != nil || back != name) {
			t.Errorf("%s reads back as %q, %v; want %q", quoted, back, err, name)
		}
	})
}

func TestASeriesStopsReadingAtItsLimit(t *testing.T) {
	before, after := t.TempDir(), t.TempDir()
	a, aErr := local.Open(before)
	b, bErr := local.Open(after)
	if err := errors.Join(aErr, bErr, os.WriteFile(after+"/file", []byte("new\n"), 0o600)); err != nil {
		t.Fatal(err)
	}
	defer a.Close()
	defer b.Close()
	series := NewSeries(a, b)
	series.left = 6
	for _, want := range []string{"+new\n", "not shown"} {
		if text, err := series.Next(t.Context(), "/file"); err != nil || !strings.Contains(text, want) {
			t.Errorf("got %q, %v; want %q in it", text, err, want)
		}
	}
}
