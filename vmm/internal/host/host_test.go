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
