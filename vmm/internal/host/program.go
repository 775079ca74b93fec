package host

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// FindProgram also looks in the sbin folders, which a service's PATH may lack.
func FindProgram(debianPackage string, names ...string) (string, error) {
	for _, name := range names {
		for _, prefix := range []string{"", "/usr/sbin/", "/sbin/"} {
			if path, err := exec.LookPath(prefix + name); err == nil {
				return filepath.Abs(path)
			}
		}
	}
	return "", fmt.Errorf("%s was not found; apt-get install %s: %w", strings.Join(names, " or "), debianPackage, syscall.ENOENT)
}
