package conformance

import (
	"testing"

	"harness/vmm"
)

func usageFollowsTheGuest(t *testing.T, b *bench) {
	v := b.restore(t, b.template)
	meter, ok := v.Machine.(vmm.Meter)
	if !ok {
		t.Fatalf("a %T is no vmm.Meter", v.Machine)
	}
	before, err := meter.Usage()
	must(t, err)
	v.sh("head -c 16777216 /dev/urandom >/dev/shm/data")
	after, err := meter.Usage()
	must(t, err)
	if after.CPU <= before.CPU || after.Memory-after.Shared < before.Memory-before.Shared+8<<20 {
		t.Errorf("filling 16 MiB took the usage from %+v to %+v", before, after)
	}
	v.Kill()
	if usage, err := meter.Usage(); err == nil {
		t.Errorf("a machine that has ended uses %+v", usage)
	}
}
