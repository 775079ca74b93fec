package qemu

import (
	"bufio"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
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

type hostCPU struct {
	name   string // differs where a guest on KVM would see a difference
	tscKHz int
}

func readHostCPU() (hostCPU, error) {
	info, err := os.Open("/proc/cpuinfo")
	if err != nil {
		return hostCPU{}, err
	}
	defer info.Close()
	return parseCPUInfo(info)
}

func parseCPUInfo(info io.Reader) (hostCPU, error) {
	first := map[string]string{}
	for lines := bufio.NewScanner(info); lines.Scan() && lines.Text() != ""; {
		key, value, _ := strings.Cut(lines.Text(), ":")
		first[strings.TrimSpace(key)] = strings.TrimSpace(value)
	}
	// On x86 this is twice the rate of the time-stamp counter, whatever the clock speed.
	bogomips, err := strconv.ParseFloat(first["bogomips"], 64)
	if err != nil || first["vendor_id"] == "" {
		return hostCPU{}, fmt.Errorf("/proc/cpuinfo does not describe an x86-64 processor, which harness needs: %w", syscall.ENOTSUP)
	}
	model := sha256.Sum256([]byte(first["model name"]))
	return hostCPU{
		name:   fmt.Sprintf("%s-%s-%s-%s-%x", first["vendor_id"], first["cpu family"], first["model"], first["stepping"], model[:4]),
		tscKHz: int(bogomips * 500),
	}, nil
}

// QEMU reads this too.
const overcommitPolicy = "/proc/sys/vm/overcommit_memory"

func mayOvercommit() bool {
	const never = "2"
	policy, err := os.ReadFile(overcommitPolicy)
	return err == nil && strings.TrimSpace(string(policy)) != never
}

func hostKernel() string {
	var name unix.Utsname
	_ = unix.Uname(&name)
	return unix.ByteSliceToString(name.Release[:])
}
