package machine

import (
	"cmp"
	"fmt"
	"syscall"

	"golang.org/x/sys/unix"

	"harness/fs"
	"harness/guest"
)

// A Shape is what a machine is made of. It is part of every commit.
type Shape struct {
	Image  string   `json:"image"`
	CPUs   int      `json:"cpus"`
	Memory int64    `json:"memory"`
	Disk   int64    `json:"disk"`
	Env    []string `json:"env,omitempty"` // of every command
	// WorkDir is where commands start, if not in their user's home.
	WorkDir string `json:"work_dir,omitempty"`
	// User runs commands and owns what is copied in. It is empty for root.
	User string `json:"user,omitempty"`
	// Home is what the user had when it was chosen. A job looks it up anew.
	Home string `json:"home,omitempty"`
	// Capabilities holds the IDs that were asked for, each once.
	Capabilities []string `json:"capabilities,omitempty"`
	// Start is their script, which runs after every boot.
	Start string `json:"start,omitempty"`
	// Service is that of a built image.
	Service Service `json:"service,omitzero"`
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

// Checked returns the shape as a machine can have it, or says why none can.
func (s Shape) Checked() (Shape, error) {
	hostMemory := HostMemory()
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
	s.Memory, s.Disk, s.Capabilities = roundUp(s.Memory), roundUp(s.Disk), TidyCapabilities(s.Capabilities)
	return s, guest.CheckUser(s.User)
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

// CheckGiven checks the numbers that are not zero, so that a view can tell
// which of its fields is at fault.
func (s Shape) CheckGiven() error {
	s.CPUs, s.Memory, s.Disk = cmp.Or(s.CPUs, 1), cmp.Or(s.Memory, minMemory), cmp.Or(s.Disk, minDisk)
	_, err := s.Checked()
	return err
}

// HostMemory is the most that one machine can have.
func HostMemory() int64 {
	var host unix.Sysinfo_t
	_ = unix.Sysinfo(&host) // fails only for a bad pointer
	return int64(host.Totalram) * int64(host.Unit) / sizeStep * sizeStep
}
