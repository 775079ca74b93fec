package soak

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var write = flag.String("write", "", "write `NAME`.tar.gz and NAME.txt in testdata/homes/ anew, with this version")

// TestOldHomes opens the homes that released versions wrote. A daemon must show
// all that their own did, and go on from there.
func TestOldHomes(t *testing.T) {
	if *write != "" {
		writeHome(t, filepath.Join("testdata/homes", *write))
	}
	archives, err := filepath.Glob("testdata/homes/*.tar.gz")
	if err != nil || len(archives) == 0 {
		t.Fatalf("there is no home in testdata/homes/: %v", err)
	}
	for _, archive := range archives {
		t.Run(filepath.Base(archive), func(t *testing.T) {
			want, err := os.ReadFile(strings.TrimSuffix(archive, ".tar.gz") + ".txt")
			must(t, err)
			d := unpackHome(t, archive)
			shown := d.showHome()
			for line := range strings.Lines(string(want)) {
				if !slices.Contains(shown, line) {
					t.Errorf("the daemon no longer shows: %s", line)
				}
			}
			// This file is in the disk's overlay alone.
			d.tell("stopped", "commit later")
			for _, line := range []string{"rm paused", "gc", "check"} {
				d.tell("", line)
			}
			if got := d.file("stopped/head/fs/root/late"); got != "uncommitted\n" {
				t.Errorf("what was written after the last commit reads as %q", got)
			}
			d.stop()
		})
	}
}

func unpackHome(t *testing.T, archive string) *daemon {
	d := newDaemon(t, "")
	command(t, "tar", "--no-same-owner", "-xzf", archive, "-C", d.home)
	d.start()
	d.tell("", "check")
	return d
}

// showHome reads all that needs no VM. Each line says where it is from.
func (d *daemon) showHome() (lines []string) {
	defer d.watch("reading the home")()
	for _, pattern := range []string{"status", "ctl", "log", "screen", "jobs/*/status", "jobs/*/cmd", "jobs/*/stdout", "branches/*/id",
		"commits/*/parent", "commits/*/time", "commits/*/message", "commits/*/changes", "commits/*/fs/root/*", "commits/*/manifest", "commits/*/state"} {
		paths, err := filepath.Glob(tree{d}.path("*", pattern))
		must(d.t, err)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			must(d.t, err)
			if len(text) > 1000 {
				text = fmt.Appendf(nil, "%d bytes, %s", len(text), digest(text))
			}
			for line := range strings.Lines(string(text)) {
				if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "used ") {
					lines = append(lines, strings.TrimPrefix(path, d.mount+"/")+": "+line+"\n")
				}
			}
		}
	}
	return lines
}

// writeHome has a real daemon and real guests make one of each kind of record.
func writeHome(t *testing.T, name string) {
	d, value := newDaemon(t, ""), noise(dice(t, "noise"), 2*chunkSize)
	d.start()
	d.create("stopped")
	must(t, tree{d}.write("stopped", "noise", value))
	d.run("stopped", "echo one >note; cp noise /run")
	must(t, os.WriteFile(tree{d}.path("stopped/pty"), []byte("echo on the terminal\n"), 0))
	d.tell("stopped", "job running")
	must(t, os.WriteFile(tree{d}.path("stopped/jobs/running/cmd"), []byte("echo still here; sleep 100000\n"), 0))
	d.tell("stopped/jobs/running", "start")
	eventually(t, func() error {
		if screen := d.file("stopped/screen"); d.file("stopped/jobs/running/stdout") == "" || !strings.Contains(screen, "\non the terminal") {
			return fmt.Errorf("the job or the terminal is silent: %q", screen)
		}
		return nil
	})
	d.tell("stopped", "commit first, with a job\ncommit to be dropped\ncheckout -b side")
	d.run("stopped", "echo two >note")
	d.tell("stopped", "commit second\nbranch -f main HEAD~2\ndrop HEAD~1\nfork paused\ncheckout main")
	d.tell("paused", "set idle 10m\nset timeout 1h\nenv COLOUR=green\nallow example.com:443\npause")
	d.tell("stopped", "stop\ncommit the disk alone\nstart")
	d.run("stopped", "echo uncommitted >late")
	d.tell("stopped", "stop")
	programs := chunksOf([]byte(d.file("stopped/head/fs/bin/busybox")))
	d.stop()

	small := t.TempDir()
	thin(t, d.home, small, func(tree string, chunk []byte) bool {
		return tree == "memory" && bytes.Contains(value, chunk) || tree != "memory" && !programs[string(chunk)]
	})
	must(t, os.Rename(filepath.Join(d.home, "sandboxes"), filepath.Join(small, "sandboxes")))
	must(t, os.MkdirAll("testdata/homes", 0o755))
	command(t, "tar", "--sparse", "--sort=name", "--owner=0", "--group=0", "--numeric-owner", "--exclude=reserve", "-czf", name+".tar.gz", "-C", small, "store", "sandboxes")

	d = unpackHome(t, name+".tar.gz")
	shown := strings.Join(d.showHome(), "")
	for _, want := range []string{"paused/ctl: state paused", "paused/jobs/running/stdout: still here", "paused/screen: on the terminal",
		"fs/root/note: one", "fs/root/note: two", digest(value), "message: automatic", "message: the disk alone"} {
		if !strings.Contains(shown, want) {
			t.Errorf("the new home lacks %q", want)
		}
	}
	must(t, os.WriteFile(name+".txt", []byte(shown), 0o644))
	d.stop()
}
