package main

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// BenchmarkDiff compares two commits, and two local copies of them.
func BenchmarkDiff(tb *testing.B) {
	b := newBench(tb)
	var mounted, local, changes series
	commit := func() string {
		b.exec("box", smallCommand)
		b.write("box/ctl", "commit")
		return "box/commits/" + strings.TrimSpace(b.read("box/head/id"))
	}
	copies := []string{filepath.Join(b.TempDir(), "a"), filepath.Join(b.TempDir(), "b")}
	for _, copied := range copies {
		runTool(b, "cp", "-a", b.path(commit()+"/fs"), copied)
	}
	runTool(b, "sync")
	var again, branches series
	for range 5 {
		// New commits each time, so that the first diff finds nothing cached.
		from, to := commit(), commit()
		changes.time(func() {
			if text := b.read(to + "/changes"); text != "M\t/root/dates\n" {
				b.Fatalf("changes is %q", text)
			}
		})
		mounted.time(func() { b.diff(b.path(from+"/fs"), b.path(to+"/fs")) })
		again.time(func() { b.diff(b.path(from+"/fs"), b.path(to+"/fs")) })
		local.time(func() { b.diff(copies[0], copies[1]) })

		commit()
		b.write("box/ctl", "branch -f before")
		commit()
		branches.time(func() { b.diff(b.path("box/branches/before/fs"), b.path("box/branches/main/fs")) })
	}
	for what, ours := range map[string]series{"diff -r, first time": mounted, "diff -r, again": again, "diff -r, branches": branches} {
		ratio := ours.median() / local.median()
		verdict(what, fmt.Sprintf("%.0f ms against %.0f on cached local copies: %.1f times", ours.median(), local.median(), ratio), "at most 5 times", ratio <= 5)
	}
	ratio := local.median() / changes.median()
	verdict("changes, one file", fmt.Sprintf("%.1f ms: 1/%.0f of the local diff -r", changes.median(), ratio), "1/20", ratio >= 20)
}

func (b bench) diff(from, to string) {
	output, err := exec.Command("diff", "-r", "--no-dereference", from, to).CombinedOutput()
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 || strings.Count(string(output), "diff -r") != 1 {
		b.Fatalf("diff should find one file changed: %v\n%s", err, output)
	}
}
