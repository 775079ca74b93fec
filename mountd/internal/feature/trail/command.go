package trail

import (
	"path"
	"slices"
	"strings"

	"harness/mountd/internal/lazy"
)

// maxScanned is how much of a command is looked at.
const maxScanned = 2 << 10

var (
	// A token is an operator, a comment, or a word with its quoted parts, of which the last may be open.
	shellToken = lazy.Regexp(`(?s)<<|[0-9]?[<>]+&?[0-9]?|[;|&()\n]+|#[^\n]*|(?:[^\s;|&()<>'"\\]|\\.?|'[^']*'?|"(?:[^"\\]|\\.?)*"?)+`)

	assignment  = lazy.Regexp(`^(-{0,2}[A-Za-z_][A-Za-z_-]{0,30}[0-9]?)=`)
	option      = lazy.Regexp(`^(-[A-Za-z]{1,4}|-[0-9]{0,2}|--[a-z-]{0,30})$`)
	program     = lazy.Regexp(`^([a-z][a-z0-9_.+-]{0,15}|[\[\]{}:!])$`)
	plainWord   = lazy.Regexp(`^(([A-Z]?[a-z]{1,14}|[0-9]{1,3})?([/._*~+-]+|$)){1,8}$|^\$[A-Z_?!@]{1,30}$`)
	plainPath   = lazy.Regexp(`^[.~]{0,2}/(([A-Z]?[a-z]{1,14}[0-9]{0,3}|[A-Z]{1,10}|[0-9]{1,5})?([/._*-]+|$))*$`)
	urlStart    = lazy.Regexp(`^([a-z+]{2,10}://)(?:.*@)?([a-z0-9.-]{1,60}(?::[0-9]{1,5})?)(?:[/?#]|$)`)
	aboutSecret = lazy.Regexp(`(?i)pass|pwd.|secret|token|key|auth|cred|bearer|login|user|^-[a-z]{0,2}[pu]$|^-[awk]$`)
	shellOption = lazy.Regexp(`^-[a-z]{0,3}c$`)
)

// outline shows a command without what could be a secret or a file's content.
// Nobody can list all that a secret looks like, so it lists what does not: programs,
// options, paths and plain words. One argument is a script; several are a program's.
func outline(command, known []string) string {
	var o outliner
	o.known = known
	if len(command) == 1 {
		o.script(command[0], 0)
	} else {
		o.simple(command[:min(len(command), maxFact)], false, 0)
	}
	return clip(strings.TrimSuffix(strings.Join(o.shown, " "), " ;"), maxFact)
}

type outliner struct {
	known []string
	shown []string
}

// show adds a word, and makes one of a run of those that are hidden.
func (o *outliner) show(word string) {
	if n := len(o.shown); word != hidden && word != ";" || n > 0 && o.shown[n-1] != word || n == 0 && word == hidden {
		o.shown = append(o.shown, word)
	}
}

func (o *outliner) script(text string, depth int) {
	const longestKnown = 128 << 10
	text = hideKnown(text[:min(len(text), maxScanned+longestKnown)], o.known)
	cut := len(text) > maxScanned
	tokens := shellToken().FindAllString(text[:min(len(text), maxScanned)], -1)
	if at := slices.Index(tokens, "<<"); at >= 0 { // the rest may be a file
		tokens, cut = tokens[:at+1], true
	} else if cut && len(tokens) > 0 {
		tokens = tokens[:len(tokens)-1]
	}
	// What echo prints may then be a file's content, or a program's input.
	feeds := slices.ContainsFunc(tokens, func(token string) bool {
		return isOperator(token) && strings.ContainsAny(strings.ReplaceAll(token, "||", ""), "|<>(")
	})
	var words []string
	for _, token := range append(tokens, "\n") {
		switch {
		case token[0] == '#':
		case !isOperator(token):
			words = append(words, unquote(token))
		case strings.ContainsAny(token, "<>"):
			words = append(words, token)
		default:
			o.simple(words, feeds || cut, depth)
			words = nil
			if operator := strings.ReplaceAll(token, "\n", ""); operator != "" {
				o.show(operator)
			} else {
				o.show(";")
			}
		}
	}
	if n := len(o.shown); n > 0 && o.shown[n-1] == ";" {
		o.shown = o.shown[:n-1]
	}
	if cut {
		o.show("…")
	}
}

var operator = lazy.Regexp(`^([0-9]?[<>]+&?[0-9]?|[;|&()\n]+)$`)

func isOperator(token string) bool { return operator().MatchString(token) }

// unquote is only good enough to judge a word by.
func unquote(word string) string {
	if n := len(word); n >= 2 && word[0] == word[n-1] && (word[0] == '\'' || word[0] == '"') {
		return word[1 : n-1]
	}
	return word
}

// simple outlines one program and its arguments.
func (o *outliner) simple(words []string, feeds bool, depth int) {
	const maxDepth = 2
	var named, wary, shell bool // the program has been named; plain words may be secrets; it runs scripts
	for i, word := range words {
		if shell && depth < maxDepth && shellOption().MatchString(words[i-1]) {
			o.show("{")
			o.script(word, depth+1)
			o.show("}")
			continue
		}
		if len(word) > maxScanned {
			word = hidden
		}
		word = hideKnown(word, o.known)
		name := assignment().FindStringSubmatch(word)
		switch url := urlStart().FindStringSubmatch(word); {
		case name != nil:
			o.show(name[1] + "=" + hidden)
			continue
		case url != nil:
			o.show(url[1] + url[2] + "/" + hidden)
		case isOperator(word), option().MatchString(word), plainPath().MatchString(word),
			!named && program().MatchString(word), !wary && word != "" && word[0] != '-' && plainWord().MatchString(word):
			o.show(word)
		default:
			o.show(hidden)
		}
		base := path.Base(word)
		named, shell = true, shell || base == "sh" || base == "bash"
		wary = wary || aboutSecret().MatchString(word) || feeds && (base == "echo" || base == "printf")
	}
}
