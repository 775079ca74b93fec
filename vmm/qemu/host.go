package qemu

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// A version leaves out the patch number: a series shares one format of device
// state, so a security update strands no commit.
type version struct{ major, minor int }

func (v version) String() string { return fmt.Sprintf("%d.%d", v.major, v.minor) }

func (v version) atLeast(major, minor int) bool {
	return v.major > major || v.major == major && v.minor >= minor
}

func ask(ctx context.Context, binary string, args ...string) (string, error) {
	out, err := exec.CommandContext(ctx, binary, args...).Output()
	if err != nil {
		return "", fmt.Errorf("%s does not run (%w); %s: %w", binary, err, remedy, syscall.ENOEXEC)
	}
	return string(out), nil
}

func askVersion(ctx context.Context, binary string) (version, error) {
	banner, err := ask(ctx, binary, "-version")
	if err != nil {
		return version{}, err
	}
	var v version
	if _, err := fmt.Sscanf(banner, "QEMU emulator version %d.%d", &v.major, &v.minor); err != nil {
		return v, fmt.Errorf("%s is not QEMU; %s: %w", binary, remedy, syscall.ENOEXEC)
	}
	if !v.atLeast(7, 2) {
		return v, fmt.Errorf("%s is QEMU %s, which is too old; %s: %w", binary, v, remedy, syscall.ENOEXEC)
	}
	return v, nil
}

// askFirmware lists the folders in which QEMU looks for its BIOS.
func askFirmware(ctx context.Context, binary string) ([]string, error) {
	list, err := ask(ctx, binary, "-L", "help")
	var folders []string
	for line := range strings.Lines(list) {
		if line = strings.TrimSpace(line); filepath.IsAbs(line) {
			folders = append(folders, filepath.Clean(line))
		}
	}
	return folders, err
}

// QEMU reads this too.
const overcommitPolicy = "/proc/sys/vm/overcommit_memory"

func mayOvercommit() bool {
	const never = "2"
	policy, err := os.ReadFile(overcommitPolicy)
	return err == nil && strings.TrimSpace(string(policy)) != never
}
