package sandbox

import (
	"maps"
	"slices"
	"strings"
	"syscall"
	"unicode"
	"unicode/utf8"

	"harness/fs"
)

const maxLabels = 32 << 10

// Labels are the user's own keys and values, by which sandboxes are found. They
// are replaced, never edited.
type Labels map[string]string

// With returns the labels after a change: KEY=VALUE sets one, and KEY- deletes one.
func (l Labels) With(change string) (Labels, error) {
	changed := Labels{}
	maps.Copy(changed, l)
	if key, value, isPair := strings.Cut(change, "="); isPair {
		changed[strings.TrimSpace(key)] = value
	} else if key, deletes := strings.CutSuffix(change, "-"); deletes {
		delete(changed, strings.TrimSpace(key))
	} else {
		return l, fs.Errorf(syscall.EINVAL, "%.40q is neither KEY=VALUE nor KEY-, which deletes one", change)
	}
	return changed, nil
}

// Match reports whether they have all that is wanted: each a KEY=VALUE, or a KEY with any value.
func (l Labels) Match(wanted []string) bool {
	return !slices.ContainsFunc(wanted, func(one string) bool {
		key, value, isPair := strings.Cut(one, "=")
		have, found := l[strings.TrimSpace(key)]
		return !found || isPair && have != value
	})
}

// Pairs returns each as KEY=VALUE, by key.
func (l Labels) Pairs() (pairs []string) {
	for _, key := range slices.Sorted(maps.Keys(l)) {
		pairs = append(pairs, key+"="+l[key])
	}
	return pairs
}

func (l Labels) check() error {
	size := 0
	for key, value := range l {
		if key == "" || !utf8.ValidString(key) || strings.ContainsFunc(key, unicode.IsControl) {
			return fs.Errorf(syscall.EINVAL, "%.40q cannot be a label's key; give some text with no control character", key)
		}
		if !utf8.ValidString(value) { // the record, being JSON, would change it
			return fs.Errorf(syscall.EINVAL, "the value of the label %.40q is not UTF-8", key)
		}
		size += len(key) + len(value) + 1
	}
	if size > maxLabels {
		return fs.Errorf(syscall.E2BIG, "a sandbox's labels hold at most %d KiB in all", maxLabels>>10)
	}
	return nil
}
