// Package envfile reads and writes variables as a .env file.
//
// Nothing is expanded: $ is a character like any other, so a file can neither
// lose a part of a password nor read the daemon's own environment. An error
// names a line, and never quotes it.
package envfile

import (
	"errors"
	"slices"
	"strings"
	"syscall"

	"harness/fs"
)

const (
	blanks = " \t"
	// Around a name, the no-break spaces of a web page and the mark of a file that was appended are blanks too.
	margin = blanks + "\r\u00a0\ufeff"
)

// Parse returns KEY=VALUE for each variable, in the file's order.
func Parse(text string) (env []string, err error) {
	if strings.Contains(text, "\x00") {
		return nil, fs.Errorf(syscall.EINVAL, "env has a NUL byte; save it as UTF-8, not UTF-16")
	}
	text = strings.ReplaceAll(text, "\r\n", "\n")
	for rest := text; rest != ""; {
		pair, after, err := cutVariable(rest)
		if err != nil {
			return nil, fs.Errorf(syscall.EINVAL, "line %d of env %v", 1+strings.Count(text[:len(text)-len(rest)], "\n"), err)
		}
		if pair != "" {
			env = append(env, pair)
		}
		rest = after
	}
	return env, nil
}

// cutVariable takes one line, or more if a quote goes on. The pair is empty if the line sets nothing.
func cutVariable(text string) (pair, rest string, err error) {
	line, rest, _ := strings.Cut(text, "\n")
	if isComment(line) {
		return "", rest, nil
	}
	before, _, hasValue := strings.Cut(line, "=")
	words := strings.FieldsFunc(before, func(r rune) bool { return strings.ContainsRune(margin, r) })
	if len(words) > 1 && words[0] == "export" {
		words = slices.Delete(words, 0, 1)
	}
	if !hasValue || len(words) != 1 {
		return "", "", errors.New("is not KEY=VALUE, with no space in KEY")
	}
	value := plainValue(line[len(before)+1:])
	if start := strings.TrimLeft(text[len(before)+1:], margin); startsQuote(start) {
		value, rest, err = cutQuoted(start)
	}
	return words[0] + "=" + value, rest, err
}

// isComment holds for an empty line too.
func isComment(line string) bool {
	line = strings.TrimLeft(line, margin)
	return line == "" || line[0] == '#'
}

func startsQuote(text string) bool { return text != "" && (text[0] == '"' || text[0] == '\'') }

// plainValue ends at a # only after a blank, so that #fff and a URL's fragment are whole.
func plainValue(text string) string {
	for _, blank := range blanks {
		text, _, _ = strings.Cut(text, string(blank)+"#")
	}
	return strings.Trim(text, blanks+"\r")
}

// cutQuoted joins pieces that touch, as a shell writes an apostrophe, and drops the rest of their line.
func cutQuoted(text string) (value, rest string, err error) {
	var out strings.Builder
	for startsQuote(text) || strings.HasPrefix(text, `\'`) {
		piece, closed := "'", true
		switch text[0] {
		case '\'':
			piece, text, closed = strings.Cut(text[1:], "'")
		case '"':
			piece, text, closed = cutDoubleQuoted(text[1:])
		default:
			text = text[2:]
		}
		if !closed {
			return "", "", errors.New("opens a quote that is not closed")
		}
		out.WriteString(piece)
	}
	line, rest, _ := strings.Cut(text, "\n")
	if !isComment(line) {
		return "", "", errors.New("has text after its closing quote; put all of the value in one pair of quotes")
	}
	return out.String(), rest, nil
}

func cutDoubleQuoted(text string) (inside, rest string, closed bool) {
	const escapes, meanings = "nrt\"\\$`", "\n\r\t\"\\$`"
	var out strings.Builder
	for i := 0; i < len(text); i++ {
		char := text[i]
		if char == '"' {
			return out.String(), text[i+1:], true
		}
		if char == '\\' && i+1 < len(text) {
			if at := strings.IndexByte(escapes, text[i+1]); at >= 0 {
				char = meanings[at]
				i++
			}
		}
		out.WriteByte(char)
	}
	return "", "", false
}

// Format writes a file that Parse reads as env. The names must be a shell's, and no value may have a NUL.
func Format(env []string) string {
	escape := strings.NewReplacer("\n", `\n`, "\r", `\r`, `"`, `\"`, `\`, `\\`)
	var text strings.Builder
	for _, pair := range env {
		name, value, _ := strings.Cut(pair, "=")
		text.WriteString(name + `="` + escape.Replace(value) + "\"\n")
	}
	return text.String()
}
