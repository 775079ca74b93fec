package ctl

import (
	"context"
	"slices"
	"strings"
	"syscall"
	"unicode"

	"harness/fs"
	"harness/mountd/internal/ops"
	"harness/mountd/wire"
)

// A verb is one command, whose name is the first word of its usage.
type verb struct {
	usage       string
	about       string              // what it does, in one line
	takesKey    func(wire.Key) bool // picks the keys that its help lists
	flags       []string            // that it takes, anywhere among its words
	counts      []string            // flags that a number follows
	least, most int                 // words besides the flags; most is unlimited if negative
	freeText    bool                // the rest of the line is not split into words
	takesDashes bool                // a word that starts with one is no mistaken option
	takesPaths  bool                // after "--"
	hasResults  bool                // it answers in the file results
	request     func(call) (ops.Request, error)
}

// A call is a line that fits its verb's flags and number of words.
type call struct {
	subject
	verb   verb
	text   string // the rest of the line, as it was typed
	words  []string
	flags  []string
	counts map[string]int // by flag
	paths  []string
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

// runCommand returns an answer only for help.
func (t Target) runCommand(ctx context.Context, line string) (answer string, err error) {
	name, rest := cutWord(line)
	if strings.EqualFold(name, helpVerb().name()) {
		return t.help(rest)
	}
	var result any
	request, err := t.decode(line)
	if err == nil {
		result, err = t.do(ctx, request)
	}
	if err != nil {
		t.noteRefusal(name, err)
		return "", err
	}
	if build, isBuild := result.(ops.Builder); isBuild {
		return "", runBuild(build)
	}
	return "", t.runTrials(result)
}

// decode takes any line but help.
func (t Target) decode(line string) (ops.Request, error) {
	name, rest := cutWord(line)
	v, err := t.find(name)
	if err != nil {
		return nil, err
	}
	c, err := v.parse(t.subject, rest)
	if err != nil {
		return nil, err
	}
	return v.request(c)
}

func (v verb) parse(about subject, text string) (call, error) {
	c := call{subject: about, verb: v, text: text, counts: map[string]int{}}
	if v.freeText {
		return c, nil
	}
	words, err := splitWords(text)
	if err != nil {
		return c, c.misuse(err.Error())
	}
	for i := 0; i < len(words); i++ {
		word := words[i]
		if word == "--" && v.takesPaths {
			c.paths = words[i+1:]
			break
		}
		switch {
		case slices.Contains(v.counts, word):
			if i++; i == len(words) {
				return c, c.misuse(word + " lacks its number")
			}
			if c.counts[word], err = ops.ParseCount(words[i]); err != nil || c.counts[word] < 1 {
				return c, c.misuse(word + " takes a number, from 1")
			}
		case slices.Contains(v.flags, word):
			c.flags = append(c.flags, word)
		case len(word) > 1 && word[0] == '-' && !unicode.IsDigit(rune(word[1])) && !v.takesDashes:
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
