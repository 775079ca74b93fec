package soak

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"harness/cas"
	"harness/mountd/rig"
)

// TestSoakWithoutGuests has the faults that need no VM, and so can be many.
func TestSoakWithoutGuests(t *testing.T) {
	if task := os.Getenv(victimTask); task != "" {
		beVictim(t, task, os.Getenv(victimStore))
		return
	}
	// One build serves all parts. Without it, -short skips them.
	t.Setenv("HARNESS_TEST_BIN", filepath.Dir(rig.Binary(t, "harness")))
	t.Logf("seed %d", *seed)
	t.Run("store-kills", testStoreKills)
	t.Run("store-power", testStorePower)
	t.Run("store-damage", testStoreDamage)
	t.Run("migration", testMigration)
	t.Run("repair", testRepair)
	t.Run("each-file", testEachFile)
	t.Run("backup", testBackup)
}

// A store's work is in numbered steps. Each makes a repo and deletes an older one,
// so the number of the last tells all that the store must hold, and must not.
const reposKept = 4

func stepContent(n int) []byte {
	content := make([]byte, 24*chunkSize)
	_, _ = rand.NewChaCha8([32]byte{byte(n / 4), byte(n / 1024)}).Read(content[:12*chunkSize]) // shared with its neighbours
	_, _ = rand.NewChaCha8([32]byte{2: 1, byte(n), byte(n / 256)}).Read(content[12*chunkSize:])
	return append(content, strings.Repeat(fmt.Sprintln("text that shrinks", n), 1000)...)
}

func stepRepo(n int) string { return fmt.Sprintf("step %08d", n) }

func takeStep(s *cas.Store, n int) error {
	tx := s.Begin()
	defer tx.Close()
	content := stepContent(n)
	size := int64(len(content))
	root, err := tx.WriteTree(cas.Empty(0), size, bytes.NewReader(content), []cas.Extent{{Length: size}})
	if err != nil {
		return err
	}
	id, err := tx.PutCommit(cas.Commit{Message: stepRepo(n), Trees: map[string]cas.Root{"disk": root}})
	if err != nil {
		return err
	}
	tx.Keep(stepRepo(n), id)
	tx.SetRef(stepRepo(n), "main", id)
	tx.SetNote(stepRepo(n), "note", content[:100])
	tx.SetState(stepRepo(n), []byte(strconv.Itoa(n)), []cas.Root{root})
	tx.DeleteRepo(stepRepo(n - reposKept))
	return tx.Commit()
}

func lastStep(t *testing.T, s *cas.Store) (int, []cas.Repo) {
	repos, err := s.Repos()
	if must(t, err); len(repos) == 0 {
		return 0, nil
	}
	n, err := strconv.Atoi(string(repos[len(repos)-1].State))
	must(t, err)
	return n, repos
}

// checkSteps wants a store that opens, is whole, and has all that was acknowledged.
// Only the repos in lossy may fail to be read.
func checkSteps(t *testing.T, dir string, acknowledged int, lossy map[string]bool) (last int) {
	t.Helper()
	s, err := cas.Open(dir)
	must(t, err)
	defer func() { must(t, s.Close()) }()
	last, repos := lastStep(t, s)
	if last < acknowledged || len(repos) != min(last, reposKept) {
		t.Fatalf("step %d was acknowledged, and the store has %d repos, up to step %d", acknowledged, len(repos), last)
	}
	for i, repo := range repos {
		n := last - len(repos) + 1 + i
		want := stepContent(n)
		commit, err := s.Commit(repo.Refs["main"])
		if err != nil || repo.Name != stepRepo(n) || commit.Message != repo.Name || len(repo.Kept) != 1 || !bytes.Equal(repo.Notes["note"], want[:100]) {
			t.Fatalf("step %d left %+v: %v", n, repo, err)
		}
		tree := s.OpenTree(commit.Trees["disk"])
		got, err := io.ReadAll(io.NewSectionReader(tree, 0, tree.Size()))
		must(t, tree.Close())
		if lossy[repo.Name] != (err != nil) || err == nil && !bytes.Equal(got, want) {
			t.Fatalf("%s reads wrongly, or gives %v; the repair named %v", repo.Name, err, lossy)
		}
	}
	if damage, err := s.Check(t.Context()); err != nil || len(damage) > 0 && len(lossy) == 0 {
		t.Fatalf("check finds %v: %v", damage, err)
	}
	return last
}

// checkCopy leaves the recovery of the store itself to the next victim.
func checkCopy(t *testing.T, dir string, acknowledged int) {
	t.Helper()
	copied := t.TempDir()
	if _, err := os.Stat(dir); err == nil {
		copyHome(t, dir, copied)
	}
	checkSteps(t, copied, acknowledged, nil)
	must(t, os.RemoveAll(copied))
}

const (
	victimTask  = "SOAK_VICTIM_TASK"
	victimStore = "SOAK_VICTIM_STORE"
)

func beVictim(t *testing.T, task, dir string) {
	if task == "repair" {
		_, err := cas.Repair(t.Context(), dir, cas.RepairOptions{})
		must(t, err)
		return
	}
	s, err := cas.Open(dir)
	must(t, err)
	if task == "open" {
		must(t, s.Close())
		return
	}
	go func() {
		for {
			if _, err := s.GC(context.Background()); err != nil {
				panic(err)
			}
		}
	}()
	n, _ := lastStep(t, s)
	for n++; ; n++ {
		must(t, takeStep(s, n))
		fmt.Println(n)
	}
}

// runVictim runs a task in a process of its own, and passes on each step that it
// acknowledges. It reports whether the process was killed before it had finished.
func runVictim(t *testing.T, task, dir string, started func(kill func()), acknowledged func(int)) (killed bool) {
	t.Helper()
	var said bytes.Buffer
	ctx, kill := context.WithCancel(t.Context())
	defer kill()
	cmd := exec.CommandContext(ctx, os.Args[0], "-test.run=^TestSoakWithoutGuests$", "-test.timeout="+patience().String())
	cmd.Env = append(os.Environ(), victimTask+"="+task, victimStore+"="+dir)
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	cmd.Stderr = cmd.Stdout
	running := make(chan struct{})
	started(func() {
		<-running
		_ = cmd.Process.Kill()
	})
	must(t, cmd.Start())
	close(running)
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if n, err := strconv.Atoi(lines.Text()); err == nil {
			acknowledged(n)
		} else {
			fmt.Fprintln(&said, lines.Text())
		}
	}
	err = cmd.Wait()
	if killed = cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() == syscall.SIGKILL; err != nil && !killed {
		t.Fatalf("the victim failed by itself: %v\n%s", err, &said)
	}
	return killed
}

// workUntilKilled returns the last step that was acknowledged.
func workUntilKilled(t *testing.T, r *rand.Rand, dir string) (last int) {
	var kill func()
	steps, delay := 1+r.IntN(6), time.Duration(r.IntN(8000))*time.Microsecond
	runVictim(t, "work", dir, func(k func()) { kill = k }, func(n int) {
		if last, steps = n, steps-1; steps == 0 {
			time.AfterFunc(delay, kill)
		}
	})
	return last
}

func testStoreKills(t *testing.T) {
	r, dir, kills := dice(t, "faults"), t.TempDir(), rounds(4, 450)
	for range kills {
		acknowledged := workUntilKilled(t, r, dir)
		checkCopy(t, dir, acknowledged)
	}
	t.Logf("%d kills, in %d steps", kills, checkSteps(t, dir, kills, nil))
}

// strike runs a task on the platter and kills it at its nth sync.
func (p *platter) strike(task string, n int, acknowledged func(int)) (killed bool) {
	p.t.Helper()
	var disarm func()
	defer func() { disarm() }()
	return runVictim(p.t, task, filepath.Join(p.mount, "store"), func(kill func()) { disarm = p.strikeAt(n, func() bool { return true }, kill) }, acknowledged)
}

// cutAtRandom loses all that was not synced, or that of some files and folders.
func (p *platter) cutAtRandom(r *rand.Rand) {
	some := r.IntN(2) == 0
	p.cutPower(func() bool { return some && r.IntN(2) == 0 })
}

func testStorePower(t *testing.T) {
	r, disk, cuts := dice(t, "faults"), newPlatter(t, t.TempDir()), rounds(4, 250)
	var last int
	for range cuts {
		disk.strike("work", 1+r.IntN(60), func(n int) { last = n })
		disk.cutAtRandom(r)
		checkCopy(t, filepath.Join(disk.live, "store"), last)
	}
	t.Logf("%d power cuts, in %d steps", cuts, last)
}

// atEachSync kills a task at each of its syncs in turn, on a copy of a home, with and
// without a power cut. The short run takes a few of them.
func atEachSync(t *testing.T, task, home string, check func(t *testing.T, store string)) {
	r, faults := dice(t, "faults"), 0
	for n, killed := 1+r.IntN(rounds(8, 1)), true; killed; n += rounds(16, 1) {
		t.Run(fmt.Sprint("sync-", n), func(t *testing.T) {
			live, copied := t.TempDir(), t.TempDir()
			copyHome(t, home, live)
			disk := newPlatter(t, live)
			if killed = disk.strike(task, n, func(int) {}); killed {
				faults += 2
			}
			copyHome(t, live, copied)
			check(t, filepath.Join(copied, "store"))
			disk.cutAtRandom(r)
			check(t, filepath.Join(live, "store"))
		})
		if t.Failed() {
			return
		}
	}
	if faults == 0 {
		t.Error("the task finished before any sync")
	}
	t.Logf("%d kills and %d power cuts", faults/2, faults/2)
}

func testMigration(t *testing.T) {
	old, migrated := t.TempDir(), t.TempDir()
	command(t, "tar", "--no-same-owner", "-xzf", "testdata/homes/1.tar.gz", "-C", old)
	copyHome(t, old, migrated)
	want := wholeRepos(t, filepath.Join(migrated, "store"))
	atEachSync(t, "open", old, func(t *testing.T, store string) {
		// The first release opens a store of its format, and would write behind a journal.
		format, err := os.ReadFile(filepath.Join(store, "format"))
		must(t, err)
		if names, _ := filepath.Glob(filepath.Join(store, "journal*")); len(names) > 0 && string(format) == "harness store 1\n" {
			t.Fatalf("a store of the format %q has %q", format, names)
		}
		if got := wholeRepos(t, store); got != want {
			t.Fatalf("the store has %s, want %s", got, want)
		}
		must(t, os.RemoveAll(filepath.Join(store, "index")))
		_, err = cas.Repair(t.Context(), store, cas.RepairOptions{})
		must(t, err)
		if got := wholeRepos(t, store); got != want {
			t.Fatalf("its journal has %s, want %s", got, want)
		}
	})
}

func wholeRepos(t *testing.T, dir string) string {
	t.Helper()
	s, err := cas.Open(dir)
	must(t, err)
	repos, err := s.Repos()
	damage, checkErr := s.Check(t.Context())
	if must(t, errors.Join(err, checkErr, s.Close())); len(damage) > 0 || len(repos) == 0 {
		t.Fatalf("the store has %d repos, and the damage %v", len(repos), damage)
	}
	return fmt.Sprint(repos)
}

func testRepair(t *testing.T) {
	home := t.TempDir()
	dir := filepath.Join(home, "store")
	last := checkSteps(t, dir, workUntilKilled(t, dice(t, "work"), dir), nil)
	must(t, os.Truncate(filepath.Join(dir, "index/MANIFEST"), 8))
	atEachSync(t, "repair", home, func(t *testing.T, store string) {
		if s, err := cas.Open(store); err == nil {
			must(t, s.Close())
		} else if !strings.Contains(err.Error(), "harness repair") {
			t.Fatal(err)
		} else if r, err := cas.Repair(t.Context(), store, cas.RepairOptions{}); err != nil || r.Doubtful {
			t.Fatalf("the next repair says %+v: %v", r, err)
		}
		checkSteps(t, store, last, nil)
	})
}
