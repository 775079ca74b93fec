package wire

import (
	"cmp"
	"path"
	"strings"
)

// GuestPath takes a path as a shell would that starts in workDir, or with none in
// home. It is not cleaned, since a link may come before a "..".
func GuestPath(name, workDir, home string) string {
	switch {
	case path.IsAbs(name):
		return name
	case StartsAtHome(name):
		return home + name[1:]
	}
	return cmp.Or(workDir, home) + "/" + name
}

// StartsAtHome reports whether a path's first name is ~.
func StartsAtHome(name string) bool { return strings.HasPrefix(name+"/", "~/") }
