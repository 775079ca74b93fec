package launch

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

const (
	standInFlag = "--stand-in"
	daemonFlag  = "--daemon"
)

// The test binary also plays the VMM and the daemon.
func TestMain(m *testing.M) {
	Run()
	switch {
	case len(os.Args) > 1 && os.Args[1] == standInFlag:
		for _, step := range os.Args[2:] {
			verb, object, _ := strings.Cut(step, " ")
			fmt.Printf("%s: %t\n", step, attempt(verb, object) == nil)
		}
	case len(os.Args) > 1 && os.Args[1] == daemonFlag:
		level, _ := strconv.Atoi(os.Args[2])
		p, err := start(Spec{Binary: "sleep", Args: []string{"600"}, Dir: os.Args[3]}, isolation(level))
		if err != nil {
			panic(err)
		}
		fmt.Println(p.Pid())
		<-p.Done()
	case len(os.Args) > 1 && os.Args[1] == watchedFlag:
		if err := launchWatched(os.Args[2], os.Args[3]); err != nil {
			panic(err)
		}
	default:
		os.Exit(m.Run())
	}
}

func attempt(verb, object string) error {
	closed := func(c io.Closer, err error) error {
		if err == nil {
			c.Close()
		}
		return err
	}
	number, _ := strconv.Atoi(object)
	switch verb {
	case "read":
		return closed(os.Open(object))
	case "write":
		return closed(os.OpenFile(object, os.O_WRONLY, 0))
	case "create":
		return closed(os.Create(object))
	case "mapped":
		return attemptOnMapped(object)
	case "link":
		return os.Symlink("/", object)
	case "chmod":
		return os.Chmod(object, 0o666)
	case "unix", "tcp", "udp":
		return closed(net.Dial(verb, object))
	case "signal":
		return unix.Kill(number, 0)
	case "spawn":
		return exec.Command(os.Args[0], standInFlag).Run()
	case "serve":
		listener, err := net.Listen("unix", object)
		if err != nil {
			return err
		}
		conn, err := listener.Accept()
		if err == nil {
			_, err = conn.Write([]byte("hello"))
		}
		return err
	}
	panic(verb)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func self(t *testing.T) string {
	t.Helper()
	path, err := os.Executable()
	must(t, err)
	return path
}

// eachIsolation runs a test at every level that this host gives this user.
func eachIsolation(t *testing.T, test func(*testing.T, isolation)) {
	_, err := hostIsolation()
	must(t, err)
	for _, level := range candidates() {
		if err := try(level); err != nil {
			t.Logf("not at level %d: %v", level, err)
			continue
		}
		t.Run(fmt.Sprint("level", level), func(t *testing.T) { test(t, level) })
	}
}

func launched(t *testing.T, spec Spec, level isolation) *Process {
	t.Helper()
	p, err := start(spec, level)
	must(t, err)
	t.Cleanup(p.Kill)
	return p
}

func awaitEnd(t *testing.T, p *Process) {
	t.Helper()
	select {
	case <-p.Done():
	case <-time.After(2 * time.Minute):
		t.Fatal("the process goes on")
	}
}

// TestAsOrdinaryUser has root run all the other tests again as nobody.
func TestAsOrdinaryUser(t *testing.T) {
	if os.Geteuid() != 0 {
		if level, err := hostIsolation(); err != nil || level == ownUID {
			t.Errorf("an ordinary user got level %d, %v", level, err)
		}
		return
	}
	dir, err := os.MkdirTemp("", "launch-test-")
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	must(t, os.Chmod(dir, 0o755))
	program, err := os.ReadFile(self(t))
	must(t, err)
	must(t, os.WriteFile(dir+"/test", program, 0o700))
	must(t, os.Chmod(dir+"/test", 0o755))
	cmd := exec.CommandContext(t.Context(), dir+"/test", "-test.v")
	cmd.Dir, cmd.Env = dir, []string{"PATH=/usr/bin:/bin"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	out, err := cmd.CombinedOutput()
	t.Logf("%s", out)
	must(t, err)
}
