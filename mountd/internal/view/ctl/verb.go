package ctl

import (
	"context"
	"slices"
	"strings"
	"syscall"
	"unicode"

	"github.com/kballard/go-shellquote"

	"harness/fs"
	"harness/mountd/internal/ops"
)

// A verb is one command, whose name is the first word of its usage.
type verb struct {
	usage       string
	flags       []string // that it takes, anywhere among its words
	least, most int      // words besides the flags; most is unlimited if negative
	freeText    bool     // the rest of the line is not split into words
	takesPaths  bool     // after "--"
	request     func(call) (ops.Request, error)
}

// A call is a line that fits its verb's flags and number of words.
type call struct {
	subject
	verb  verb
	text  string // the rest of the line, as it was typed
	words []string
	flags []string
	paths []string
}

func (v verb) name() string {
	name, _ := cutWord(v.usage)
	return name
}

// cutWord splits off the first word, and the spaces after it.
func cutWord(text string) (word, rest string) {
	end := strings.IndexFunc(text, unicode.IsSpace)
	if end < 0 {
		return text, ""
	}
	return text[:end], strings.TrimLeftFunc(text[end:], unicode.IsSpace)
}

func (t Target) runCommand(ctx context.Context, line string) error {
	request, err := t.decode(line)
	if err == nil {
		_, err = t.do(ctx, request)
	}
	return err
}

func (t Target) decode(line string) (ops.Request, error) {
	name, rest := cutWord(line)
	var names []string
	for _, v := range t.verbs() {
		if strings.EqualFold(v.name(), name) {
			c, err := v.parse(t.subject, rest)
			if err != nil {
				return nil, err
			}
			return v.request(c)
		}
		names = append(names, v.name())
	}
	return nil, fs.Errorf(syscall.EINVAL, "unknown command %.40q; this ctl takes %s", name, strings.Join(names, ", "))
}

func (v verb) parse(about subject, text string) (call, error) {
	c := call{subject: about, verb: v, text: text}
	if v.freeText {
		return c, nil
	}
	// Text pasted from a web page often has no-break spaces.
	words, err := shellquote.Split(strings.ReplaceAll(text, "\u00a0", " "))
	if err != nil {
		return c, c.misuse("a quote is not closed, or the line ends in a backslash")
	}
	for i, word := range words {
		if word == "--" && v.takesPaths {
			c.paths = words[i+1:]
			break
		}
		switch {
		case slices.Contains(v.flags, word):
			c.flags = append(c.flags, word)
		case len(word) > 1 && word[0] == '-' && !unicode.IsDigit(rune(word[1])) && len(v.flags) > 0:
			return c, c.misuse("unknown option " + excerpt(word))
		default:
			c.words = append(c.words, word)
		}
	}
	switch {
	case len(c.words) < v.least:
		return c, c.misuse("an argument is missing")
	case v.most >= 0 && len(c.words) > v.most:
		return c, c.misuse("there are too many arguments")
	}
	return c, nil
}

func (c call) misuse(cause string) error {
	return fs.Errorf(syscall.EINVAL, "%s; usage: %s", cause, c.verb.usage)
}

// has reports whether any of the flags was given.
func (c call) has(flags ...string) bool {
	return slices.ContainsFunc(flags, func(flag string) bool { return slices.Contains(c.flags, flag) })
}

// word returns "" for one that was left out.
func (c call) word(i int) string {
	if i < len(c.words) {
		return c.words[i]
	}
	return ""
}
