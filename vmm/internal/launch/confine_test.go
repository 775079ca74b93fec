package launch

import (
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestOnlyItsOwnFilesAreWithinReach(t *testing.T) {
	t.Log(Describe())
	eachIsolation(t, func(t *testing.T, level isolation) {
		home := t.TempDir()
		for _, name := range []string{"store/chunks", "files/memory", "files/disk", "files/other-disk", "other/state", "own/state"} {
			must(t, os.MkdirAll(filepath.Dir(filepath.Join(home, name)), 0o700))
			must(t, os.WriteFile(filepath.Join(home, name), []byte(name), 0o600))
		}
		daemon, err := net.Listen("unix", home+"/s")
		must(t, err)
		defer daemon.Close()
		server, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		defer server.Close()
		datagrams, err := net.ListenPacket("udp", "127.0.0.1:0")
		must(t, err)
		defer datagrams.Close()

		allowed := map[string]bool{
			"read memory": true, "read disk": true, "write disk": true, "read state": true, "create new": true,
			"write memory": false, "chmod memory": false, "link trap": false, "spawn": false,

			"read " + home + "/store/chunks":        false,
			"read " + home + "/store":               false,
			"create " + home + "/store/new":         false,
			"read " + home + "/files/other-disk":    false,
			"write " + home + "/files/other-disk":   false,
			"read " + home + "/other/state":         false,
			"read ../other/state":                   false,
			"unix " + daemon.Addr().String():        false,
			"tcp " + server.Addr().String():         false,
			"udp " + datagrams.LocalAddr().String(): false,
			fmt.Sprint("signal ", os.Getpid()):      false,

			fmt.Sprintf("read /proc/%d/root%s/store/chunks", os.Getpid(), home): false,
		}
		p := launched(t, Spec{
			Binary: self(t), Args: append([]string{standInFlag}, slices.Sorted(maps.Keys(allowed))...), Dir: home + "/own",
			ReadOnly:  map[string]string{"memory": home + "/files/memory"},
			ReadWrite: map[string]string{"disk": home + "/files/disk"},
		}, level)
		awaitEnd(t, p)
		for step, want := range allowed {
			if !strings.Contains(p.Output(), fmt.Sprintf("%s: %t\n", step, want)) {
				t.Errorf("%s: want %t in\n%s", step, want, p.Output())
			}
		}
	})
}

func TestProcessIsStrippedButCanBeInspected(t *testing.T) {
	eachIsolation(t, func(t *testing.T, level isolation) {
		file := filepath.Join(t.TempDir(), "memory")
		must(t, os.WriteFile(file, nil, 0o600))
		must(t, os.Chmod(file, 0o644))
		dir := t.TempDir()
		p := launched(t, Spec{Binary: "sleep", Args: []string{"600"}, Dir: dir, ReadOnly: map[string]string{"memory": file}}, level)
		proc := fmt.Sprintf("/proc/%d/", p.Pid())
		read := func(name string) string {
			text, err := os.ReadFile(proc + name)
			must(t, err)
			return string(text)
		}
		uid := os.Geteuid()
		if level == ownUID {
			uid = firstUID + p.Pid()
		}
		for _, line := range []string{"NoNewPrivs:\t1\n", "Seccomp:\t2\n", "CapPrm:\t0000000000000000\n", fmt.Sprintf("Uid:\t%d\t%d\t", uid, uid)} {
			if !strings.Contains(read("status"), line) {
				t.Errorf("no %q in\n%s", line, read("status"))
			}
		}
		if env := read("environ"); env != "" {
			t.Errorf("the environment is %q", env)
		}
		for _, name := range []string{"pagemap", "mem"} {
			f, err := os.Open(proc + name)
			must(t, err)
			f.Close()
		}
		if level == noNamespaces {
			return
		}
		// A copy would share no page cache with other VMMs.
		inside, err := os.Stat(proc + "root/files/memory")
		must(t, err)
		outside, err := os.Stat(file)
		must(t, err)
		if !os.SameFile(inside, outside) {
			t.Error("the VMM's file is not the host's inode")
		}
		program, err := os.Readlink(proc + "exe")
		must(t, err)
		for mount := range strings.Lines(read("mountinfo")) {
			point := strings.Fields(mount)[4]
			granted := func(g grant) bool { return strings.HasPrefix(point, g.path) }
			if !slices.Contains([]string{"/", "/vm", "/files/memory", program}, point) && !slices.ContainsFunc(systemGrants(plan{}), granted) {
				t.Errorf("the VMM keeps the mount %s", mount)
			}
		}
	})
}
