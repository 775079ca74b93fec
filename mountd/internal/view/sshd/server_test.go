package sshd_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"harness/fs/local"
	"harness/mountd/internal/feature/sshkey"
	"harness/mountd/internal/view/sshd"
)

// A rig is a server on loopback, and a folder set up for OpenSSH's clients.
type rig struct {
	t                      *testing.T
	guest, client, address string
	keys                   *sshkey.Keys
	hostKey, userKey       ssh.Signer
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	home := t.TempDir()
	r := &rig{t: t, guest: t.TempDir(), client: t.TempDir(), keys: &sshkey.Keys{Path: home + "/keys"}}
	r.hostKey, r.userKey = must(sshkey.HostKey(home+"/host")), must(sshkey.HostKey(r.client+"/id"))
	must(r.keys.Add(ssh.MarshalAuthorizedKey(r.userKey.PublicKey())))
	check(os.Mkdir(r.guest+"/root", 0o755))
	root := must(local.Open(r.guest))
	server := &sshd.Server{
		HostKey:   r.hostKey,
		Authorize: func(_ string, key ssh.PublicKey) bool { return has(r.keys, key) },
		Guest: func(user string) (sshd.Guest, error) {
			if user != "box" {
				return nil, fmt.Errorf("there is no sandbox named %s", user)
			}
			return localGuest{r.guest, root}, nil
		},
	}
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	r.address = listener.Addr().String()
	var serving sync.WaitGroup
	serving.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			serving.Go(func() { _ = server.Serve(t.Context(), conn) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		serving.Wait()
		_ = root.Close()
	})
	check(os.WriteFile(r.client+"/known", []byte(knownhosts.Line([]string{r.address}, r.hostKey.PublicKey())+"\n"), 0o600))
	check(os.WriteFile(r.client+"/config", fmt.Appendf(nil,
		"HostName 127.0.0.1\nPort %d\nUser box\nIdentityFile %s/id\nIdentitiesOnly yes\nIdentityAgent none\n"+
			"UserKnownHostsFile %[2]s/known\nStrictHostKeyChecking yes\nBatchMode yes\n",
		listener.Addr().(*net.TCPAddr).Port, r.client), 0o600))
	return r
}

func (r *rig) run(stdin, program string, args ...string) (stdout, stderr string, code int) {
	ctx, cancel := context.WithTimeout(r.t.Context(), 2*time.Minute)
	defer cancel()
	var out, errOut bytes.Buffer
	cmd := exec.CommandContext(ctx, program, append([]string{"-F", r.client + "/config"}, args...)...)
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = r.client, strings.NewReader(stdin), &out, &errOut
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		r.t.Fatal(err)
	}
	return out.String(), errOut.String(), cmd.ProcessState.ExitCode()
}

func (r *rig) succeed(stdin, program string, args ...string) string {
	r.t.Helper()
	stdout, stderr, code := r.run(stdin, program, args...)
	if code != 0 {
		r.t.Fatalf("%s %q: exit %d\n%s%s", program, args, code, stdout, stderr)
	}
	return stdout
}

func (r *rig) fail(want, stdin, program string, args ...string) {
	r.t.Helper()
	if _, stderr, code := r.run(stdin, program, args...); code == 0 || !strings.Contains(stderr, want) {
		r.t.Errorf("%s %q: exit %d and %q, want a failure with %q", program, args, code, stderr, want)
	}
}

func (r *rig) dial() *ssh.Client {
	client := must(ssh.Dial("tcp", r.address, &ssh.ClientConfig{
		User: "box", Auth: []ssh.AuthMethod{ssh.PublicKeys(r.userKey)}, HostKeyCallback: ssh.FixedHostKey(r.hostKey.PublicKey()),
	}))
	r.t.Cleanup(func() { _ = client.Close() })
	return client
}

func noise(size int) []byte {
	data := make([]byte, size)
	must(rand.Read(data))
	return data
}

func TestCommands(t *testing.T) {
	r := newRig(t)
	stdout, stderr, code := r.run("in\n", "ssh", "-o", "SetEnv=COLOUR=red", "guest", "cat; echo $COLOUR >&2; exit 7")
	if stdout != "in\n" || stderr != "red\n" || code != 7 {
		t.Errorf("got %q, %q, exit %d", stdout, stderr, code)
	}
	if data := string(noise(5 << 20)); r.succeed(data, "ssh", "guest", "cat") != data {
		t.Error("cat changed the data")
	}
	if out := r.succeed("tty; exit\n", "ssh", "-tt", "guest"); !strings.Contains(out, "/dev/pts/") {
		t.Errorf("the shell has no terminal: %q", out)
	}
	r.fail("the sandbox is stopped", "", "ssh", "guest", "unstartable")
	r.fail("no sandbox named other", "", "ssh", "other@guest", "true")
	r.fail("subsystem request failed", "", "ssh", "-s", "guest", "other")
}

func TestOnlyRegisteredKeysLogIn(t *testing.T) {
	r := newRig(t)
	r.succeed("", "ssh", "guest", "true")
	check(r.keys.Remove(ssh.FingerprintSHA256(r.userKey.PublicKey())))
	r.fail("Permission denied (publickey)", "", "ssh", "guest", "true")
}

func TestResizeAndSignal(t *testing.T) {
	session := must(newRig(t).dial().NewSession())
	check(session.RequestPty("vt100", 30, 100, nil))
	input, output := must(session.StdinPipe()), bufio.NewReader(must(session.StdoutPipe()))
	check(session.Start("stty -echo; echo $TERM $(stty size); read _; stty size; exec sleep 600"))
	if line := must(output.ReadString('\n')); line != "vt100 30 100\r\n" {
		t.Errorf("at first: %q", line)
	}
	// Waiting for the reply puts the resize before the input.
	must(session.SendRequest("window-change", true, ssh.Marshal(struct{ Cols, Rows, Width, Height uint32 }{120, 50, 0, 0})))
	must(input.Write([]byte("\n")))
	if line := must(output.ReadString('\n')); line != "50 120\r\n" {
		t.Errorf("after the resize: %q", line)
	}
	check(session.Signal(ssh.SIGTERM))
	var exit *ssh.ExitError
	if err := session.Wait(); !errors.As(err, &exit) || exit.Signal() != "TERM" {
		t.Errorf("ended with %v", err)
	}
}

func TestLeavingEndsTheProcess(t *testing.T) {
	client := newRig(t).dial()
	session := must(client.NewSession())
	output := must(session.StdoutPipe())
	check(session.Start("echo $$; exec sleep 600"))
	var pid int
	must(fmt.Fscan(output, &pid))
	_ = client.Close()
	for deadline := time.Now().Add(time.Minute); syscall.Kill(pid, 0) == nil; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the process still runs")
		}
	}
}

func TestForwarding(t *testing.T) {
	r := newRig(t)
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go func() {
		conn := must(listener.Accept())
		defer conn.Close()
		_, _ = conn.Write(bytes.ToUpper(must(io.ReadAll(conn))))
	}()
	if out := r.succeed("hello", "ssh", "-W", listener.Addr().String(), "guest"); out != "HELLO" {
		t.Errorf("got %q", out)
	}
	check(listener.Close())
	r.fail("connection refused", "", "ssh", "-W", listener.Addr().String(), "guest")
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	r.fail("own ports", "", "ssh", "-W", "elsewhere.test:"+port, "guest")
	r.fail("forwarding failed", "", "ssh", "-o", "ExitOnForwardFailure=yes", "-R", "0:localhost:"+port, "guest", "true")
}

func TestKeys(t *testing.T) {
	dir := t.TempDir()
	key := must(sshkey.HostKey(dir + "/a/key")).PublicKey()
	line := strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
	if again := must(sshkey.HostKey(dir + "/a/key")).PublicKey(); !bytes.Equal(again.Marshal(), key.Marshal()) {
		t.Error("the host key changed")
	}
	keys := &sshkey.Keys{Path: filepath.Join(dir, "keys")}
	for _, bad := range []string{"", "nonsense", `command="x" ` + line, line + "\n" + line, string(must(os.ReadFile(dir + "/a/key")))} {
		if _, err := keys.Add([]byte(bad)); !errors.Is(err, syscall.EINVAL) {
			t.Errorf("Add(%q) = %v", bad, err)
		}
	}
	must(keys.Add([]byte(line + " old")))
	added := must(keys.Add([]byte(line + " me@laptop\n")))
	if list := must(keys.List()); len(list) != 1 || list[0] != added || added.Comment != "me@laptop" || !has(keys, key) {
		t.Errorf("List = %v", list)
	}
	check(keys.Remove(added.Fingerprint))
	if err := keys.Remove(added.Fingerprint); !errors.Is(err, syscall.ENOENT) || has(keys, key) {
		t.Errorf("a second Remove = %v", err)
	}
}

func has(keys *sshkey.Keys, key ssh.PublicKey) bool {
	_, found := keys.Find(key)
	return found
}
