// Package host describes this machine, as far as a capture depends on it.
package host

import (
	"crypto/sha256"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Info is what back ends record of the host.
type Info struct {
	CPU    string // names the model, which a guest on KVM sees
	TSCKHz int
	Kernel string
	// Features is what KVM can offer a guest, as in vmm.Platform. Only ReadKVM sets it.
	Features string

	assisted bool // by VT-x or AMD-V
}

// KernelSeries is the kernel's major and minor version, which its security updates keep.
func (i Info) KernelSeries() string {
	return regexp.MustCompile(`^\d+\.\d+`).FindString(i.Kernel)
}

// Read describes this machine. It leaves /dev/kvm alone, so a broken one stops no back end that does without.
func Read() (Info, error) {
	cpuinfo, err := os.ReadFile("/proc/cpuinfo")
	if err != nil {
		return Info{}, err
	}
	var system unix.Utsname
	if err := unix.Uname(&system); err != nil {
		return Info{}, err
	}
	info, err := parseCPUInfo(string(cpuinfo))
	info.Kernel = unix.ByteSliceToString(system.Release[:])
	return info, err
}

// ReadKVM is Read for a back end that runs its guests on KVM.
func ReadKVM() (Info, error) {
	info, err := Read()
	if err == nil && info.assisted {
		info.Features, err = kvmFeatures()
	}
	return info, err
}

func parseCPUInfo(cpuinfo string) (Info, error) {
	first, _, _ := strings.Cut(cpuinfo, "\n\n")
	fields := map[string]string{}
	for line := range strings.Lines(first) {
		key, value, _ := strings.Cut(line, ":")
		fields[strings.TrimSpace(key)] = strings.TrimSpace(value)
	}
	// On x86 this is twice the rate of the time-stamp counter, whatever the clock speed.
	bogomips, err := strconv.ParseFloat(fields["bogomips"], 64)
	if err != nil || fields["vendor_id"] == "" {
		return Info{}, fmt.Errorf("/proc/cpuinfo does not describe an x86-64 processor, which harness needs: %w", syscall.ENOTSUP)
	}
	brand := sha256.Sum256([]byte(fields["model name"]))
	flags := strings.Fields(fields["flags"])
	return Info{
		CPU:      fmt.Sprintf("%s-%s-%s-%s-%x", fields["vendor_id"], fields["cpu family"], fields["model"], fields["stepping"], brand[:4]),
		TSCKHz:   int(bogomips * 500),
		assisted: slices.Contains(flags, "vmx") || slices.Contains(flags, "svm"),
	}, nil
}
