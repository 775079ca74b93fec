package checkup

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// facts describe the host. What can't be read is left empty.
type facts struct {
	cpuinfo, osRelease, meminfo string
	kernel, filesystem, modules string
	cpus                        int
	load                        float64
}

func read(path string) string {
	text, _ := os.ReadFile(path)
	return strings.TrimSpace(string(text))
}

func readFacts(home string) facts {
	return facts{cpuinfo: read("/proc/cpuinfo"), meminfo: read("/proc/meminfo"), osRelease: cmp.Or(read("/etc/os-release"), read("/usr/lib/os-release")),
		kernel: read("/proc/sys/kernel/osrelease"), filesystem: mountOf(home).filesystem, modules: read("/sys/kernel/security/lsm"),
		cpus: runtime.NumCPU(), load: readLoad()}
}

// readLoad returns the load average of the last minute.
func readLoad() (load float64) {
	_, _ = fmt.Sscan(read("/proc/loadavg"), &load)
	return load
}

// field finds the first line of text that has that key before the separator.
func field(text, key, separator string) string {
	for line := range strings.Lines(text) {
		if name, value, _ := strings.Cut(line, separator); strings.TrimSpace(name) == key {
			return strings.Trim(value, "\"' \t\n")
		}
	}
	return "unknown"
}

func (f facts) cpu(key string) string { return field(f.cpuinfo, key, ":") }
func (f facts) hasFlag(name string) bool {
	return slices.Contains(strings.Fields(f.cpu("flags")), name)
}

func (f facts) print(r report) {
	r.line("distribution", field(f.osRelease, "PRETTY_NAME", "="))
	r.line("host kernel", f.kernel)
	r.line("cpu", fmt.Sprintf("%d × %s (family %s, model %s, stepping %s, microcode %s)", f.cpus, f.cpu("model name"),
		f.cpu("cpu family"), f.cpu("model"), f.cpu("stepping"), f.cpu("microcode")))
	kib, _ := strconv.ParseFloat(strings.TrimSuffix(field(f.meminfo, "MemTotal", ":"), " kB"), 64)
	r.line("memory", fmt.Sprintf("%.1f GiB", kib/(1<<20)))
	r.line("filesystem", cmp.Or(f.filesystem, "unknown"))
	account := "root"
	if os.Geteuid() != 0 {
		account = "an ordinary user"
	}
	r.line("run by", account)
	r.line("security modules", cmp.Or(f.modules, "unknown"))
}

// warnings say why the times may mislead. The checkup itself keeps about one CPU busy.
func (f facts) warnings(loadAfter float64, emulatedGuests bool) (warnings []string) {
	if cpus := float64(f.cpus); f.load > cpus/2 || loadAfter > cpus/2+1.5 {
		warnings = append(warnings, fmt.Sprintf("BUSY HOST: the load average was %.1f before and %.1f after, so the times mean little", f.load, loadAfter))
	}
	switch {
	case strings.Contains(f.cpu("model name"), "QEMU TCG"):
		warnings = append(warnings, "EMULATED HOST: its own CPU is emulated, so the times say nothing of hardware")
	case f.hasFlag("hypervisor") && !emulatedGuests:
		warnings = append(warnings, "this host is itself a virtual machine, so its guests are nested, and slower than on hardware")
	}
	if emulatedGuests {
		warnings = append(warnings, "EMULATED GUESTS: without KVM they are much slower, and QEMU is no security boundary")
	}
	return warnings
}

type mount struct{ point, filesystem string }

// mountOf returns the mount that a path is on, or would be on.
func mountOf(path string) (found mount) {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	for line := range strings.Lines(read("/proc/self/mounts")) {
		fields := strings.Fields(line)
		if len(fields) < 3 {
			continue
		}
		point := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace(fields[1])
		if len(point) >= len(found.point) && strings.HasPrefix(path+"/", strings.TrimSuffix(point, "/")+"/") {
			found = mount{point, fields[2]}
		}
	}
	return found
}
