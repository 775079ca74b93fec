package wire

import (
	"path"
	"strings"
)

// ArchiveError is the HTTP trailer that holds an Error, as JSON, when an archive broke off.
const ArchiveError = "X-Harness-Error"

// ArchiveTop returns the name of the first entry in the archive of a path; all
// others lie below it. It is "." where only a folder's contents are meant.
func ArchiveTop(source string) string {
	if name := path.Base(source); name != "/" && name != ".." {
		return name
	}
	return "."
}

// WantsFolder reports whether a path is written so that it can only be a folder.
func WantsFolder(name string) bool { return strings.HasSuffix(name, "/") || ArchiveTop(name) == "." }
