package gvisor

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"harness/vmm/internal/host"
)

// oldestRelease is Debian 13's.
const oldestRelease = "20240729"

// A program is a runsc that works here.
type program struct {
	path string // with no link in it, since runsc finds its helpers beside itself
	// version is the same for two programs only if each reads the other's checkpoints.
	version string
	flags   []string // the optional ones that it knows
}

// optionalFlags came after the oldest release.
func optionalFlags() []string {
	return []string{
		"--allow-suid=true",
		"--allow-connected-on-save=true",
		"--host-settings=ignore",
		// Each machine has users of the host to itself, so a restore's differ.
		"--restore-spec-validation=ignore",
		// The default is kept in a mount, for other sandboxes to share.
		"--gofer-network-namespace=new",
	}
}

var (
	versionLine = regexp.MustCompile(`^runsc version (?:release-)?(\S+)`)
	releaseDate = regexp.MustCompile(`^(?:0\.0~)?(20\d{6})\.\d+$`) // Debian adds the prefix
)

func examine(ctx context.Context, name string) (p program, err error) {
	if p.path, err = host.FindProgram("runsc", name); err != nil {
		return p, err
	}
	if p.path, err = filepath.EvalSymlinks(p.path); err != nil {
		return p, err
	}
	said, _ := exec.CommandContext(ctx, p.path, "--version").Output() // one that fails says nothing
	found := versionLine.FindStringSubmatch(string(said))
	if found == nil {
		return p, fmt.Errorf("%s is not runsc; apt-get install runsc: %w", name, syscall.ENOEXEC)
	}
	p.version = found[1]
	if date := releaseDate.FindStringSubmatch(p.version); date == nil {
		// Any two builds from source may call themselves the same.
		digest, err := digestOf(p.path)
		if err != nil {
			return p, err
		}
		p.version = fmt.Sprintf("%.40s+%.6x", p.version, digest)
	} else if date[1] < oldestRelease {
		return p, fmt.Errorf("runsc %s is too old; install %s or later: %w", p.version, oldestRelease, syscall.ENOTSUP)
	}
	known, err := exec.CommandContext(ctx, p.path, "flags").CombinedOutput()
	if err != nil {
		return p, fmt.Errorf("%s did not list its flags: %w", name, err)
	}
	for _, flag := range optionalFlags() {
		word, _, _ := strings.Cut(flag[1:], "=")
		if regexp.MustCompile(`(?m)^\s*` + word + `\s`).Match(known) {
			p.flags = append(p.flags, flag)
		}
	}
	return p, nil
}

func digestOf(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	digest := sha256.New()
	_, err = io.Copy(digest, file)
	return digest.Sum(nil), err
}
