package soak

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// statFields returns those after the name, or none if the process has just ended.
func statFields(path string) []string {
	stat, _ := os.ReadFile(path)
	return strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
}

// children lists a process's, zombies included.
func children(parent int) (pids []int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/stat") // the pattern is well formed
	for _, path := range paths {
		if fields := statFields(path); len(fields) > 1 && fields[1] == strconv.Itoa(parent) {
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
		// What containers share is made for the first, and stays.
		c["names in "+dir] = len(slices.DeleteFunc(entries, func(e os.DirEntry) bool { return e.Name() == "shared" }))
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
	d.tell("", "gc") // until then each keeps its folder
}

// busy reports whether a thread of the daemon or of a VMM has work to do.
func (d *daemon) busy() bool {
	for _, pid := range append(children(d.process.Pid), d.process.Pid) {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", pid))
		if slices.ContainsFunc(threads, func(path string) bool { fields := statFields(path); return len(fields) > 0 && fields[0] != "S" }) {
			return true
		}
	}
	return false
}

// atRest is what the daemon holds when it has no sandbox and nothing to do. A
// create comes first, so that it includes whatever is started ahead of the next.
func (d *daemon) atRest() census {
	d.t.Helper()
	d.create("rest")
	d.run("rest", "true")
	d.removeAll()
	var last census
	still := 0
	eventually(d.t, func() error {
		time.Sleep(100 * time.Millisecond)
		now := d.census()
		if still++; d.busy() || !maps.Equal(now, last) {
			last, still = now, 0
		}
		if still < 5 {
			return fmt.Errorf("the daemon does not come to rest, with %v", now)
		}
		return nil
	})
	return last
}

// leaksNothing brings the daemon to rest again, where it must hold no more than before.
func (d *daemon) leaksNothing(before census) {
	d.t.Helper()
	d.atRest()
	eventually(d.t, func() (err error) {
		for kind, count := range d.census() {
			if count > before[kind] {
				err = errors.Join(err, fmt.Errorf("the daemon has %d %s, and at rest had %d", count, kind, before[kind]))
			}
		}
		return err
	})
}
