package envfile

import (
	"errors"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func TestAFileAsPeopleWriteIt(t *testing.T) {
	t.Setenv("OURS", "of the daemon")
	var text string
	var want []string
	for _, line := range [][2]string{
		{"# it's a comment", ""},
		{"", ""},
		{"A=hello there", "A=hello there"},
		{"  export\tA = 1  # why", "A=1"},
		{"export\u00a0A=no\u00a0break\u00a0", "A=no\u00a0break\u00a0"},
		{"  A=1 = 2", "A=1 = 2"},
		{"export=1", "export=1"},
		{"a.b-c=", "a.b-c="},
		{"A= # none", "A="},
		{"A=#fff", "A=#fff"},
		{"A=http://h/p?a=b#top", "A=http://h/p?a=b#top"},
		{`A=C:\new\`, `A=C:\new\`},
		{`A={"it's": "x"}`, `A={"it's": "x"}`},
		{"A=pa$$word $OURS ${A} $(id)", "A=pa$$word $OURS ${A} $(id)"},
		{`A="$OURS # kept " # dropped`, "A=$OURS # kept "},
		{`A="1\n2\t\"\\\$ \d+"`, "A=1\n2\t\"\\$ \\d+"},
		{`A='1\n "2"\'`, `A=1\n "2"\`},
		{`A='it'\''s'"'"`, "A=it's'"},
		{"A=\"-----BEGIN\n# B=2\n\nEND-----\"", "A=-----BEGIN\n# B=2\n\nEND-----"},
		{"A=''", "A="},
	} {
		text += line[0] + "\n"
		if line[1] != "" {
			want = append(want, line[1])
		}
	}
	for _, saved := range []string{text, strings.TrimSpace(text), "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"), strings.Replace(text, "\n", "\r\n", 4)} {
		if got, err := Parse(saved); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q is\n%q, %v; want\n%q", saved, got, err, want)
		}
	}
}

func TestAMistakeIsNamedByItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"A='1\n2'\nprivate":  "line 3 of env is not KEY=VALUE",
		"my key=private":     "line 1 of env is not KEY=VALUE",
		"=private":           "line 1 of env is not KEY=VALUE",
		"export private":     "line 1 of env is not KEY=VALUE",
		"\nA=\"private\nB=2": "line 2 of env opens a quote",
		`A="1" private`:      "line 1 of env has text after",
		"A\x00=\x00":         "UTF-16",
	} {
		if _, err := Parse(text); !errors.Is(err, syscall.EINVAL) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "private") {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
}

func FuzzAnyValueComesBack(f *testing.F) {
	for _, value := range []string{"", " a # b ", "1\r\n2\n", `"'\n\`, "$A\u00a0\ufeff\xff", "A='\nB=\"\\"} {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value string) {
		env, err := Parse(value)
		malformed := func(pair string) bool { return strings.Index(pair, "=") < 1 || strings.Contains(pair, "\x00") }
		if err != nil && !errors.Is(err, syscall.EINVAL) || slices.ContainsFunc(env, malformed) {
			t.Errorf("as a file it gives %q, %v", env, err)
		}
		want := []string{"A=" + strings.ReplaceAll(value, "\x00", ""), "export=2"}
		if got, err := Parse(Format(want)); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q came back as %q, %v", want, got, err)
		}
	})
}
