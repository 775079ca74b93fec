package patch

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Quote returns a name as it is if it is printable, and else in double quotes
// with C's escapes, so that it can neither forge a line nor steer a terminal.
func Quote(name string) string {
	var escaped strings.Builder
	for rest := name; rest != ""; {
		r, size := utf8.DecodeRuneInString(rest)
		if r != utf8.RuneError && r != '"' && r != '\\' && unicode.IsGraphic(r) {
			escaped.WriteRune(r)
		} else if at := strings.IndexRune("\"\\\n\t", r); at >= 0 {
			escaped.WriteString(`\` + `"\nt`[at:at+1])
		} else {
			for _, b := range []byte(rest[:size]) {
				fmt.Fprintf(&escaped, `\%03o`, b)
			}
		}
		rest = rest[size:]
	}
	if escaped.Len() == len(name) {
		return name
	}
	return `"` + escaped.String() + `"`
}

// Unquote undoes Quote, and returns any other text as it is.
func Unquote(text string) string {
	if name, err := strconv.Unquote(text); err == nil && text[0] == '"' {
		return name
	}
	return text
}
