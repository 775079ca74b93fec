package fuse_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
)

func eachShell(t *testing.T, test func(r *rig, shell []string)) {
	for _, shell := range []string{"dash", "bash", "zsh -f", "busybox sh"} {
		t.Run(shell, func(t *testing.T) {
			t.Parallel()
			test(mountTree(t, ""), append(strings.Fields(shell), "-c"))
		})
	}
}

// finishes checks that the command leads to one Finish, with the whole script.
func (r *rig) finishes(args ...string) (output string) {
	r.Helper()
	r.forgetEvents()
	output = r.run(args...)
	r.await("closed")
	if got := r.events(); got != "finished [a b]\nclosed\n" {
		r.Errorf("%q led to %q", args, got)
	}
	return output
}

func TestLastCloseWaitsForFinish(t *testing.T) {
	eachShell(t, func(r *rig, shell []string) {
		for _, script := range []string{
			`echo a b > exec`,
			`echo a b >> exec`,
			`printf 'a\nb\n' > exec`,
			`{ echo a; echo b; } > exec`,
			`{ echo a; /bin/true; /bin/echo b; } > exec`,
			`{ (echo a); echo b | cat; } > exec`,
			`{ /bin/echo a & wait; echo b; } > exec`,
			`for word in a b; do echo $word; done > exec`,
			`f() { echo a; echo "$(echo b)"; }; f > exec`,
			`echo a b | /usr/bin/tee exec > /dev/null`,
			`echo a b | /usr/bin/tee -a exec > /dev/null`,
			`echo a b | /bin/cat > exec`,
			"/bin/cat > exec <<EOF\na\nb\nEOF",
			`echo a b > "$D/script"; /bin/cp "$D/script" exec`,
			`echo a b | /bin/dd of=exec bs=1 conv=fsync 2> /dev/null`,
			`exec 3> exec; echo a >&3; /bin/true; echo b >&3; exec 3>&-`,
			`exec 3<> exec; echo a >&3; cat <&3; echo b >&3; exec 3>&-`,
			`exec 3> exec; echo a >&3; exec 4>&3 3>&-; echo b >&4; exec 4>&-`,
		} {
			if seen := r.finishes(append(shell, script+"\n"+`read line < "$HOME_DIR/events"; echo "$line"`)...); seen != "finished [a b]" {
				r.Errorf("%s returned before Finish had, and saw %q", script, seen)
			}
		}
	})
}

func TestFinishAfterTheLastHolderExits(t *testing.T) {
	eachShell(t, func(r *rig, shell []string) {
		for _, script := range []string{
			`(echo a; echo b) > exec`,
			`sh -c 'echo a; echo b' > exec`,
			`exec > exec; echo a; echo b`,
			`exec > exec; echo a; exec /bin/echo b`,
			`echo a b | (cat; true) > exec`,
			`{ echo a; (sleep 0.1; echo b) & } > exec; wait`,
			`({ echo a; (sleep 0.1; echo b) & } > exec)`,
			`(echo a; ( (sleep 0.1; echo b) & ) ) > exec`,
			`{ echo a; sh -c 'kill -9 $$'; echo b; } > exec`,
		} {
			r.finishes(append(shell, script)...)
		}
	})
}

func TestFinishFromOtherLanguages(t *testing.T) {
	t.Parallel()
	r := mountTree(t, "")
	const python, node = "import os, subprocess, threading\n", "const fs = require('fs');"
	const pythonLooks = "\nprint(open(os.environ['HOME_DIR'] + '/events').readline())"
	const nodeLooks = "console.log(fs.readFileSync(process.env.HOME_DIR + '/events', 'utf8'))"
	for _, args := range [][]string{
		{"python3", "-c", python + "with open('exec', 'w') as f: f.write('a b')" + pythonLooks},
		{"python3", "-c", python + "with open('exec', 'r+') as f: f.write('a '); f.flush(); subprocess.run('true'); f.write('b')" + pythonLooks},
		{"python3", "-c", python + "f = open('exec', 'wb', 0); t = threading.Thread(target=f.write, args=[b'a ']); t.start(); t.join()\n" +
			"subprocess.run(['echo', 'b'], stdout=f); f.close()" + pythonLooks},
		{"node", "-e", node + "fs.writeFileSync('exec', 'a b');" + nodeLooks},
		{"node", "-e", node + "fs.promises.appendFile('exec', 'a b').then(() => " + nodeLooks + ")"},
		{"sh", "-c", `"$GO" close exec 'a` + "\n" + `b'; cat "$HOME_DIR/events"`},
	} {
		if seen := r.finishes(args...); !strings.HasPrefix(seen, "finished [a b]") {
			t.Errorf("%q returned before Finish had, and saw %q", args, seen)
		}
	}
	r.finishes(r.self(), "exit", "exec", "a\nb")
	r.finishes("python3", "-c", python+"f = open('exec', 'wb', 0); f.write(b'a b'); os.execv('/bin/true', ['true'])")
	r.finishes("python3", "-c", python+"import time; f = open('exec', 'wb', 0); f.write(b'a ')\n"+
		"if os.fork() == 0: time.sleep(0.3); f.write(b'b')\nf.close()")
}

func TestKilledWriterIsNotFinished(t *testing.T) {
	never := func(r *rig, args ...string) {
		r.forgetEvents()
		_ = r.command(args...).Run()
		r.await("closed")
		if r.count("finished") > 0 {
			r.Errorf("%q led to %q", args, r.events())
		}
	}
	eachShell(t, func(r *rig, shell []string) {
		for _, script := range []string{
			`{ echo half; kill -KILL $$; } > exec`,
			`{ echo half; kill -TERM $$; sleep 5; } > exec`,
			`{ /bin/echo half; kill -KILL $$; } > exec`,
			`{ sh -c 'echo half; kill -KILL $$'; echo rest; } > exec`,
			`"$GO" die exec half`,
		} {
			never(r, append(shell, script)...)
		}
	})
}

func TestOpensInOneProcessFinishApart(t *testing.T) {
	r := mountTree(t, "")
	held, err := os.OpenFile(r.mnt("exec"), os.O_WRONLY, 0)
	r.must(err)
	defer held.Close()
	var writers sync.WaitGroup
	for i := range 16 {
		writers.Go(func() {
			word := fmt.Sprint("word", i)
			if err := os.WriteFile(r.mnt("exec"), []byte(word), 0); err != nil {
				t.Error(err)
			}
			if r.count("finished ["+word+"]") != 1 {
				t.Errorf("close returned before %s was finished", word)
			}
		})
	}
	writers.Wait()
}

func TestCloseReportsWhatFinishDid(t *testing.T) {
	r := mountTree(t, "")
	for script, want := range map[string]syscall.Errno{"errno 17": syscall.EEXIST, "panic": syscall.EIO} {
		fd, err := syscall.Open(r.mnt("exec"), syscall.O_WRONLY|syscall.O_CLOEXEC, 0)
		r.must(err)
		_, err = syscall.Write(fd, []byte(script))
		r.must(err)
		if err := syscall.Close(fd); !errors.Is(err, want) {
			t.Errorf("after %q, close gave %v", script, err)
		}
	}
}

func TestExitingProcessDoesNotWaitForFinish(t *testing.T) {
	t.Parallel()
	r := mountTree(t, "")
	r.run("dash", "-c", "exec > exec; echo gate")
	r.await("waiting")
	r.lift()
	r.await("closed")
	if got := r.events(); got != "waiting\nfinished [gate]\nclosed\n" {
		t.Errorf("the tree saw %q", got)
	}
}
