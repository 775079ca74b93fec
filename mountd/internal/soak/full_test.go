package soak

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// inheritedHome names the warm home, to a test that runs in a mount namespace.
const inheritedHome = "HARNESS_SOAK_HOME"

const mib = 1 << 20

// testFullDisk fills the home's disk under working clients. Each of their moves
// waits, succeeds or gets ENOSPC, and no machine is lost.
func testFullDisk(t *testing.T, d *daemon) {
	if os.Getenv(inheritedHome) == "" {
		repeatInNamespace(t, d)
		return
	}
	small := t.TempDir()
	must(t, unix.Mount("tmpfs", small, "tmpfs", 0, "size=1g"))
	t.Cleanup(func() { d.abandon(); _ = unix.Unmount(small, unix.MNT_DETACH) })
	command(t, "cp", "-a", d.home, small)
	d.home = filepath.Join(small, "home")
	r, players, filler := dice(t, "faults"), newTeam(d, 2), filepath.Join(small, "filler")
	d.start()
	rest := d.atRest()
	players.each((*player).begin)
	for range rounds(1, 10) {
		d.create("ballast")
		must(t, tree{d}.write("ballast", "big", noise(r, 2*mib)))
		d.tell("ballast", "pause")
		players.amid(r, &fault{excuses: isFull}, func() {
			fill(t, filler, r.Int64N(40*mib)>>r.IntN(8))
			time.Sleep(time.Duration(r.Int64N(int64(time.Second))))
			if err := (api{d}).ctl("ballast", "commit"); !errors.Is(err, syscall.ENOSPC) {
				t.Errorf("on a full disk a commit gave %v", err)
			}
			d.tell("ballast", "checkout -f HEAD")
			before := d.packed()
			d.tell("", "rm ballast")
			d.tell("", "gc")
			if freed := before - d.packed(); freed < mib {
				t.Errorf("on a full disk rm and gc freed %d bytes", freed)
			}
			must(t, os.Remove(filler))
		})
		players.each((*player).recover)
		d.tell("", "check")
	}
	d.leaksNothing(rest)
	d.stop()
	t.Log(players)
}

// isFull also knows a job's last line, which has the sentence and not the errno.
func isFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || strings.Contains(err.Error(), "no space left") || strings.Contains(err.Error(), "free some space")
}

func repeatInNamespace(t *testing.T, d *daemon) {
	args := []string{"--mount", os.Args[0], "-test.v", "-test.run", "^" + t.Name() + "$", fmt.Sprint("-seed=", *seed), fmt.Sprint("-full=", *full)}
	if os.Geteuid() != 0 {
		args = append([]string{"--map-root-user"}, args...)
	}
	cmd := exec.Command("unshare", args...)
	cmd.Env = append(os.Environ(), inheritedHome+"="+d.home, "HARNESS_TEST_BIN="+filepath.Dir(d.program))
	cmd.Stdout, cmd.Stderr = t.Output(), t.Output()
	must(t, cmd.Run())
}

// fill takes all of the disk but so many bytes.
func fill(t *testing.T, path string, leave int64) {
	file, err := os.Create(path)
	must(t, err)
	defer file.Close()
	for taken := int64(0); ; {
		var stat unix.Statfs_t
		must(t, unix.Fstatfs(int(file.Fd()), &stat))
		step := min(int64(stat.Bavail)*stat.Bsize-leave, 16*mib)
		if step <= 0 {
			return
		}
		if unix.Fallocate(int(file.Fd()), 0, taken, step) == nil {
			taken += step
		}
	}
}

func (d *daemon) storeFiles(pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(d.home, "store", pattern))
	if err != nil || len(paths) == 0 {
		d.t.Fatalf("the store has no %s: %v", pattern, err)
	}
	return paths
}

func (d *daemon) packed() (size int64) {
	for _, path := range d.storeFiles("packs/*") {
		if info, err := os.Stat(path); err == nil { // or it has just been collected
			size += info.Size()
		}
	}
	return size
}
