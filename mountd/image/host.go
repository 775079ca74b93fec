package image

import (
	"os"
	"slices"
	"strings"
	"syscall"

	"harness/fs"
)

const (
	keyringStem    = "/usr/share/keyrings/debian-archive-keyring"
	supportedHosts = "Debian 12, Ubuntu 24.04 or later"
)

// checkHost refuses the releases that are known to be too old, and those based
// on them, given the text of os-release(5). Any other gets to try.
func checkHost(osRelease string) error {
	fields := map[string]string{}
	for line := range strings.Lines(osRelease) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		fields[key] = strings.Trim(value, `"'`)
	}
	tooOld := []string{"stretch", "buster", "bullseye", "bionic", "focal", "jammy"}
	for _, key := range []string{"VERSION_CODENAME", "UBUNTU_CODENAME", "DEBIAN_CODENAME"} {
		if slices.Contains(tooOld, fields[key]) {
			return fs.Errorf(syscall.ENOTSUP, "%s is too old for harness, which needs a newer QEMU and Debian's current signing keys: use %s",
				fields["PRETTY_NAME"], supportedHosts)
		}
	}
	return nil
}

// hostKeyring returns the path of Debian's signing keys. Debian 12 has only the
// first name, and Debian 14 only the second.
func hostKeyring(stem string) (string, error) {
	for _, path := range []string{stem + ".gpg", stem + ".pgp"} {
		if _, err := os.Stat(path); err == nil {
			return path, nil
		}
	}
	return "", fs.Errorf(syscall.ENOENT, "Debian's signing keys are missing: install the package debian-archive-keyring")
}
