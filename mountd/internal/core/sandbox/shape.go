package sandbox

import (
	"fmt"
	"regexp"
	"strings"
	"syscall"

	"harness/fs"
)

// A Shape is what a machine is made of. It is part of every commit.
type Shape struct {
	Image  string   `json:"image"`
	CPUs   int      `json:"cpus"`
	Memory int64    `json:"memory"`
	Disk   int64    `json:"disk"`
	Env    []string `json:"env,omitempty"` // of every command
	// WorkDir is where commands start, if not in /root.
	WorkDir string `json:"work_dir,omitempty"`
	// Capabilities holds the IDs that were asked for, each once.
	Capabilities []string `json:"capabilities,omitempty"`
	// Start is their script, which runs after every boot.
	Start string `json:"start,omitempty"`
}

// DefaultShape is a sandbox of which nothing was asked.
func DefaultShape() Shape { return Shape{Image: "debian", CPUs: 1, Memory: 1 << 30, Disk: 8 << 30} }

const (
	maxCPUs   = 32
	minMemory = 128 << 20
	minDisk   = 16 << 20
	maxDisk   = 1 << 40
	sizeStep  = 2 << 20 // sizes are rounded up to it
)

func (s Shape) checked() (Shape, error) {
	hostMemory := hostMemory()
	switch {
	case s.CPUs < 1 || s.CPUs > maxCPUs:
		return s, fs.Errorf(syscall.EINVAL, "cpus is %d, and must be from 1 to %d", s.CPUs, maxCPUs)
	case s.Memory < minMemory || s.Memory > hostMemory:
		return s, fs.Errorf(syscall.EINVAL, "memory is %s, and must be from %s to this host's %s",
			FormatSize(s.Memory), FormatSize(minMemory), FormatSize(hostMemory))
	case s.Disk < minDisk || s.Disk > maxDisk:
		return s, fs.Errorf(syscall.EINVAL, "disk is %s, and must be from %s to %s",
			FormatSize(s.Disk), FormatSize(minDisk), FormatSize(maxDisk))
	}
	s.Memory, s.Disk, s.Capabilities = roundUp(s.Memory), roundUp(s.Disk), tidyCapabilities(s.Capabilities)
	return s, nil
}

func roundUp(size int64) int64 { return (size + sizeStep - 1) / sizeStep * sizeStep }

// FormatSize writes a size exactly, in the largest unit that divides it.
func FormatSize(size int64) string {
	unit := ""
	for _, larger := range []string{"K", "M", "G", "T"} {
		if size == 0 || size%1024 != 0 {
			break
		}
		size, unit = size/1024, larger
	}
	if unit == "" {
		unit = " bytes"
	}
	return fmt.Sprint(size, unit)
}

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
