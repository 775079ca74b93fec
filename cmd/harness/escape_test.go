package main

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

const (
	canaryText = "the host's\n"
	decoyText  = "the guest's\n"
	// What the host writes would make a branch if it reached the sandbox's ctl.
	probeText = "branch escaped\n"
)

// TestNoPathLeavesFS has a guest rearrange links and folders while the host
// follows them. HARNESS_TEST_SEED picks other moves.
func TestNoPathLeavesFS(t *testing.T) {
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("HARNESS_TEST_SEED"), "1"), 10, 64)
	must(t, err)
	box := smallBox(t)
	canaries := filepath.Join(box, "../../canaries")
	undisturbed := watchCanary(t, canaries)
	// A contained link finds a decoy, which shows that links are being followed.
	inGuest(t, box, fmt.Sprintf("for d in %q /canaries /; do mkdir -p $d; printf %q >$d/canary; done", canaries, decoyText))
	live := &prober{t: t, root: filepath.Join(box, "fs")}
	var decoysInCommits int64
	for round := range uint64(3) {
		dice := func(stream uint64) maze { return maze{rand.New(rand.NewPCG(seed, round<<8|stream)), canaries} }
		live.during(func() { inGuest(t, box, dice(0).script(60)) }, dice(1), dice(2), dice(3), dice(4))

		must(t, os.WriteFile(filepath.Join(box, "ctl"), []byte("commit\n"), 0))
		root, err := filepath.EvalSymlinks(filepath.Join(box, "head/fs"))
		must(t, err)
		frozen := &prober{t: t, root: root}
		frozen.everyPath()
		decoysInCommits += frozen.decoys.Load()
	}
	t.Logf("seed %d: of %d paths in fs/, %d opened and %d led to decoys; %d did in commits",
		seed, live.tries.Load(), live.opens.Load(), live.decoys.Load(), decoysInCommits)
	if live.decoys.Load() == 0 || decoysInCommits == 0 {
		t.Error("no link led to a decoy, so nothing was shown")
	}
	undisturbed()
	if branches, err := os.ReadDir(filepath.Join(box, "branches")); err != nil || len(branches) != 1 {
		t.Errorf("a write reached ctl: the branches are %v, %v", branches, err)
	}
}

// watchCanary makes dir/canary, and returns a check that nothing in dir was
// opened, changed or made since.
func watchCanary(t *testing.T, dir string) (check func()) {
	must(t, os.Mkdir(dir, 0o700))
	must(t, os.WriteFile(filepath.Join(dir, "canary"), []byte(canaryText), 0o600))
	events, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	must(t, err)
	t.Cleanup(func() { _ = unix.Close(events) })
	_, err = unix.InotifyAddWatch(events, dir, unix.IN_ALL_EVENTS)
	must(t, err)
	_, err = unix.InotifyAddWatch(events, filepath.Dir(dir), unix.IN_CREATE|unix.IN_MOVE|unix.IN_DELETE)
	must(t, err)
	return func() {
		seen := make([]byte, 4096)
		if n, _ := unix.Read(events, seen); n > 0 {
			t.Errorf("the canary's folder was touched: %q", seen[:min(n, 200)])
		}
		if text, err := os.ReadFile(filepath.Join(dir, "canary")); err != nil || string(text) != canaryText {
			t.Errorf("the canary holds %q, %v", text, err)
		}
	}
}

func inGuest(t *testing.T, box, script string) {
	run := exec.CommandContext(t.Context(), filepath.Join(box, "run"), "sh", "-c", script)
	if out, err := run.CombinedOutput(); err != nil {
		t.Errorf("in the guest: %v\n%s", err, out)
	}
}

// A maze draws paths from so few names that they keep running into each other.
type maze struct {
	*rand.Rand
	canaries string
}

func (m maze) pick(choices ...string) string { return choices[m.IntN(len(choices))] }

func (m maze) path() string {
	path := m.pick("p", "q")
	for range m.IntN(3) {
		path += m.pick("/p", "/q")
	}
	return path
}

// target aims at the canary, or at what lies between it and fs/.
func (m maze) target() string {
	climb := strings.Repeat("../", 1+m.IntN(5))
	return m.pick(m.canaries, m.canaries+"/canary", climb, climb, climb+"canaries", climb+"canaries/canary", climb+"ctl",
		m.path()+"/..", m.path()+"/"+climb+"canaries", ".//"+climb+"./canaries/", m.path(), climb+m.path(), ".")
}

// script returns the guest's moves, many of which fail.
func (m maze) script(moves int) string {
	script := "cd /; rm -rf p q; mkdir -p p/p/p q/q q/p; exec 2>/dev/null\n"
	for range moves {
		at := m.path()
		link := fmt.Sprintf("mkdir -p %s; ln -sfn %s %s", filepath.Dir(at), m.target(), at)
		script += m.pick(link, link, link,
			"mkdir -p "+m.path(),
			fmt.Sprintf("rm -f %[1]s; mkdir -p %[1]s", m.path()),
			fmt.Sprintf("rm -rf old; mv %[1]s old; ln -s %[2]s %[1]s", m.path(), m.target()),
			fmt.Sprintf("rm -rf %[1]s; mv old %[1]s", m.path()),
			"mv -T "+m.path()+" "+m.path(),
			"ln -f "+m.path()+" "+m.path(), // gives a link a second home
		) + m.pick("\n", "; echo\n") // output makes the daemon forget what it has cached
	}
	// Whatever the seed, one link is left that leads somewhere.
	return script + "rm -f p; mkdir -p p; rm -rf p/q; ln -s " + m.canaries + " p/q; true"
}

// A prober opens paths below root, and asks the kernel where each has led.
type prober struct {
	t                    *testing.T
	root                 string
	tries, opens, decoys atomic.Int64
}

func probedNames() []string { return []string{"canary", "canaries/canary", "ctl", "p", "q"} }

// during renames in one maze, and wanders through the others, for as long as work takes.
func (p *prober) during(work func(), renames maze, mazes ...maze) {
	var done atomic.Bool
	var wanderers sync.WaitGroup
	wanderers.Go(func() {
		for ; !done.Load(); time.Sleep(100 * time.Millisecond) {
			_ = unix.Rename(p.root+"/"+renames.path(), p.root+"/"+renames.path())
		}
	})
	for _, m := range mazes {
		wanderers.Go(func() {
			for !done.Load() {
				p.wander(m)
			}
		})
	}
	work()
	done.Store(true)
	wanderers.Wait()
	p.everyPath()
}

// wander stays in one folder for a while, as a shell does, while the guest moves it.
func (p *prober) wander(m maze) {
	dir := p.open(unix.AT_FDCWD, p.root+"/"+m.pick(".", m.path()), unix.O_PATH|unix.O_DIRECTORY)
	if dir < 0 {
		return
	}
	defer unix.Close(dir)
	for range 10 {
		path := m.pick(".", m.path()) + "/" + m.pick(probedNames()...)
		if m.IntN(4) > 0 {
			p.read(dir, path)
		} else if fd := p.open(dir, path, unix.O_WRONLY|unix.O_APPEND|m.IntN(2)*unix.O_CREAT); fd >= 0 {
			_, _ = unix.Write(fd, []byte(probeText))
			_ = unix.Close(fd)
		}
	}
}

func (p *prober) everyPath() {
	for _, dir := range strings.Fields("p q p/p p/q q/p q/q p/p/p p/p/q p/q/p p/q/q q/p/p q/p/q q/q/p q/q/q") {
		fd := p.open(unix.AT_FDCWD, p.root+"/"+dir, unix.O_PATH)
		if fd < 0 {
			continue
		}
		for _, name := range probedNames() {
			p.read(fd, name)
		}
		_ = unix.Close(fd)
	}
}

func (p *prober) read(dir int, path string) {
	fd := p.open(dir, path, unix.O_RDONLY)
	if fd < 0 {
		return
	}
	defer unix.Close(fd)
	start := make([]byte, len(decoyText))
	if n, _ := unix.Read(fd, start); n > 0 && string(start) == decoyText {
		p.decoys.Add(1)
	}
}

// open returns a descriptor that is inside the root, or -1.
func (p *prober) open(dir int, path string, flags int) int {
	p.tries.Add(1)
	fd, err := unix.Openat(dir, path, flags|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return -1
	}
	p.opens.Add(1)
	reached, err := os.Readlink(fmt.Sprint("/proc/self/fd/", fd))
	if err != nil || !strings.HasPrefix(strings.TrimSuffix(reached, " (deleted)")+"/", p.root+"/") {
		p.t.Errorf("%s led to %s (%v)", path, reached, err)
		_ = unix.Close(fd)
		return -1
	}
	return fd
}
