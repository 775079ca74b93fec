package host

import (
	"errors"
	"strings"
	"syscall"
	"testing"
)

func TestCPUNameFollowsTheModelAlone(t *testing.T) {
	const cpuinfo = "vendor_id\t: AuthenticAMD\ncpu family\t: 25\nmodel\t\t: 1\nmodel name\t: EPYC\nstepping\t: 2\n" +
		"cpu MHz\t: 2450\nflags\t: fpu\nbogomips\t: 5000.00\n\n"
	parse := func(replacements ...string) Info {
		info, err := parseCPUInfo(strings.NewReplacer(replacements...).Replace(cpuinfo))
		if err != nil {
			t.Fatal(err)
		}
		return info
	}
	info := parse()
	if !strings.HasPrefix(info.CPU, "AuthenticAMD-25-1-2-") || info.TSCKHz != 2500000 || info != parse("2450", "3000", "fpu", "fpu new") {
		t.Errorf("got %+v", info)
	}
	if info.CPU == parse("EPYC", "Ryzen").CPU {
		t.Error("another model has the same name")
	}
	if _, err := parseCPUInfo("processor\t: 0\nBogoMIPS\t: 50.00\n"); !errors.Is(err, syscall.ENOTSUP) {
		t.Errorf("an Arm processor gave %v", err)
	}
}

func TestASecurityUpdateKeepsTheKernelSeries(t *testing.T) {
	for release, want := range map[string]string{"6.1.0-37-amd64": "6.1", "6.1.0-41-amd64": "6.1", "6.12.48+deb13-amd64": "6.12", "7.0-rc1": "7.0"} {
		if got := (Info{Kernel: release}).KernelSeries(); got != want {
			t.Errorf("%s is of the series %q, want %s", release, got, want)
		}
	}
}

func TestFeaturesLeaveOutWhatUpdatesHide(t *testing.T) {
	const avx2, hle, rtm, rdseed, avx, vmx = 1 << 5, 1 << 4, 1 << 11, 1 << 18, 1 << 28, 1 << 5
	got := nameFeatures([]cpuidEntry{
		{leaf: 7, registers: [4]uint32{ebx: avx2 | hle | rtm | rdseed}},
		{leaf: 7, subleaf: 2, registers: [4]uint32{ebx: 1<<32 - 1}},
		{leaf: 1, registers: [4]uint32{ecx: avx | vmx}},
	})
	if got != "avx avx2" {
		t.Errorf("got %q", got)
	}
}
