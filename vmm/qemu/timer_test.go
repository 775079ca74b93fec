package qemu

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"harness/mountd/rig"
	"harness/vmm"
)

func TestJudgeTimer(t *testing.T) {
	report := func(mode string, count int) string {
		return fmt.Sprintf("LVTTHMR\t 0x00010000 active-hi edge  masked Fixed  (vec 0)\r\n"+
			"LVTT\t 0x000000ec active-hi edge         %s     Fixed  (vec 236)\r\n"+
			"Timer\t DCR=0x3 (divide by 16) initial_count = %d current_count = 7\r\n", mode, count)
	}
	for text, want := range map[string]timerState{
		"":                            timerUnset,
		report("one-shot", 0):         timerUnset,
		report("periodic", 250000):    timerSound,
		report("one-shot", 31723495):  timerSound,
		report("periodic", 268435455): timerAbsurd,
		report("periodic", 300):       timerAbsurd,
	} {
		if got := judgeTimer(text); got != want {
			t.Errorf("got %d, want %d, for\n%s", got, want, text)
		}
	}
}

func TestBootEndsIfItsTimerIsNeverMeasured(t *testing.T) {
	kernel := rig.Kernel(t)
	b, err := New(t.Context(), Config{})
	if err != nil {
		t.Fatal(err)
	}
	// The measurement now lasts as long as on a host that stops the emulator in it.
	b.(*backend).host.TSCKHz *= 100
	spec := vmm.Spec{Dir: t.TempDir(), CPUs: 2, MemorySize: 128 << 20, Memory: filepath.Join(t.TempDir(), "memory"), Disk: rig.Disk(t, "busybox", 64<<20)}
	if err := errors.Join(os.WriteFile(spec.Memory, nil, 0o600), os.Truncate(spec.Memory, spec.MemorySize)); err != nil {
		t.Fatal(err)
	}
	m, err := b.Boot(t.Context(), spec, vmm.Kernel{Image: kernel.Image, Initrd: kernel.Initrd})
	if err != nil {
		t.Fatal(err)
	}
	defer m.Kill()
	select {
	case <-m.Done():
	case <-time.After(5 * time.Minute):
	}
	if err := m.Err(); !errors.Is(err, syscall.EAGAIN) {
		t.Errorf("it ended with %v", err)
	}
}
