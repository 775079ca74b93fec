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
)

// A misdeed is a script, and how it must show.
type misdeed struct {
	name, script string
	long         bool   // it is for the long run
	says         string // in the script's output, which the guest lives to print
	wild         bool   // the guest may live, die or go silent
	err, console string // set if the sandbox must come to show an error
}

func misdeeds() []misdeed {
	return []misdeed{
		{name: "panic", script: "echo c >/proc/sysrq-trigger", err: "Kernel panic", console: "Kernel panic - not syncing: sysrq"},
		{name: "garbage", script: "./babble", err: "link"},
		{name: "silence", long: true, script: "halt -f", err: "stopped answering", console: "System halted"},
		{name: "full-disk", long: true, script: "for n in 64 32 16 8 4 2; do fallocate -l ${n}M big$n; done; cat /dev/zero 2>&1 >big", says: "No space left"},
		{name: "full-memory", long: true, script: "tail /dev/zero; echo $?", says: "137"},
		{name: "panic-on-full-memory", long: true, script: "echo 2 >/proc/sys/vm/panic_on_oom; tail /dev/zero",
			err: "Kernel panic", console: "Out of memory"},
		{name: "forks", long: true, script: "spawn() { while :; do spawn & done; }; spawn 2>&1 & sleep 5; echo spawned; wait", wild: true},
		{name: "flood", long: true, script: "yes flood | head -n 3000 >/dev/console; echo done", says: "done"},
	}
}

// testGuests has one guest misbehave, while a client goes on with others.
func testGuests(t *testing.T, d *daemon) {
	d.start()
	rest := d.atRest()
	d.create("rogue")
	must(t, tree{d}.write("rogue", "babble", buildBabble(t)))
	d.run("rogue", "chmod +x babble; echo memory >/run/value; echo disk >note")
	d.tell("rogue", "commit")
	bystanders := newTeam(d, 1)
	bystanders.each((*player).begin)
	for _, m := range misdeeds() {
		if m.long && !*full {
			continue
		}
		t.Log(m.name)
		bystanders.meanwhile(func() {
			m.commit(d)
			d.tell("rogue", "checkout main")
			if status, out := d.file("rogue/status"), d.run("rogue", "cat /run/value note"); status+out != "ready\nmemory\ndisk\n" {
				t.Fatalf("after a checkout the status is %q, and the guest says %q", status, out)
			}
			d.tell("rogue", "prune")
		})
	}
	bystanders.each((*player).compareCommits)
	d.tell("", "check")
	d.leaksNothing(rest)
	d.stop()
}

// meanwhile has the players move and compare, with no allowance for any fault.
func (players team) meanwhile(work func()) {
	over, played := make(chan struct{}), make(chan error)
	go func() {
		played <- players.try(func(p *player) error {
			for {
				if err := p.make(p.nextMove()); err != nil {
					return err
				}
				select {
				case <-over:
					return p.compareMachine(sorted(p.model)[0])
				case <-time.After(500 * time.Millisecond):
				}
			}
		})
	}()
	defer func() {
		close(over)
		must(players[0].t, <-played)
	}()
	work()
}

func (d *daemon) file(path string) string {
	d.t.Helper()
	defer d.watch("reading " + path)()
	text, err := os.ReadFile(tree{d}.path(path))
	must(d.t, err)
	return string(text)
}

func (m misdeed) commit(d *daemon) {
	job := "rogue/jobs/" + m.name
	d.tell("rogue", "job "+m.name)
	must(d.t, os.WriteFile(tree{d}.path(job, "cmd"), []byte(m.script+"\n"), 0))
	d.tell(job, "start")
	eventually(d.t, func() error {
		status, said := d.file("rogue/status"), d.file(job+"/stdout")
		if (m.err != "" || m.wild) && status == "error\n" || m.err == "" && said != "" && strings.Contains(said, m.says) {
			return nil
		}
		return fmt.Errorf("%s: the status is %q, the job said %q, and the console:\n%s", m.name, status, said, d.file("rogue/console"))
	})
	if m.err != "" {
		m.shows(d)
	} else if status := d.file("rogue/status"); status != "ready\n" && !m.wild {
		d.t.Errorf("%s: the guest lives, and its status is %q", m.name, status)
	}
}

func (m misdeed) shows(d *daemon) {
	box, err := get[sandbox](d, "/sandboxes/rogue")
	must(d.t, err)
	if why := d.file("rogue/err"); !strings.Contains(why, m.err) || box.Status != "error" || !strings.Contains(box.Error, m.err) {
		d.t.Errorf("%s: err is %q, and the API says %q, %q", m.name, why, box.Status, box.Error)
	}
	byAPI, err := d.request("GET", "/sandboxes/rogue/console", nil)
	must(d.t, err)
	cli := exec.Command(d.program, "console", "rogue")
	cli.Env = append(os.Environ(), "HARNESS_HOME="+d.home)
	byCLI, err := cli.Output()
	must(d.t, err)
	for _, words := range []string{d.file("rogue/console"), string(byAPI), string(byCLI)} {
		if !strings.Contains(words, m.console) {
			d.t.Errorf("%s: the console lacks %q:\n%s", m.name, m.console, words)
		}
	}
	if box.State == "running" {
		_, runErr := api{d}.run("rogue", "true")
		if _, readErr := (tree{d}).read("rogue", "babble"); !errors.Is(runErr, syscall.ETIMEDOUT) || !errors.Is(readErr, syscall.ETIMEDOUT) {
			d.t.Errorf("%s: using a silent guest gives %v and %v", m.name, runErr, readErr)
		}
	}
}

func buildBabble(t *testing.T) []byte {
	path := filepath.Join(t.TempDir(), "babble")
	command(t, "env", "CGO_ENABLED=0", "go", "build", "-ldflags=-s -w", "-o", path, "./babble")
	program, err := os.ReadFile(path)
	must(t, err)
	return program
}
