package host

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A register is one word of CPUID's answers.
type register struct {
	leaf, subleaf uint32
	which         int
}

const (
	eax = iota
	ebx
	ecx
	edx
)

// featureNames names the bits of CPUID that a running guest may have come to
// rely on. Commits store the names, so none may be changed or taken out.
//
// These are left out on purpose:
//   - what every x86-64 processor has, and bits that only describe or advise;
//   - vmx, svm and sgx, of which no capture holds the state;
//   - hle, rtm and rdseed. Security updates hide them from CPUID, but their
//     instructions still run, so a guest that has seen them goes on working.
func featureNames() map[register]map[int]string {
	return map[register]map[int]string{
		{1, 0, ecx}: {0: "sse3", 1: "pclmulqdq", 9: "ssse3", 12: "fma", 13: "cx16", 17: "pcid", 19: "sse4_1", 20: "sse4_2", 21: "x2apic",
			22: "movbe", 23: "popcnt", 25: "aes", 26: "xsave", 28: "avx", 29: "f16c", 30: "rdrand"},
		{7, 0, ebx}: {0: "fsgsbase", 1: "tsc_adjust", 3: "bmi1", 5: "avx2", 7: "smep", 8: "bmi2", 10: "invpcid", 14: "mpx", 16: "avx512f",
			17: "avx512dq", 19: "adx", 20: "smap", 21: "avx512ifma", 23: "clflushopt", 24: "clwb", 26: "avx512pf", 27: "avx512er",
			28: "avx512cd", 29: "sha_ni", 30: "avx512bw", 31: "avx512vl"},
		{7, 0, ecx}: {1: "avx512vbmi", 2: "umip", 3: "pku", 5: "waitpkg", 6: "avx512_vbmi2", 7: "shstk", 8: "gfni", 9: "vaes",
			10: "vpclmulqdq", 11: "avx512_vnni", 12: "avx512_bitalg", 14: "avx512_vpopcntdq", 16: "la57", 22: "rdpid", 27: "movdiri",
			28: "movdir64b"},
		{7, 0, edx}: {2: "avx512_4vnniw", 3: "avx512_4fmaps", 8: "avx512_vp2intersect", 14: "serialize", 20: "ibt", 22: "amx_bf16",
			23: "avx512_fp16", 24: "amx_tile", 25: "amx_int8", 26: "spec_ctrl", 27: "intel_stibp", 28: "flush_l1d", 31: "spec_ctrl_ssbd"},
		{7, 1, eax}: {0: "sha512", 1: "sm3", 2: "sm4", 4: "avx_vnni", 5: "avx512_bf16", 7: "cmpccxadd", 17: "fred", 21: "amx_fp16",
			23: "avx_ifma", 26: "lam"},
		{7, 1, edx}:   {4: "avx_vnni_int8", 5: "avx_ne_convert", 8: "amx_complex", 10: "avx_vnni_int16", 19: "avx10", 21: "apx"},
		{0xd, 1, eax}: {0: "xsaveopt", 1: "xsavec", 2: "xgetbv1", 3: "xsaves", 4: "xfd"},
		{0x40000001, 0, eax}: {3: "kvmclock", 4: "kvm_async_pf", 5: "kvm_steal_time", 6: "kvm_pv_eoi", 7: "kvm_pv_unhalt",
			9: "kvm_pv_tlb_flush", 11: "kvm_pv_ipi", 12: "kvm_poll_control", 13: "kvm_pv_sched_yield", 14: "kvm_async_pf_int"},
		{0x80000001, 0, ecx}: {0: "lahf_lm", 5: "abm", 6: "sse4a", 7: "misalignsse", 11: "xop", 16: "fma4", 21: "tbm"},
		{0x80000001, 0, edx}: {20: "nx", 26: "pdpe1gb", 27: "rdtscp"},
		{0x80000008, 0, ebx}: {0: "clzero", 12: "amd_ibpb", 14: "amd_ibrs", 15: "amd_stibp", 24: "amd_ssbd", 25: "virt_ssbd"},
	}
}

// A cpuidEntry is the kernel's kvm_cpuid_entry2.
type cpuidEntry struct {
	leaf, subleaf, _ uint32
	registers        [4]uint32
	_                [3]uint32
}

// kvmFeatures asks KVM what it can offer a guest, as both VMMs do. The flags in
// /proc/cpuinfo would not do: they are what the host's kernel uses itself. There
// are none for a user who can't use KVM.
func kvmFeatures() (string, error) {
	const getSupportedCPUID, maxEntries = 0xc008ae05, 256
	device, err := os.OpenFile("/dev/kvm", os.O_RDWR, 0)
	if errors.Is(err, os.ErrNotExist) || errors.Is(err, os.ErrPermission) || errors.Is(err, unix.ENODEV) || errors.Is(err, unix.ENXIO) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	defer device.Close()
	table := struct {
		count, _ uint32
		entries  [maxEntries]cpuidEntry
	}{count: maxEntries}
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, device.Fd(), getSupportedCPUID, uintptr(unsafe.Pointer(&table))); errno != 0 {
		return "", fmt.Errorf("asking KVM for the CPU's features: %w", errno)
	}
	return nameFeatures(table.entries[:table.count]), nil
}

func nameFeatures(entries []cpuidEntry) string {
	known := featureNames()
	var names []string
	for _, entry := range entries {
		for which, bits := range entry.registers {
			for bit, name := range known[register{entry.leaf, entry.subleaf, which}] {
				if bits&(1<<bit) != 0 {
					names = append(names, name)
				}
			}
		}
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}
