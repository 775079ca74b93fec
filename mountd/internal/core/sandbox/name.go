package sandbox

import (
	"regexp"
	"strings"
	"syscall"

	"harness/fs"
)

var namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)

// CheckName refuses what could not name a sandbox.
func CheckName(name string) error { return checkName("sandbox", name) }

// checkName checks the name of a sandbox or a job.
func checkName(of, name string) error {
	switch {
	case name == "ctl" || name == "err":
		return fs.Errorf(syscall.EINVAL, "%q is reserved and cannot name a %s; choose another name", name, of)
	case !namePattern.MatchString(name):
		return fs.Errorf(syscall.EINVAL, "%.80q cannot name a %s; use 1 to 63 letters, digits, '.', '_' or '-', starting with a letter or digit", name, of)
	}
	return nil
}

var branchPartPattern = regexp.MustCompile(`^[\pL\pN_][\pL\pM\pN._+-]*$`)

const maxBranchName = 255

func checkBranchName(name string) error {
	if strings.EqualFold(name, "HEAD") {
		return fs.Errorf(syscall.EINVAL, "%q is reserved and cannot name a branch; choose another name", name)
	}
	for part := range strings.SplitSeq(name, "/") {
		if len(name) > maxBranchName || !branchPartPattern.MatchString(part) {
			return fs.Errorf(syscall.EINVAL, "%.80q cannot name a branch; use up to %d bytes of letters, digits, '.', '_', '+' and '-', "+
				"with '/' between parts that start with a letter, a digit or '_'", name, maxBranchName)
		}
	}
	return nil
}
