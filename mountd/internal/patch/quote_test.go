package patch

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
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
		if back := Unquote(quoted); back != name {
			t.Errorf("%s reads back as %q; want %q", quoted, back, name)
		}
	})
}
