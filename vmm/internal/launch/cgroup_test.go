package launch

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestLimitsAreSetExactlyWhereTheyAreClaimed(t *testing.T) {
	p, err := Start(Spec{Binary: "sleep", Args: []string{"600"}, Dir: t.TempDir(), CPUs: 2, Memory: 1 << 30})
	must(t, err)
	defer p.Kill()
	membership, err := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", p.Pid()))
	must(t, err)
	_, path, _ := strings.Cut(string(membership), "0::")
	dir := filepath.Join(cgroupMount, strings.TrimSpace(path))
	limited := strings.HasPrefix(filepath.Base(dir), fmt.Sprintf(vmCgroup, os.Getpid()))
	if claimed := !strings.Contains(Describe(), "is delegated"); limited != claimed {
		t.Fatalf("the VMM is in %s, yet %s", dir, Describe())
	}
	if !limited {
		t.Log("no cgroup is delegated, so the limits themselves are not checked")
		return
	}
	for name, want := range map[string]string{"cpu.max": "300000 100000", "memory.max": fmt.Sprint(1568 << 20), "pids.max": "130"} {
		if got := strings.Join(words(dir, name), " "); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
	p.Kill()
	if _, err := os.Stat(dir); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the cgroup is left behind: %v", err)
	}
}

func TestSweepRemovesOnlyWhatDeadDaemonsLeft(t *testing.T) {
	const beyondAnyPid = 1 << 23
	dir := t.TempDir()
	stays := map[string]bool{fmt.Sprintf(vmCgroup+"1", os.Getpid()): true, fmt.Sprintf(vmCgroup+"1", beyondAnyPid): false, "other": true}
	for name := range stays {
		must(t, os.Mkdir(filepath.Join(dir, name), 0o700))
	}
	sweep(dir)
	for name, want := range stays {
		if _, err := os.Stat(filepath.Join(dir, name)); (err == nil) != want {
			t.Errorf("%s: %v", name, err)
		}
	}
}
