package main

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"harness/mountd/rig"
)

var (
	projectSeed  = flag.Uint64("project-seed", 1, "of TestProjectModel")
	projectSteps = flag.Int("project-steps", 70, "of TestProjectModel")
)

// A projectModel is a user and a guest who both work on one repository.
type projectModel struct {
	*testing.T
	site
	random *rand.Rand
	dir    string
	daemon *exec.Cmd
	serial int
}

// TestProjectModel takes seeded random steps on both sides of a real guest. No
// step of harness's may touch the user's git or ignored files, and whatever it
// does to the other files, one undo must take back byte for byte.
func TestProjectModel(t *testing.T) {
	m := &projectModel{T: t, site: newSite(t), random: rand.New(rand.NewPCG(*projectSeed, 0)), dir: t.TempDir()}
	m.env = append(m.env, "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_OPTIONAL_LOCKS=0")
	m.startDaemon()
	t.Cleanup(func() { m.stopDaemon(syscall.SIGTERM) })
	m.host(`git init -q -b main; git config user.name Test; git config user.email test@example.invalid; mkdir d
		for name in a b d/c d/e; do seq 30 >$name; done; echo .env >.gitignore; git add -A; git commit -qm one; echo secret >.env`)
	create := []string{"create", "w", "--workspace", m.dir, "--net", "none"}
	if os.Geteuid() == 0 { // git is much faster there
		create = append(create, "--backend", "container")
	}
	m.must(create...)

	users := []func(){func() { m.host(m.edit()) }, func() { m.host(m.edit()) }, m.hostGit}
	guests := []func(){func() { m.guest("w", m.edit()) }, func() { m.guest("w", m.edit()) }, m.guestGit, m.checkout, m.merge,
		func() { m.must("commit") }, m.sync, m.sync, m.killSync}
	for step := 0; step < *projectSteps && !t.Failed(); step++ {
		if at := m.random.IntN(len(users) + len(guests)); at < len(users) {
			users[at]()
		} else {
			before := m.usersGit()
			if guests[at-len(users)](); m.usersGit() != before {
				t.Fatalf("step %d changed the user's git from\n%s\nto\n%s", step, before, m.usersGit())
			}
		}
		if said := m.host("git fsck --strict --no-dangling 2>&1; cat .env"); said != "secret\n" {
			t.Fatalf("after step %d: %s", step, said)
		}
	}
	m.must("sync", "-f", "--theirs")
	m.wantAlike()
}

func (m *projectModel) pick(choices ...string) string { return choices[m.random.IntN(len(choices))] }

// edit returns a script that changes one path, with a text that no other has.
func (m *projectModel) edit() string {
	m.serial++
	change := m.pick("line", "line", "line", "new", "other")
	script := map[string]string{
		"line":  fmt.Sprintf(`[ ! -f "$f" ] || sed -i "%ds/.*/$text/" "$f"`, 1+7*m.random.IntN(4)),
		"new":   `[ -d d ] || { rm -f d; mkdir d; }; rm -rf "$f"; { echo "$text"; seq 30; } >"$f"`,
		"other": m.pick(`rm -rf "$f"`, `[ ! -f "$f" ] || chmod +x "$f"`, `rm -rf d; echo "$text" >d`, `rm -rf n; ln -s "$text" n`, `rm -rf ./*`),
	}[change]
	return fmt.Sprintf("f=%s text=text%d; %s", m.pick("a", "b", "n", "d/c", "d/e"), m.serial, script)
}

func (m *projectModel) hostGit() {
	m.serial++
	m.host(m.pick("git add -A; git commit -qm host --allow-empty", "git add -A", "git gc -q --prune=now", "git pack-refs --all",
		fmt.Sprint("git branch kept", m.serial), fmt.Sprint("git switch -qc host", m.serial)))
}

func (m *projectModel) guestGit() {
	m.serial++
	m.guest("w", m.pick("git add -A; git commit -qm guest --allow-empty", "git add -A; git commit -q --amend -m again --allow-empty",
		"git gc -q --prune=now", "git reset -q --hard; git clean -qfdx", fmt.Sprint("git switch -qc guest", m.serial),
		"git config core.fsmonitor false; mkdir -p .git/hooks; echo planted >.git/hooks/post-merge; echo planted >.env"))
}

func (m *projectModel) checkout() {
	commits := strings.Fields(m.must("log", "-q"))
	m.must("branch", "-f", "main", m.pick(commits...))
}

func (m *projectModel) merge() {
	m.must("commit")
	m.must("fork", "side", "-q")
	m.guest("side", m.edit())
	m.guest("w", m.edit())
	m.must("merge", "-s", "w", "side", m.pick("--ours", "--theirs"))
	m.must("rm", "side")
	m.must("use", "w")
}

func (m *projectModel) sync() {
	before := m.files()
	options := strings.Fields(m.pick("", "", "-f", "-f --ours", "-f --theirs", "--in"))
	_, said, err := m.harness(append([]string{"sync"}, options...)...)
	switch {
	case err == nil && (len(options) == 0 || options[0] != "--in"):
		m.wantAlike()
	case err != nil && !strings.Contains(said, "marked C") && !strings.Contains(said, "give -f"):
		m.Fatalf("the sync failed: %s", said)
	}
	m.wantUndoable(before)
}

func (m *projectModel) killSync() {
	m.guest("w", m.edit()+"; sync")
	before := m.files()
	// It must not start a daemon of its own, so it goes through the tree.
	client := exec.Command("timeout", "60", "sh", "-c", `echo sync -f >"$0"`, filepath.Join(m.mount, "w/ctl"))
	must(m, client.Start())
	time.Sleep(time.Duration(m.random.IntN(120)) * time.Millisecond)
	m.stopDaemon(syscall.SIGKILL)
	_ = client.Wait()
	m.startDaemon()
	m.must("start")
	m.must("sync", "-n", "-f", "--theirs")
	m.wantUndoable(before)
}

func (m *projectModel) wantUndoable(before map[string]string) {
	after := m.files()
	if maps.Equal(before, after) {
		return
	}
	if m.must("sync", "--undo"); !maps.Equal(m.files(), before) {
		m.Fatalf("an undo left\n%q, and not\n%q", m.files(), before)
	}
	if m.random.IntN(4) > 0 {
		if m.must("sync", "--redo"); !maps.Equal(m.files(), after) {
			m.Fatalf("a redo left\n%q, and not\n%q", m.files(), after)
		}
	}
}

func (m *projectModel) wantAlike() {
	const script = `find . -mindepth 1 -name .git -prune -o -name .env -o -printf '%p %y %m %l ' -type f -exec md5sum {} ';' -o -printf '\n' | LC_ALL=C sort`
	if host, guest := m.host(script), m.guest("w", script); host != guest {
		m.Fatalf("after a sync the host has\n%s\nand the guest\n%s", host, guest)
	}
}

// usersGit describes all of the git folder that a fetch may not change.
func (m *projectModel) usersGit() string {
	return m.host(`git for-each-ref refs/heads refs/tags refs/stash; cd .git; find HEAD index config hooks info -type f -exec md5sum {} +`)
}

func (m *projectModel) files() map[string]string {
	all := map[string]string{}
	must(m, filepath.Walk(m.dir, func(name string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		if info.Name() == ".git" {
			return fs.SkipDir
		}
		content, _ := os.ReadFile(name)
		target, _ := os.Readlink(name)
		all[name[len(m.dir):]] = fmt.Sprint(info.Mode(), target, string(content))
		return nil
	}))
	return all
}

func (m *projectModel) run(program string, args ...string) (out, said string, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute*time.Duration(slowness()))
	defer cancel()
	var stdout, stderr bytes.Buffer
	command := exec.CommandContext(ctx, program, args...)
	command.Dir, command.Env, command.Stdout, command.Stderr = m.dir, m.env, &stdout, &stderr
	err = command.Run()
	return stdout.String(), stderr.String(), err
}

func (m *projectModel) host(script string) string {
	out, said, err := m.run("sh", "-ec", script)
	if err != nil {
		m.Fatalf("on the host, %s: %v\n%s%s", script, err, out, said)
	}
	return out
}

func (m *projectModel) harness(args ...string) (out, said string, err error) {
	out, said, err = m.run(rig.Binary(m, "harness"), args...)
	m.Logf("harness %.150s: %.300q %.300q", strings.Join(args, " "), out, said)
	return out, said, err
}

func (m *projectModel) must(args ...string) string {
	out, _, err := m.harness(args...)
	must(m, err)
	return out
}

func (m *projectModel) guest(sandbox, script string) string {
	return m.must("exec", "-s", sandbox, "--", "sh", "-ec", script)
}

func (m *projectModel) startDaemon() {
	log, err := os.OpenFile(filepath.Join(m.home, "daemon.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	must(m, err)
	defer log.Close()
	m.daemon = exec.Command(rig.Binary(m, "harness"), "mount", m.mount)
	m.daemon.Env, m.daemon.Stdout, m.daemon.Stderr = m.env, log, log
	must(m, m.daemon.Start())
	m.host(fmt.Sprintf(`until grep -qs '^pid %d\b' "$HARNESS_HOME/lock" && timeout 10 test -f "$H/ctl"; do sleep 0.05; done`, m.daemon.Process.Pid))
}

func (m *projectModel) stopDaemon(signal syscall.Signal) {
	_ = m.daemon.Process.Signal(signal)
	if err := m.daemon.Wait(); err != nil && signal != syscall.SIGKILL {
		m.Errorf("the daemon exited with %v", err)
	}
}
