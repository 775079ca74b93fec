package firecracker

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"syscall"
)

// checkVersion returns the version in the output of firecracker --version,
// unless that version has a fault that can't be worked round.
func checkVersion(output string) (string, error) {
	match := regexp.MustCompile(`(?m)^Firecracker v((\d{1,4})\.(\d{1,4})\.(\d{1,4})[-+.\w]{0,64})$`).FindStringSubmatch(output)
	if match == nil {
		return "", fmt.Errorf("it does not print a Firecracker version: %w", syscall.ENOEXEC)
	}
	var number []int
	for _, digits := range match[2:] {
		n, _ := strconv.Atoi(digits)
		number = append(number, n)
	}
	var fault string
	switch {
	case slices.Compare(number, []int{1, 15, 0}) < 0:
		fault = "corrupts diff snapshots of guests over 3 GiB"
	case slices.Compare(number, []int{1, 16, 0}) < 0:
		fault = "can break vsock connections made just after a restore"
	case slices.Compare(number, []int{1, 16, 1}) < 0:
		fault = "can leave vsock stuck after restoring a busy guest"
	default:
		return match[1], nil
	}
	return "", fmt.Errorf("version %s %s; use 1.16.1 or later: %w", match[1], fault, syscall.ENOTSUP)
}
