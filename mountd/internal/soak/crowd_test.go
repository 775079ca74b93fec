package soak

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

const crowdSize = 64

// A crowd shares two sandboxes. On calm, which is only committed, forked and
// paused, every call must succeed. Rough is checked out under its clients, who
// may get an error there, but never each other's data.
type crowd struct {
	*daemon
	forking sync.Mutex // one more machine at a time is enough
}

// A member is one client.
type member struct {
	*crowd
	dice    *rand.Rand
	name    string
	round   int
	commits []string // their messages
}

func testCrowd(t *testing.T, d *daemon) {
	if *full {
		d.program = buildWithRaceDetector(t, d.program)
	}
	d.start()
	rest, c := d.atRest(), &crowd{daemon: d}
	d.create("calm")
	d.create("rough")
	var members []*member
	var lives []func() error
	for i := range crowdSize {
		m := &member{crowd: c, dice: dice(t, fmt.Sprint(i)), name: fmt.Sprint("client", i)}
		members, lives = append(members, m), append(lives, m.live)
	}
	must(t, together(lives...))
	log := d.file("calm/log")
	for _, m := range members {
		for _, message := range m.commits {
			if strings.Count(log, " "+message+"\n") != 1 {
				t.Errorf("the log does not have %q once", message)
			}
		}
	}
	d.tell("", "check")
	d.hasLoggedNoError()
	d.leaksNothing(rest)
	defer func() {
		if log, _ := os.ReadFile(d.logs); bytes.Contains(log, []byte("DATA RACE")) {
			t.Errorf("the daemon has a data race:\n%.20000s", log[bytes.Index(log, []byte("DATA RACE")):])
		}
	}()
	d.stop()
}

func buildWithRaceDetector(t *testing.T, plain string) string {
	dir := t.TempDir()
	command(t, "env", "CGO_ENABLED=1", "go", "build", "-race", "-o", dir, "harness/cmd/harness")
	must(t, os.Symlink(filepath.Join(filepath.Dir(plain), "harness-guest"), filepath.Join(dir, "harness-guest")))
	return filepath.Join(dir, "harness")
}

func (m *member) live() error {
	light := []func(view) error{m.writeAndRead, m.writeAndRead, m.writeAndRead, m.echo, m.echo, m.look, m.look, m.look, m.readCommit, m.runJob, m.braveRough, m.braveRough}
	heavy := []func(view) error{m.commit, m.commit, m.branch, m.pause, m.fork, m.collect, m.upsetRough, m.upsetRough, m.typeKeys}
	for m.round = range rounds(2, 16) {
		deeds := light
		if m.dice.IntN(8) == 0 {
			deeds = heavy
		}
		v := m.anyView(m.dice)
		if err := pick(m.dice, deeds)(v); err != nil {
			return fmt.Errorf("%s, by the %s: %w", m.word(), v, err)
		}
	}
	return nil
}

func (m *member) word() string { return fmt.Sprint(m.name, "-", m.round) }

func (m *member) writeAndRead(v view) error {
	data := noise(m.dice, m.dice.IntN(20_000))
	if err := v.write("calm", m.name, data); err != nil {
		return err
	}
	got, err := m.anyView(m.dice).read("calm", m.name)
	if err == nil && !bytes.Equal(got, data) {
		err = fmt.Errorf("it wrote %d bytes, and read %d others", len(data), len(got))
	}
	return err
}

func (m *member) echo(v view) error {
	out, err := v.run("calm", "echo "+m.word())
	if err == nil && out != m.word()+"\n" {
		err = fmt.Errorf("its command printed %q", out)
	}
	return err
}

func (m *member) look(v view) error {
	defer m.watch("looking")()
	box := pick(m.dice, []string{"calm", "rough"})
	if _, isTree := v.(tree); !isTree {
		_, err := m.request("GET", pick(m.dice, []string{"/sandboxes", "/metrics", "/ctl", "/sandboxes/calm/files/root", "/sandboxes/calm/diff?to=HEAD",
			"/sandboxes/" + box + "/snapshots", "/sandboxes/" + box + "/branches", "/sandboxes/" + box + "/console"}), nil)
		return err
	}
	_, fileErr := os.ReadFile(tree{m.daemon}.path(box, pick(m.dice, []string{"ctl", "err", "status", "log", "console", "screen", "netlog"})))
	_, dirErr := os.ReadDir(tree{m.daemon}.path(pick(m.dice, []string{"", box, box + "/jobs", box + "/commits", box + "/branches", "calm/fs/root"})))
	return errors.Join(fileErr, dirErr)
}

func (m *member) readCommit(view) error {
	defer m.watch("reading a commit")()
	_, fileErr := os.ReadFile(tree{m.daemon}.path("calm/head/changes"))
	_, dirErr := os.ReadDir(tree{m.daemon}.path("calm/head/fs/root"))
	return errors.Join(fileErr, dirErr)
}

func (m *member) runJob(view) error {
	defer m.watch("a job")()
	job := tree{m.daemon}.path("calm/jobs", m.word())
	err := errors.Join(os.Mkdir(job, 0o755), os.WriteFile(job+"/cmd", []byte("echo "+m.word()), 0), os.WriteFile(job+"/ctl", []byte("start\n"), 0))
	if err != nil {
		return err
	}
	status, waitErr := os.ReadFile(job + "/wait")
	out, readErr := os.ReadFile(job + "/stdout")
	if string(status)+string(out) != "exit 0\n"+m.word()+"\n" {
		err = fmt.Errorf("its job ended with %q, and printed %q", status, out)
	}
	return errors.Join(err, waitErr, readErr, os.Remove(job))
}

func (m *member) typeKeys(view) error {
	defer m.watch("typing")()
	return os.WriteFile(tree{m.daemon}.path("calm/pty"), []byte("echo "+m.word()+"\n"), 0)
}

func (m *member) commit(v view) error {
	m.commits = append(m.commits, m.word())
	return v.ctl("calm", "commit "+m.word())
}

func (m *member) branch(v view) error {
	return errors.Join(v.ctl("calm", "branch "+m.word()), v.ctl("calm", "branch -d "+m.word()))
}

func (m *member) pause(v view) error { return v.ctl("calm", "pause") }

func (m *member) collect(v view) error { return v.ctl("", "gc") }

func (m *member) fork(v view) error {
	if !m.forking.TryLock() {
		return nil
	}
	defer m.forking.Unlock()
	return errors.Join(v.ctl("calm", "fork "+m.word()), v.ctl("", "rm "+m.word()))
}

func (m *member) upsetRough(v view) error {
	return v.ctl("rough", pick(m.dice, []string{"checkout HEAD", "checkout -f HEAD", "commit", "pause"}))
}

func (m *member) braveRough(v view) error {
	_ = v.write("rough", m.name, []byte(m.name))
	if got, err := v.read("rough", m.name); err == nil && len(got) > 0 && string(got) != m.name {
		return fmt.Errorf("its file holds %q", got)
	}
	if out, err := v.run("rough", "echo "+m.word()); err == nil && out != m.word()+"\n" {
		return fmt.Errorf("its command printed %q", out)
	}
	return nil
}
