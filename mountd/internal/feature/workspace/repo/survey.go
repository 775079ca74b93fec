package repo

import (
	"fmt"
	"strings"
	"syscall"
	"unicode"
	"unicode/utf8"

	"harness/fs"
)

// A survey is what the guest says of a repository. Its IDs are well formed, and
// its names are not checked yet.
type survey struct {
	tips   []ref             // its branches, and HEAD if that is detached
	seeded map[string]string // the IDs that Seed gave it, by name
	has    []string          // commits that the host may have too
}

// parseSurvey reads the lines of sh/survey.sh.
func parseSurvey(lines []string, format string) (survey, error) {
	s := survey{seeded: map[string]string{}}
	for _, line := range lines {
		kind, rest, _ := strings.Cut(line, " ")
		id, name, _ := strings.Cut(rest, " ")
		switch {
		case !isID(id, format):
			return survey{}, fs.Errorf(syscall.EINVAL, "the guest's list of refs has the bad line %.200q", line)
		case kind == "tip":
			s.tips = append(s.tips, ref{name: name, id: id})
		case kind == "seed":
			s.seeded[name] = id
			s.has = append(s.has, id)
		default:
			s.has = append(s.has, id)
		}
	}
	return s, nil
}

func isID(id, format string) bool {
	length := 40
	if format == "sha256" {
		length = 64
	}
	return len(id) == length && strings.Trim(id, "0123456789abcdef") == ""
}

// A component and ".lock" must fit a file's name.
const maxComponent, maxBranchName = 250, 1024

// isBranchName has the rules of git check-ref-format, and refuses as well what
// a terminal would act on. git checks again, but only after the objects are in.
func isBranchName(name string) bool {
	if len(name) > maxBranchName || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) ||
		strings.ContainsAny(name, ` ~^:?*[\`) || strings.Contains(name, "..") || strings.Contains(name, "@{") || strings.HasSuffix(name, ".") {
		return false
	}
	for part := range strings.SplitSeq(name, "/") {
		if part == "" || len(part) > maxComponent || part[0] == '.' || strings.HasSuffix(part, ".lock") {
			return false
		}
	}
	return true
}

// refComponent returns a name as one part of a ref. If git would refuse it, all
// but its letters, digits, '_' and '-' are written as in a URL.
func refComponent(name string) string {
	if isBranchName(name) && !strings.ContainsAny(name, "/%+") {
		return name
	}
	var escaped strings.Builder
	for i := range len(name) {
		if isWord(name[i : i+1]) {
			escaped.WriteByte(name[i])
		} else {
			fmt.Fprintf(&escaped, "%%%02X", name[i])
		}
	}
	return escaped.String()
}
