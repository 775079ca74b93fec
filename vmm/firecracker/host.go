package firecracker

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"harness/vmm"
)

// layout changes when a snapshot's devices or their names do.
const layout = 1

func hostPlatform(version string) (vmm.Platform, error) {
	info, err := os.ReadFile("/proc/cpuinfo")
	if err != nil {
		return vmm.Platform{}, err
	}
	var system unix.Utsname
	if err := unix.Uname(&system); err != nil {
		return vmm.Platform{}, err
	}
	return vmm.Platform{
		VMM:        "firecracker",
		Version:    version,
		Accel:      "kvm",
		Layout:     layout,
		CPU:        cpuName(string(info)),
		HostKernel: unix.ByteSliceToString(system.Release[:]),
	}, nil
}

// cpuName names the host's model, which guests see as there is no CPU template.
// It leaves out the flags, because a new host kernel lists more of them.
func cpuName(cpuinfo string) string {
	first, _, _ := strings.Cut(cpuinfo, "\n\n")
	fields := map[string]string{}
	for line := range strings.Lines(first) {
		key, value, _ := strings.Cut(line, ":")
		fields[strings.TrimSpace(key)] = strings.TrimSpace(value)
	}
	brand := sha256.Sum256([]byte(fields["model name"]))
	return fmt.Sprintf("%s-%s-%s-%s-%x", fields["vendor_id"], fields["cpu family"], fields["model"], fields["stepping"], brand[:4])
}
