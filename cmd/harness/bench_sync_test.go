package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"harness/mountd/rig"
)

// BenchmarkSync takes turns with git status, in a repository of 50,000 files in
// 1,000 folders. Both are timed as commands.
func BenchmarkSync(b *testing.B) {
	b.Run("vm", func(b *testing.B) { benchmarkSync(b) })
	if os.Geteuid() == 0 {
		b.Run("container", func(b *testing.B) { benchmarkSync(b, "--backend", "container") })
	}
}

func benchmarkSync(tb *testing.B, options ...string) {
	b := bench{B: tb, site: newSite(tb)}
	b.start(tb)
	fmt.Printf("\n%s, and git; medians\n", tb.Name())
	project := b.TempDir()
	run := func(want, program string, args ...string) func() {
		return func() {
			command := exec.Command(program, args...)
			command.Dir, command.Env = project, b.env
			if got, err := command.Output(); err != nil || string(got) != want {
				b.Fatalf("%s printed %q, and not %q: %v", command, got, want, err)
			}
		}
	}
	harness := rig.Binary(b, "harness")
	run("", "sh", "-c", `git init -q && printf '*.log\nbuild/\n' >.gitignore`)()
	run("box\n", harness, append([]string{"create", "box", "--workspace", "."}, options...)...)()
	// Each side makes its own files, since copying them into an emulated guest takes many minutes.
	const fill = `seq 0 999 | awk '{ printf "part%d/package%d\n", $1 / 50, $1 }' | xargs mkdir -p &&
		seq 0 49999 | awk '{ f = sprintf("part%d/package%d/file%d.txt", $1 / 2500, $1 / 50, $1); printf "%0200d\n", $1 >f; close(f) }'`
	run("", "sh", "-c", "umask 022 && "+fill)()
	b.exec("box", fill)
	time.Sleep(3 * time.Second) // both read a file again if it is as new as their record of it
	run("", "sh", "-c", "git add -A && git -c user.name=b -c user.email=b@example.invalid -c gc.auto=0 commit -qm one && git gc -q")()
	run("", harness, "sync")()
	runTool(b, "sync")

	const theirs, ours = "part3/package150/file7500.txt", "part9/package450/file22500.txt"
	var status, idle, out, in series
	for round := range rounds {
		idle.time(run("", harness, "sync"))
		b.exec("box", "date +%N >>"+theirs)
		out.time(run("M  "+theirs+"\n", harness, "sync"))
		must(b, os.WriteFile(filepath.Join(project, ours), fmt.Appendln(nil, round), 0o644))
		in.time(run("", harness, "sync"))
		if got := b.read("box/fs/workspace/" + ours); got != fmt.Sprintln(round) {
			b.Fatalf("the guest has %q", got)
		}
		status.time(run(" M "+theirs+"\n M "+ours+"\n", "git", "status", "--short"))
	}
	for i, sync := range []series{idle, out, in} {
		ratio := sync.median() / status.median()
		verdict([]string{"sync, nothing to do", "sync, one file out", "sync, one file in"}[i],
			fmt.Sprintf("%.0f ms against %.0f for git status: %.1f times", sync.median(), status.median(), ratio), "at most 3 times", ratio <= 3)
	}
}
