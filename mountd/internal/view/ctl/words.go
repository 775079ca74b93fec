package ctl

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// blanks part words. Text pasted from a web page often has no-break spaces.
const blanks = " \t\n\u00a0"

var errUnclosed = errors.New(`a quote is not closed, or the line ends in a backslash (write a line break as $'\n')`)

// splitWords reads a line as a shell would, but expands nothing.
func splitWords(text string) (words []string, err error) {
	for text = strings.TrimLeft(text, blanks); text != "" && err == nil; {
		var word string
		word, text, err = cutQuoted(text)
		words = append(words, word)
	}
	return words, err
}

// cutQuoted splits off the first word, less its quotes, and the blanks after it.
func cutQuoted(text string) (word, rest string, err error) {
	var out strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		piece, closed := text[:size], true
		switch {
		case strings.ContainsRune(blanks, r):
			return out.String(), strings.TrimLeft(text, blanks), nil
		case r == '\'':
			piece, text, closed = strings.Cut(text[1:], "'")
		case r == '"':
			piece, text, closed = cutDoubleQuoted(text[1:])
		case strings.HasPrefix(text, "$'"):
			if piece, text, err = cutEscaped(text[2:]); err != nil {
				return "", "", err
			}
		case r == '\\':
			_, size = utf8.DecodeRuneInString(text[1:])
			piece, text, closed = text[1:1+size], text[1+size:], size > 0
		default:
			text = text[size:]
		}
		if !closed {
			return "", "", errUnclosed
		}
		out.WriteString(piece)
	}
	return out.String(), "", nil
}

func cutDoubleQuoted(text string) (inside, rest string, closed bool) {
	var out strings.Builder
	for i := 0; i < len(text); i++ {
		if text[i] == '"' {
			return out.String(), text[i+1:], true
		}
		if text[i] == '\\' && i+1 < len(text) && strings.IndexByte("$`\"\\", text[i+1]) >= 0 {
			i++
		}
		out.WriteByte(text[i])
	}
	return "", "", false
}

// cutEscaped reads the inside of $'…', which is how bash's printf %q writes what a line cannot hold.
func cutEscaped(text string) (inside, rest string, err error) {
	var out strings.Builder
	for text != "" {
		switch start := text[:min(2, len(text))]; {
		case text[0] == '\'':
			return out.String(), text[1:], nil
		case text[0] != '\\':
			out.WriteByte(text[0])
			text = text[1:]
		case start == `\e` || start == `\E`:
			out.WriteByte('\x1b')
			text = text[2:]
		case start == `\"`:
			out.WriteByte('"')
			text = text[2:]
		default:
			r, wide, tail, err := strconv.UnquoteChar(text, '\'')
			switch {
			case err != nil || r == 0:
				return "", "", fmt.Errorf(`$'…' has a NUL or an unknown escape at %.6q`, text)
			case wide:
				out.WriteRune(r)
			default:
				out.WriteByte(byte(r))
			}
			text = tail
		}
	}
	return "", "", errUnclosed
}

// showVariable leaves KEY=VALUE as it is if a line can hold it, and else writes the value as $'…'.
func showVariable(pair string) string {
	name, value, _ := strings.Cut(pair, "=")
	if OneLine(value) == value && !strings.HasPrefix(value, "$'") && strings.TrimRightFunc(value, unicode.IsSpace) == value {
		return pair
	}
	quoted := strconv.Quote(value)
	return name + "=$'" + strings.ReplaceAll(quoted[1:len(quoted)-1], "'", `\'`) + "'"
}
