package fuse_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"harness/fs/fuse"
)

const patience = 2 * time.Minute

// The test binary is also the server, and a client written in Go.
func TestMain(m *testing.M) {
	if len(os.Args) < 3 || strings.HasPrefix(os.Args[1], "-") {
		os.Exit(m.Run())
	}
	var err error
	if os.Args[1] == "serve" {
		err = serve(os.Args[2], os.Args[3])
	} else {
		err = goClient(os.Args[1], os.Args[2], os.Args[3])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// serve mounts the test tree at home/mnt until its stdin closes.
func serve(home, mode string) error {
	events, err := os.OpenFile(home+"/events", os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	w := &world{home: home, events: events}
	w.steady.w, w.steady.target = w, "none"
	root, err := newTree(w)
	if err != nil {
		return err
	}
	server, err := fuse.Mount(home+"/mnt", root, fuse.Options{
		Name: "test", ReadOnly: mode == "read-only", Log: slog.New(slog.NewTextHandler(events, nil)),
		WatchLinks: func(changed func()) { w.steady.changed = changed },
	})
	if err != nil {
		return err
	}
	if mode == "with-child" {
		child := exec.Command("cat")
		child.Stdin = os.Stdin
		if err := child.Start(); err != nil {
			return err
		}
	}
	fmt.Println("ready")
	dismissed := make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		close(dismissed)
	}()
	select {
	case <-dismissed:
	case <-server.Done():
	}
	return server.Unmount()
}

func goClient(how, path, text string) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return err
	}
	for line := range strings.Lines(text + "\n") {
		if _, err := f.WriteString(line); err != nil {
			return err
		}
	}
	switch how {
	case "exit":
		os.Exit(0)
	case "die":
		return syscall.Kill(os.Getpid(), syscall.SIGKILL)
	}
	return f.Close()
}

// A rig is the test tree, served by another process.
type rig struct {
	testing.TB
	home   string
	server *exec.Cmd
	stdin  io.Closer
}

func mountTree(t testing.TB, mode string) *rig {
	t.Helper()
	r := &rig{TB: t, home: t.TempDir()}
	r.must(os.Mkdir(r.mnt(""), 0o700))
	r.must(os.Mkdir(r.disk(""), 0o700))
	r.server = exec.Command(r.self(), "serve", r.home, mode)
	r.server.Stderr = os.Stderr
	stdin, keepAlive, err := os.Pipe()
	r.must(err)
	defer stdin.Close()
	r.server.Stdin, r.stdin = stdin, keepAlive
	stdout, err := r.server.StdoutPipe()
	r.must(err)
	r.must(r.server.Start())
	// Killing the server ends every call that hangs on it.
	watchdog := time.AfterFunc(patience, func() { _ = r.server.Process.Kill() })
	t.Cleanup(func() {
		defer watchdog.Stop()
		if err := r.unmount(); err != nil {
			t.Errorf("the server: %v", err)
		}
		if err := fuse.ClearStale(r.mnt("")); err != nil {
			t.Error(err)
		}
	})
	if line, _ := bufio.NewReader(stdout).ReadString('\n'); line != "ready\n" {
		t.Fatal("the server did not start")
	}
	return r
}

func (r *rig) unmount() error {
	_ = r.stdin.Close()
	if r.server.ProcessState != nil {
		return nil
	}
	return r.server.Wait()
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) self() string {
	path, err := os.Executable()
	r.must(err)
	return path
}

func (r *rig) mnt(name string) string { return filepath.Join(r.home, "mnt", name) }

// disk is the folder behind live/, jail/, jail2/, frozen/ and direct/.
func (r *rig) disk(name string) string { return filepath.Join(r.home, "disk", name) }

// command runs in the mount, with $D the folder behind it and $GO a Go client.
func (r *rig) command(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	r.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.WaitDelay = r.mnt(""), patience
	cmd.Env = append(os.Environ(), "LC_ALL=C", "HOME_DIR="+r.home, "D="+r.disk(""), "GO="+r.self(), "GORACE=atexit_sleep_ms=0")
	return cmd
}

func (r *rig) run(args ...string) string {
	r.Helper()
	output, err := r.command(args...).CombinedOutput()
	if err != nil {
		r.Fatalf("%q: %v\n%s", args, err, output)
	}
	return strings.TrimSpace(string(output))
}

// expect runs a script that must succeed and print want.
func (r *rig) expect(script, want string) {
	r.Helper()
	if got := r.run("bash", "-ec", script); got != want {
		r.Errorf("%s\nprinted %q, want %q", script, got, want)
	}
}

// refuse runs a script that must fail with that error.
func (r *rig) refuse(script string, want syscall.Errno) {
	r.Helper()
	output, err := r.command("bash", "-ec", script).CombinedOutput()
	if err == nil || !strings.Contains(strings.ToLower(string(output)), want.Error()) {
		r.Errorf("%s: %v, %q; want %q", script, err, output, want.Error())
	}
}

func (r *rig) events() string {
	events, err := os.ReadFile(r.home + "/events")
	r.must(err)
	return string(events)
}

func (r *rig) count(event string) int { return strings.Count(r.events(), event) }

func (r *rig) forgetEvents() { r.must(os.Truncate(r.home+"/events", 0)) }

func (r *rig) await(event string) {
	r.Helper()
	for start := time.Now(); r.count(event) == 0; time.Sleep(2 * time.Millisecond) {
		if time.Since(start) > patience/2 {
			r.Fatalf("no %q among:\n%s", event, r.events())
		}
	}
}

// lift lets through the calls that wait for "gate".
func (r *rig) lift() { r.must(os.WriteFile(r.home+"/gate", nil, 0o600)) }
