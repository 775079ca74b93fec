package soak

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// children lists a process's, zombies included.
func children(parent int) (pids []int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/stat") // the pattern is well formed
	for _, path := range paths {
		stat, _ := os.ReadFile(path) // it may have just ended
		fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
		if len(fields) > 1 && fields[1] == strconv.Itoa(parent) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			pids = append(pids, pid)
		}
	}
	slices.Sort(pids)
	return pids
}

// buryOrphans names those that still live. No daemon may be running.
func buryOrphans() (err error) {
	for _, pid := range children(os.Getpid()) {
		if buried, _ := syscall.Wait4(pid, nil, syscall.WNOHANG, nil); buried != pid {
			name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid))
			err = errors.Join(err, fmt.Errorf("process %d (%s) outlives its daemon", pid, strings.TrimSpace(string(name))))
		}
	}
	return err
}

func (d *daemon) mounts() (found []string) {
	table, err := os.ReadFile("/proc/self/mounts")
	must(d.t, err)
	for line := range strings.Lines(string(table)) {
		if dir := strings.Fields(line)[1]; dir == d.mount || strings.HasPrefix(dir, d.home+"/") {
			found = append(found, dir)
		}
	}
	return found
}

// A census counts what a daemon holds, by kind.
type census map[string]int

func (d *daemon) census() census {
	c := census{"processes": len(children(d.process.Pid)), "mounts": len(d.mounts())}
	for _, dir := range []string{"scratch", "sandboxes"} {
		entries, err := os.ReadDir(filepath.Join(d.home, dir))
		must(d.t, err)
		c["names in "+dir] = len(entries)
	}
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", d.process.Pid))
	for _, descriptor := range descriptors {
		target, err := os.Readlink(descriptor)
		kind, _, _ := strings.Cut(target, ":[")
		switch {
		case err != nil:
		case strings.HasSuffix(target, " (deleted)"):
			c["descriptors of deleted files"]++
		case strings.Contains(target, "/store/packs/") || strings.Contains(target, "/store/index/"):
			// The store opens its files as it reads them, and keeps them until it deletes them.
		case strings.HasPrefix(target, "/"):
			c["descriptors of files"]++
		default:
			c["descriptors of "+kind]++
		}
	}
	return c
}

func (d *daemon) removeAll() {
	d.t.Helper()
	boxes, err := get[[]sandbox](d, "/sandboxes")
	must(d.t, err)
	for _, box := range boxes {
		d.tell("", "rm "+box.Name)
	}
}

// atRest is what this daemon holds with no sandbox, once it has done everything
// without a fault. That includes whatever it starts ahead of need.
func (d *daemon) atRest() census {
	d.t.Helper()
	d.create("rest")
	d.run("rest", "true")
	for _, line := range []string{"commit", "fork rest-2", "pause", "checkout HEAD"} {
		d.tell("rest", line)
	}
	d.removeAll()
	last := d.census()
	for still := 0; still < 5; still++ {
		time.Sleep(100 * time.Millisecond)
		if now := d.census(); fmt.Sprint(now) != fmt.Sprint(last) {
			last, still = now, 0
		}
	}
	return last
}

// leaksNothing removes every sandbox, and waits until the daemon holds no more
// than it did at rest.
func (d *daemon) leaksNothing(rest census) {
	d.t.Helper()
	d.removeAll()
	eventually(d.t, func() (err error) {
		for kind, count := range d.census() {
			if count > rest[kind] {
				err = errors.Join(err, fmt.Errorf("the daemon has %d %s, and at rest had %d", count, kind, rest[kind]))
			}
		}
		return err
	})
}
