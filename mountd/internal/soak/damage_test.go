package soak

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"harness/cas"
	"harness/fs/fuse"
)

// A harm is one way to damage the file of a name in a home. The folder early has
// that home as it once was.
type harm struct {
	name  string
	apply func(t *testing.T, r *rand.Rand, home, early, name string)
}

// changes reports whether the harm makes any difference to a file, as rolling
// back one that was never rewritten does not.
func (h harm) changes(t *testing.T, home, early, name string) bool {
	now, err := os.ReadFile(filepath.Join(home, name))
	must(t, err)
	switch h.name {
	case "delete":
		return true
	case "roll-back":
		then, err := os.ReadFile(filepath.Join(early, name))
		return err != nil || !bytes.Equal(then, now)
	}
	return len(bytes.TrimRight(now, "\x00")) > 0
}

func harms() []harm {
	return []harm{
		{"cut", func(t *testing.T, r *rand.Rand, home, _, name string) {
			if size := usedSize(t, filepath.Join(home, name)); size > 0 {
				must(t, os.Truncate(filepath.Join(home, name), pick(r, []int64{size - 1, r.Int64N(size), 0})))
			}
		}},
		{"delete", func(t *testing.T, _ *rand.Rand, home, _, name string) {
			must(t, os.RemoveAll(filepath.Join(home, name)))
		}},
		{"roll-back", func(t *testing.T, _ *rand.Rand, home, early, name string) {
			must(t, os.RemoveAll(filepath.Join(home, name)))
			if _, err := os.Stat(filepath.Join(early, name)); err == nil {
				copyHome(t, filepath.Join(early, name), filepath.Join(home, name))
			}
		}},
		{"zero", func(t *testing.T, _ *rand.Rand, home, _, name string) {
			info, err := os.Stat(filepath.Join(home, name))
			must(t, err)
			must(t, errors.Join(os.Truncate(filepath.Join(home, name), 0), os.Truncate(filepath.Join(home, name), info.Size())))
		}},
	}
}

func flipHarm() harm {
	return harm{"flip", func(t *testing.T, r *rand.Rand, home, _, name string) {
		file, err := os.OpenFile(filepath.Join(home, name), os.O_RDWR, 0)
		must(t, err)
		defer file.Close()
		if size := usedSize(t, file.Name()); size > 0 {
			b, at := []byte{0}, r.Int64N(size)
			_, readErr := file.ReadAt(b, at)
			_, writeErr := file.WriteAt([]byte{b[0] ^ 1<<r.IntN(8)}, at)
			must(t, errors.Join(readErr, writeErr))
		}
	}}
}

// usedSize leaves out the zeros that one of Badger's logs ends in.
func usedSize(t *testing.T, path string) int64 {
	file, err := os.Open(path)
	must(t, err)
	defer file.Close()
	if filepath.Ext(path) == ".mem" {
		data, err := io.ReadAll(io.LimitReader(file, 1<<20))
		must(t, err)
		return int64(len(bytes.TrimRight(data, "\x00")))
	}
	size, err := file.Seek(0, io.SeekEnd)
	must(t, err)
	return size
}

// filesOf returns the size and time of each file by its name, but for a daemon's own.
func filesOf(t *testing.T, home string) map[string]string {
	files := map[string]string{}
	must(t, filepath.Walk(home, func(path string, info os.FileInfo, err error) error {
		if name := strings.TrimPrefix(path, home+"/"); err == nil && info.Mode().IsRegular() && name != "lock" && name != "store/reserve" {
			files[name] = fmt.Sprint(info.Size(), info.ModTime())
		}
		return err
	}))
	return files
}

// isNamedIn allows for a log that is gone, whose number nothing records.
func isNamedIn(refusal, home, name string) bool {
	if folder, _, _ := strings.Cut(name, "/"); folder == "secrets" {
		name = folder
	}
	return strings.Contains(refusal, filepath.Join(home, name)) || filepath.Ext(name) == ".mem" && strings.Contains(refusal, "*.mem")
}

// testStoreDamage harms one file at random, in stores that were killed or closed.
func testStoreDamage(t *testing.T) {
	r, live, outcomes := dice(t, "faults"), t.TempDir(), map[string]int{}
	store := filepath.Join(live, "store")
	workUntilKilled(t, r, store)
	for series := range rounds(2, 35) {
		early := t.TempDir()
		copyHome(t, live, early)
		last := workUntilKilled(t, r, store)
		if series%2 == 1 {
			last = checkSteps(t, store, last, nil)
		}
		for left := rounds(5, 20); left > 0; {
			name, harm := pick(r, sorted(filesOf(t, live))), pick(r, append(harms(), flipHarm()))
			if !harm.changes(t, live, early, name) {
				continue
			}
			left--
			t.Run(harm.name+" "+name, func(t *testing.T) {
				home := t.TempDir()
				copyHome(t, live, home)
				harm.apply(t, r, home, early, name)
				outcomes[recoverStore(t, home, name, last)]++
			})
		}
	}
	t.Log(outcomes)
}

func recoverStore(t *testing.T, home, name string, last int) (outcome string) {
	dir, before := filepath.Join(home, "store"), filesOf(t, home)
	s, err := cas.Open(dir)
	if err == nil {
		damage, err := s.Check(t.Context())
		if must(t, errors.Join(err, s.Close())); len(damage) == 0 {
			checkSteps(t, dir, last, nil)
			return "whole"
		}
		outcome = "found by check"
	} else if outcome = "refused"; !isNamedIn(err.Error(), home, name) || !maps.Equal(before, filesOf(t, home)) {
		t.Fatalf("the refusal has changed a file, or does not name this one: %v", err)
	}
	repaired, err := cas.Repair(t.Context(), dir, cas.RepairOptions{})
	must(t, err)
	lossy := map[string]bool{}
	for _, loss := range repaired.Losses {
		lossy[loss.Repo] = true
	}
	if filepath.Ext(name) != ".pack" && (len(lossy) > 0 || outcome != "refused") {
		t.Fatalf("the packs are whole, the damage was %s, and the repair says %+v", outcome, repaired)
	}
	checkSteps(t, dir, last, lossy)
	if len(lossy) > 0 {
		return outcome + ", and data lost"
	}
	return outcome + ", and all repaired"
}

// history is what a daemon shows of its store.
func (d *daemon) history() string {
	defer d.watch("reading the history")()
	var all strings.Builder
	for _, pattern := range []string{"log", "branches/*/id"} {
		paths, err := filepath.Glob(tree{d}.path("*", pattern))
		must(d.t, err)
		for _, path := range paths {
			name := strings.TrimPrefix(path, d.mount+"/")
			fmt.Fprintln(&all, name, d.file(name))
		}
	}
	return all.String()
}

func (d *daemon) wantHistory(want string) {
	d.t.Helper()
	if got := d.history(); got != want {
		d.t.Fatalf("the history is\n%s\nand should be\n%s", got, want)
	}
}

func (d *daemon) clearMounts() {
	must(d.t, errors.Join(fuse.ClearStale(d.mount), fuse.ClearStale(filepath.Join(d.home, "vm"))))
}

// change gives the released home something new of each kind, with no VM.
func (d *daemon) change(name string) {
	d.tell("stopped", "branch "+name+"\ncommit "+name)
	d.tell("", "remote add "+name+" "+d.t.TempDir())
	for _, call := range [][3]string{{"POST", "/tokens", `{"name":"` + name + `"}`},
		{"PUT", "/secrets/" + strings.ToUpper(name), `{"value":"a secret of some length","hosts":["example.com"]}`}} {
		_, err := d.request(call[0], call[1], []byte(call[2]))
		must(d.t, err)
	}
}

// testEachFile harms each file of a real daemon's home in each way.
func testEachFile(t *testing.T) {
	r, early, killed := dice(t, "faults"), t.TempDir(), t.TempDir()
	sound := unpackHome(t, "testdata/homes/1.tar.gz")
	sound.tell("paused", "branch early")
	sound.stop()
	copyHome(t, sound.home, early)
	sound.start()
	sound.change("later")
	want := sound.history()
	sound.kill()
	sound.clearMounts()
	copyHome(t, sound.home, killed)
	sound.start()
	sound.stop()

	type trial struct {
		state, home, name string
		harm              harm
	}
	var trials []trial
	for _, from := range []trial{{state: "killed", home: killed}, {state: "closed", home: sound.home}, {state: "early", home: early}} {
		for _, name := range sorted(filesOf(t, from.home)) {
			for _, harm := range harms() {
				// Only the early home has an overlay.
				if (from.state != "early" || cas.IsOverlay(name)) && harm.changes(t, from.home, early, name) {
					trials = append(trials, trial{from.state, from.home, name, harm})
				}
			}
		}
	}
	if !*full {
		r.Shuffle(len(trials), func(i, j int) { trials[i], trials[j] = trials[j], trials[i] })
		trials = trials[:6]
	}
	for _, name := range []string{"store", "store/index", "store/packs"} {
		trials = append(trials, trial{"closed", sound.home, name, harms()[1]})
	}
	trials = append(trials, trial{"closed", sound.home, "store/index", harms()[2]}, trial{"killed", killed, "sandboxes", harms()[1]})
	earlyDaemon := newDaemon(t, early)
	earlyDaemon.start()
	wants := map[string]string{"killed": want, "closed": want, "early": earlyDaemon.history()}
	earlyDaemon.stop()

	outcomes := map[string]int{}
	for _, c := range trials {
		t.Run(c.state+" "+c.harm.name+" "+c.name, func(t *testing.T) {
			d := newDaemon(t, c.home)
			c.harm.apply(t, r, d.home, early, c.name)
			outcomes[d.recoverHome(c.name, wants[c.state])]++
		})
	}
	t.Log(outcomes)
}

func (d *daemon) recoverHome(name, want string) (outcome string) {
	t, before := d.t, filesOf(d.t, d.home)
	refusal := d.tryStart()
	if refusal == "" {
		d.tell("", "check")
		d.wantHistory(want)
		return "whole"
	}
	// The store has been opened by the time that a feature reads its own file.
	changed := func(files map[string]string) map[string]string {
		maps.DeleteFunc(files, func(other, _ string) bool {
			return !strings.HasPrefix(name, "store") && strings.HasPrefix(other, "store/")
		})
		return files
	}
	if !isNamedIn(refusal, d.home, name) || !maps.Equal(changed(before), changed(filesOf(t, d.home))) {
		t.Fatalf("the refusal has changed a file, or does not name this one: %s", refusal)
	}
	if name == "store" {
		d.wantNoRepair()
		return "refused, as is a repair"
	}
	said := d.repair()
	d.start()
	if trail := d.file(".events"); !strings.Contains(trail, "repair") {
		t.Errorf("the daemon's trail has no repair:\n%s", trail)
	}
	switch {
	case name == "sandboxes":
		if !strings.Contains(said, "lost: stopped: ") || !strings.Contains(said, "lost: paused: ") {
			t.Fatalf("the repair said:\n%s", said)
		}
		d.wantHistory(want)
		d.tell("", "check")
	case strings.HasPrefix(name, "store/packs"):
		d.wantHistory(want)
		d.checkAgreesWith(said)
	default:
		d.wantHistory(want)
		d.tell("", "check")
		if strings.HasPrefix(name, "store") == strings.Contains(said, "lost: ") {
			t.Fatalf("the repair said:\n%s", said)
		}
	}
	if strings.Contains(said, "lost: ") {
		return "refused, and the loss named"
	}
	return "refused, and all repaired"
}

// wantNoRepair is for a home with no store, where a repair could only give everything up.
func (d *daemon) wantNoRepair() {
	before, cmd := filesOf(d.t, d.home), exec.Command(d.program, "repair")
	cmd.Env = append(os.Environ(), "HARNESS_HOME="+d.home)
	said, err := cmd.CombinedOutput()
	if err == nil || !bytes.Contains(said, []byte("the whole store is gone")) || !maps.Equal(before, filesOf(d.t, d.home)) {
		d.t.Fatalf("the repair has changed a file, or does not refuse: %v\n%s", err, said)
	}
}

// checkAgreesWith wants a repair to have named the commits that check finds damaged, and no others.
func (d *daemon) checkAgreesWith(said string) {
	named := func(pattern, text string) (all []string) {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
			all = append(all, match[1]+" "+match[2])
		}
		slices.Sort(all)
		return slices.Compact(all)
	}
	_, err := d.request("POST", "/check", nil)
	found := fmt.Sprint(err)
	if !slices.Equal(named(`lost: (\w+): commit (\w+)`, said), named(`(?:\\n|\n)(\w+): chunk [^:]*? in commit (\w+)`, found)) {
		d.t.Fatalf("the repair said:\n%s\nand check says:\n%s", said, found)
	}
}
