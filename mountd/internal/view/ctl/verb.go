package ctl

import (
	"context"
	"slices"
	"strings"
	"syscall"
	"unicode"

	"github.com/kballard/go-shellquote"

	"harness/fs"
)

// A verb is one command, whose name is the first word of its usage.
type verb struct {
	usage       string
	flags       []string // that it takes, anywhere among its words
	least, most int      // words besides the flags; most is unlimited if negative
	run         func(context.Context, call) error
	// runText, in place of run, takes the rest of the line as it was typed.
	runText func(context.Context, string) error
}

type call struct {
	verb  verb
	words []string
	flags []string
}

type verbs []verb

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

func (all verbs) run(ctx context.Context, line string) error {
	name, rest := cutWord(line)
	at := slices.IndexFunc(all, func(v verb) bool { return strings.EqualFold(v.name(), name) })
	if at < 0 {
		names := make([]string, len(all))
		for i, v := range all {
			names[i] = v.name()
		}
		return fs.Errorf(syscall.EINVAL, "unknown command %.40q; this ctl takes %s", name, strings.Join(names, ", "))
	}
	v := all[at]
	if v.runText != nil {
		return v.runText(ctx, rest)
	}
	c, err := v.parse(rest)
	if err != nil {
		return err
	}
	return v.run(ctx, c)
}

func (v verb) parse(text string) (call, error) {
	c := call{verb: v}
	// Text pasted from a web page often has no-break spaces.
	words, err := shellquote.Split(strings.ReplaceAll(text, "\u00a0", " "))
	if err != nil {
		return c, c.misuse("a quote is not closed, or the line ends in a backslash")
	}
	for _, word := range words {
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

func (c call) has(flag string) bool { return slices.Contains(c.flags, flag) }

// word returns "" for one that was left out.
func (c call) word(i int) string {
	if i < len(c.words) {
		return c.words[i]
	}
	return ""
}

// plain makes a verb that takes no arguments.
func plain(name string, run func(context.Context) error) verb {
	return verb{usage: name, run: func(ctx context.Context, _ call) error { return run(ctx) }}
}
