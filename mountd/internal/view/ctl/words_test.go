package ctl

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/kballard/go-shellquote"
)

func TestWhatQuotesHold(t *testing.T) {
	for text, want := range map[string][]string{
		"a\u00a0'b\u00a0c' \"d\u00a0\" e\\\u00a0":  {"a", "b\u00a0c", "d\u00a0", "e\u00a0"},
		`A=$'1\n2\t\'\"\\' $'\E\303\251\xc3\xa9'é`: {"A=1\n2\t'\"\\", "\x1bééé"},
		`"$'a'" \$'\n' ''`:                         {"$'a'", `$\n`, ""},
		`$'open`:                                   nil,
		`$'\q'`:                                    nil,
		`$'\x00'`:                                  nil,
	} {
		if got, err := splitWords(text); (err != nil) != (want == nil) || err == nil && !slices.Equal(got, want) {
			t.Errorf("%q is %q, %v", text, got, err)
		}
	}
}

func FuzzWordsAreAShells(f *testing.F) {
	for _, text := range []string{`a 'b c'"d\"\e\$"\ f ''`, `"open`, `end\`, "\t é\\é #x"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := splitWords(text)
		if strings.Contains(text, "$'") || strings.ContainsAny(text, "\n\u00a0") || !utf8.ValidString(text) {
			return // the library reads these in another way
		}
		if want, wantErr := shellquote.Split(text); (err == nil) != (wantErr == nil) || err == nil && !slices.Equal(got, want) {
			t.Errorf("got %q, %v; want %q, %v", got, err, want, wantErr)
		}
	})
}

func FuzzAVariableIsShownWithoutLoss(f *testing.F) {
	for _, value := range []string{"", "a b", "one\r\ntwo\n", `$'\n'`, "end\u00a0", "\x1b[0m it's \"q\" \\' \u0085"} {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value string) {
		pair := "A=" + strings.ReplaceAll(value, "\x00", "")
		shown := showVariable(pair)
		read := []string{shown}
		if strings.HasPrefix(shown, "A=$'") {
			read, _ = splitWords(shown)
		}
		if OneLine(shown) != shown || !slices.Equal(read, []string{pair}) {
			t.Errorf("%q is shown as %q, which reads as %q", pair, shown, read)
		}
	})
}
