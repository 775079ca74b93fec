package supervisor

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"harness/mountd/rig"
)

func TestSuperblock(t *testing.T) {
	disk, err := os.ReadFile(rig.Disk(t, "busybox", 64<<20))
	if err != nil {
		t.Fatal(err)
	}
	if err := checkSuperblock(bytes.NewReader(disk)); err != nil {
		t.Fatal(err)
	}
	for name, flip := range map[string]struct{ at, bits uint32 }{
		"magic":          {0x38, 1},
		"block size":     {0x18, 1},
		"no journal":     {0x5c, 0x4},
		"fast commits":   {0x5c, 0x400},
		"inline data":    {0x60, 0x8000},
		"quota":          {0x64, 0x100},
		"journal inode":  {0xe0, 8},
		"journal device": {0xe4, 1},
		"no barriers":    {0x100, 0x100},
		"mount options":  {0x200, 'e'},
	} {
		odd := slices.Clone(disk[:2048])
		field := odd[1024+flip.at:]
		binary.LittleEndian.PutUint32(field, binary.LittleEndian.Uint32(field)^flip.bits)
		if err := checkSuperblock(bytes.NewReader(odd)); !errors.Is(err, syscall.EUCLEAN) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestUnpackInit(t *testing.T) {
	archive, err := os.ReadFile(rig.Kernel(t).Initrd)
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	if err := unpackInit(archive, dir); err != nil {
		t.Fatal(err)
	}
	got, _ := os.ReadFile(filepath.Join(dir, "init"))
	want, _ := os.ReadFile(rig.Binary(t, "harness-guest"))
	if entries, _ := os.ReadDir(dir); len(want) == 0 || !bytes.Equal(got, want) || len(entries) != 1 {
		t.Errorf("unpacked %v, and init has %d bytes, not %d", entries, len(got), len(want))
	}
	end := len(bytes.TrimRight(archive, "\x00")) // the rest is padding
	for _, size := range []int{0, 50, 115, end / 2, end - 20} {
		if err := unpackInit(archive[:size], t.TempDir()); err == nil {
			t.Errorf("an archive cut to %d bytes was accepted", size)
		}
	}
}

// The filter is read, not tried: a call that got through would reach the host.
func TestFilterKeepsTheHostOutOfReach(t *testing.T) {
	forbidden := []string{"clock_settime", "settimeofday", "adjtimex", "clock_adjtime", "init_module", "finit_module", "bpf",
		"io_uring_setup", "keyctl", "perf_event_open", "unshare", "setns", "reboot", "syslog", "open_by_handle_at", "socketcall"}
	for _, rule := range syscallFilter().Syscalls {
		for _, name := range rule.Names {
			if slices.Contains(forbidden, name) || name == "socket" && (len(rule.Args) != 1 || rule.Args[0].Value == unix.AF_VSOCK) {
				t.Errorf("%s is allowed with %+v", name, rule.Args)
			}
		}
	}
}
