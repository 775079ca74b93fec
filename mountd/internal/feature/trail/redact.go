package trail

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

const (
	hidden     = "***"
	maxFact    = 300 // bytes
	leastKnown = 4   // a shorter value, such as 1 or yes, would hide what merely looks like it
)

var (
	urlCredentials = regexp.MustCompile(`://\S*@`)
	urlQuery       = regexp.MustCompile(`(://[^\s?#]*)[?#]\S*`)
	longWord       = regexp.MustCompile(`[A-Za-z0-9_+]{20,}`)
	idPattern      = regexp.MustCompile(`^([0-9a-f]{24}|[0-9a-f]{64})$`) // of a sandbox or a commit
)

// cleanFact is for a name, a path or a URL, which should hold no secret but may by mistake.
func cleanFact(text string, known []string) string {
	text = hideKnown(text, known)
	text = urlQuery.ReplaceAllString(urlCredentials.ReplaceAllString(text, "://"+hidden+"@"), "$1?"+hidden)
	return clip(longWord.ReplaceAllStringFunc(text, func(word string) string {
		if strings.ContainsFunc(word, unicode.IsDigit) && !idPattern.MatchString(word) {
			return hidden
		}
		return word
	}), maxFact)
}

// hideKnown hides the longest first, as one value may be a part of another.
func hideKnown(text string, known []string) string {
	slices.SortFunc(known, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for _, value := range known {
		if len(value) >= leastKnown {
			text = strings.ReplaceAll(text, value, hidden)
		}
	}
	return text
}

func clip(text string, most int) string {
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + "…"
}
