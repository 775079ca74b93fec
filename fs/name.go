package fs

import (
	"path"
	"slices"
	"strings"
)

const maxName = 255

// ValidName reports whether name can be an entry of a folder.
func ValidName(name string) bool {
	return name != "" && name != "." && name != ".." && len(name) <= maxName &&
		!strings.ContainsAny(name, "/\x00")
}

// ContainTarget returns what to show as the target of a link whose folder is
// dir, given as the names that lead to it from the root of its Jail. The host's
// kernel resolves the result, so it must stay inside whatever the other links
// are. That holds for a target that only climbs real folders and then only
// descends; any other is resolved as text and rewritten to that shape.
func ContainTarget(dir []string, target string) string {
	// The kernel reads a target only up to its first NUL.
	target, _, _ = strings.Cut(target, "\x00")
	if staysInside(len(dir), target) {
		return target
	}
	if !path.IsAbs(target) {
		target = path.Join("/", path.Join(dir...), target)
	}
	names := strings.FieldsFunc(path.Clean(target), func(r rune) bool { return r == '/' })
	shared := 0
	for shared < len(dir) && shared < len(names) && dir[shared] == names[shared] {
		shared++
	}
	climb := slices.Repeat([]string{".."}, len(dir)-shared)
	return path.Clean(strings.Join(append(climb, names[shared:]...), "/"))
}

func staysInside(depth int, target string) bool {
	if target == "" || path.IsAbs(target) {
		return false
	}
	descended := false
	for name := range strings.SplitSeq(target, "/") {
		switch name {
		case "", ".":
		case "..":
			if depth--; descended || depth < 0 {
				return false
			}
		default:
			descended = true
		}
	}
	return true
}
