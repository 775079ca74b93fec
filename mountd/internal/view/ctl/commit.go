package ctl

import (
	"regexp"
	"slices"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/wire"
)

const commitUsage = "commit [--if-head ID] [MESSAGE], or commit [--if-head ID] [-a] -m MESSAGE…"

var (
	// anOption leaves out "- a list's item" and "-5 degrees".
	anOption = regexp.MustCompile(`^(--?[A-Za-z]|--$)`)
	// valueOption matches the start of a word, up to the value that may be joined to it.
	valueOption = regexp.MustCompile(`^(-[aq]*m|--(message|if-head)(=|$))`)
	// idleOption matches those of git's that ask for what every commit does here.
	idleOption = regexp.MustCompile(`^(-[aq]+|--(all|quiet|allow-empty|allow-empty-message|no-verify))$`)
	// weightyOption matches those that would change the commit, had they been meant as options.
	weightyOption = regexp.MustCompile(`^(-[aq]*m|--amend|--(message|if-head)(=.*)?)$`)
	// pathsFirst matches the likes of git's "commit . -m x".
	pathsFirst = regexp.MustCompile(`^(\S*[./]\S*\s+)+(-[aq]*m|--message)\b`)
	openQuote  = regexp.MustCompile(`^\$?'|^"`)
)

func misuseCommit(format string, args ...any) error {
	return fs.Errorf(syscall.EINVAL, format+"; usage: "+commitUsage, args...)
}

// parseCommit reads options as git does. A message with no quotes is the rest of the
// line as typed, since the shell has taken them from echo commit -m "two words".
func parseCommit(text string) (body wire.Commit, err error) {
	var messages []string
	for text != "" {
		word, rest := cutWord(text)
		option := valueOption.FindString(word)
		if word != option || strings.HasSuffix(option, "=") {
			rest = text[len(option):]
		}
		var message string
		switch {
		case idleOption.MatchString(word):
			_, text = cutWord(text)
			continue
		case strings.HasPrefix(option, "--if-head"):
			// The link's target is as good as the ID, as it is what readlink gives.
			word, text = cutWord(rest)
			if body.IfHead = strings.TrimPrefix(strings.Trim(word, `"'`), "commits/"); body.IfHead == "" {
				return body, misuseCommit("--if-head lacks its ID")
			}
			continue
		case option != "":
			// "-minor fix" is not -m with "inor fix".
			message, text, err = cutMessage(rest, word == option || strings.HasSuffix(option, "="))
		case anOption.MatchString(word):
			// A mistyped --if-head must not commit regardless.
			err = misuseCommit("unknown option %.40q; put a message that has it in quotes", word)
		case len(messages) > 0:
			err = misuseCommit("%.40q follows the message; a commit takes no paths, and a message goes in one pair of quotes", word)
		case pathsFirst.MatchString(text):
			err = misuseCommit("a commit takes no paths, as it saves everything")
		default:
			message, text = bareMessage(text), ""
		}
		if err != nil {
			return body, err
		}
		messages = append(messages, message)
	}
	body.Message = strings.Join(slices.DeleteFunc(messages, func(message string) bool { return message == "" }), "\n\n")
	return body, nil
}

// cutMessage splits off the value of -m: what is quoted, or one word before
// an option, or else the rest of the line if mayRunOn.
func cutMessage(text string, mayRunOn bool) (message, rest string, err error) {
	if openQuote.MatchString(text) {
		if message, rest, err = cutQuoted(text); err != nil {
			err = misuseCommit("%v", err)
		}
		return message, rest, err
	}
	message, rest = cutWord(text)
	later := strings.Fields(rest)
	switch {
	case !mayRunOn || len(later) == 0 || anOption.MatchString(later[0]):
		return message, rest, nil
	case slices.ContainsFunc(later, weightyOption.MatchString) || idleOption.MatchString(later[len(later)-1]):
		return "", "", misuseCommit(`it is unclear where the message ends; put it in quotes that reach ctl, as in echo 'commit -m "two words"'`)
	}
	return text, "", nil
}

// bareMessage takes off quotes only if they hold all of the text.
func bareMessage(text string) string {
	if message, rest, err := cutQuoted(text); err == nil && rest == "" && openQuote.MatchString(text) && strings.ContainsAny(text[len(text)-1:], `"'`) {
		return message
	}
	return text
}
