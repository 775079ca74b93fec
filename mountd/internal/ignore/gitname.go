package ignore

import (
	"strings"
	"unicode"
)

// IsGitName reports whether some filesystem takes a name for ".git". Several fold
// case and skip invisible characters. Windows' also drop trailing dots, spaces and
// stream names, and have a short name for it.
func IsGitName(name string) bool {
	if name == "" || name[0] < unicode.MaxASCII && !strings.ContainsRune(".gG", rune(name[0])) {
		return false
	}
	name = strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.Cf, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector) {
			return -1
		}
		return unicode.ToUpper(r)
	}, name)
	if end := strings.IndexAny(name, `:\`); end >= 0 {
		name = name[:end]
	}
	name = strings.TrimRight(name, ". ")
	return name == ".GIT" || name == "GIT~1"
}

// InGitFolder reports whether any name in a path is taken for ".git".
func InGitFolder(path string) bool {
	for name := range strings.SplitSeq(path, "/") {
		if IsGitName(name) {
			return true
		}
	}
	return false
}
