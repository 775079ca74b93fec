package guest_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"harness/guest"
)

func script(text string) guest.Command { return guest.Command{Script: []byte(text)} }

func args(words ...string) guest.Command { return guest.Command{Args: words} }

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func testOutcomes(t *testing.T, b *box) {
	b.sh(t, `echo 'echo plain "$1"' > /tmp/plain; cp /tmp/plain /tmp/data; chmod +x /tmp/plain`)
	b.sh(t, `printf '#!/bin/sh\r\n' > /tmp/crlf; chmod +x /tmp/crlf`)
	const noInterpreter = "harness: /tmp/crlf: its interpreter or loader was not found; check its #! line, which must not end in CRLF\n"
	long := strings.Repeat("#"+strings.Repeat("x", 1022)+"\n", 2048) + "cat; echo end"
	for name, c := range map[string]struct {
		cmd  guest.Command
		want result
	}{
		"arguments":    {args("printf", "[%s]", "a b", "", "$x"), result{stdout: "[a b][][$x]"}},
		"apart":        {script("echo out; echo err >&2; exit 3"), result{"out\n", "err\n", guest.Exit{Code: 3}}},
		"merged":       {guest.Command{Script: []byte("echo 1; echo 2 >&2; echo 3"), Merge: true}, result{stdout: "1\n2\n3\n"}},
		"killed":       {script("kill -USR1 $$"), result{exit: guest.Exit{Signal: syscall.SIGUSR1}}},
		"defaults":     {script("echo $PWD $HOME; ls /proc/self/fd | xargs"), result{stdout: "/root /root\n0 1 2 3\n"}},
		"settings":     {guest.Command{Script: []byte("echo $PWD $A $HOME"), Dir: "/tmp", Env: []string{"A=1", "HOME=/x", "A=2"}}, result{stdout: "/tmp 2 /x\n"}},
		"long script":  {script(long), result{stdout: "end\n"}},
		"no #!":        {guest.Command{Args: []string{"./plain", "x"}, Dir: "/tmp"}, result{stdout: "plain x\n"}},
		"own PATH":     {guest.Command{Args: []string{"plain", "y"}, Env: []string{"PATH=/bin:/tmp"}}, result{stdout: "plain y\n"}},
		"missing":      {args("nope"), result{"", "harness: nope: not found\n", guest.Exit{Code: 127}}},
		"CRLF":         {args("/tmp/crlf"), result{"", noInterpreter, guest.Exit{Code: 127}}},
		"not runnable": {args("/tmp/data"), result{"", "harness: /tmp/data: permission denied\n", guest.Exit{Code: 126}}},
		"timeout": {
			guest.Command{Script: []byte("sleep 1000 & wait"), Timeout: 100 * time.Millisecond},
			result{exit: guest.Exit{Signal: syscall.SIGKILL, TimedOut: true}},
		},
	} {
		t.Run(name, func(t *testing.T) { equal(t, b.run(t, c.cmd), c.want) })
	}
	b.await(t, "! pidof sleep")
	equal(t, b.sh(t, "ls /run/harness/*.sh | wc -l"), "1")
}

func testRefusals(t *testing.T, b *box) {
	busy := b.start(t, guest.Command{ID: "busy", Args: []string{"sleep", "1000"}})
	for _, c := range []struct {
		cmd  guest.Command
		kind syscall.Errno
	}{
		{guest.Command{ID: "busy"}, syscall.EEXIST},
		{guest.Command{}, syscall.EINVAL},
		{guest.Command{ID: "x", Dir: "/nowhere"}, syscall.ENOENT},
		{guest.Command{ID: "x", Dir: "/etc/hosts"}, syscall.ENOTDIR},
		{guest.Command{ID: "x", Args: []string{"a\x00"}}, syscall.EINVAL},
		{guest.Command{ID: "x", Script: make([]byte, 16<<20+1)}, syscall.E2BIG},
	} {
		_, err := b.Start(within(t), c.cmd)
		failsWith(t, err, c.kind)
	}
	_, err := b.Attach(within(t), "x", 0, 0)
	failsWith(t, err, syscall.ENOENT)
	failsWith(t, b.Signal(within(t), "x", syscall.SIGTERM), syscall.ESRCH)
	check(t, b.Signal(within(t), "busy", syscall.SIGKILL))
	equal(t, finish(t, busy).exit, guest.Exit{Signal: syscall.SIGKILL})
	equal(t, b.run(t, guest.Command{ID: "busy", Args: []string{"true"}}), result{})
}

func testBackground(t *testing.T, b *box) {
	// It writes more than a pipe and the window hold, once its job has ended.
	server := `mkfifo /tmp/go; (read x < /tmp/go; head -c 2000000 /dev/zero && touch /tmp/drained; exec sleep 1000) & seq 30000`
	r := b.run(t, guest.Command{ID: "server", Script: []byte(server)})
	equal(t, r.stdout, sequence(30000))
	b.sh(t, "echo > /tmp/go")
	b.await(t, "[ -e /tmp/drained ]")
	check(t, b.Signal(within(t), "server", syscall.SIGTERM))
	b.await(t, "! pidof sleep")
	failsWith(t, b.Signal(within(t), "server", syscall.SIGTERM), syscall.ESRCH)

	flood := b.run(t, guest.Command{ID: "flood", Script: []byte("cat /dev/zero & usleep 50000; echo done >&2")})
	equal(t, flood.stderr, "done\n")
	check(t, b.Signal(within(t), "flood", syscall.SIGKILL))
	b.await(t, "! pidof cat")
}

func sequence(last int) string {
	var text strings.Builder
	for n := 1; n <= last; n++ {
		fmt.Fprintln(&text, n)
	}
	return text.String()
}

func testSignals(t *testing.T, b *box) {
	job := b.start(t, guest.Command{ID: "trap", Script: []byte(`trap 'echo caught; exit 7' TERM; setsid sleep 1000 & wait`)})
	defer b.Release("trap")
	b.await(t, "pidof sleep")
	check(t, b.Signal(within(t), "trap", syscall.SIGTERM))
	r := finish(t, job)
	equal(t, r.stdout, "caught\n")
	equal(t, r.exit, guest.Exit{Code: 7})
	b.await(t, "! pidof sleep")
	equal(t, b.sh(t, "sed -n 's/^Sig\\(Blk\\|Ign\\):.//p' /proc/self/status | tr -d '0\n'"), "")
}

// testSignalMeetsFork has so many cgroups that the job forks while its processes are listed.
func testSignalMeetsFork(t *testing.T, b *box) {
	const forker = `cd /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup); mkdir $(seq 200 | sed s/^/maze/)
		echo forking; for i in $(seq 300); do sleep 1000 & done; wait`
	screen := watch(b.start(t, guest.Command{ID: "forker", Script: []byte(forker)}))
	defer b.Release("forker")
	screen.expect(t, "forking")
	check(t, b.Signal(within(t), "forker", syscall.SIGTERM))
	equal(t, screen.end(t), guest.Exit{Signal: syscall.SIGTERM})
	b.sh(t, "rmdir /sys/fs/cgroup/harness/*/maze*")
	b.await(t, "! pidof sleep")
}

func send(t testing.TB, job *guest.Job, data []byte) {
	if _, err := job.Write(data); err != nil {
		t.Error(err)
	}
	if err := job.CloseInput(); err != nil {
		t.Error(err)
	}
}

func testInput(t *testing.T, b *box) {
	data := noise(3 << 20)
	job := b.start(t, guest.Command{ID: "cat", Args: []string{"cat"}, Stdin: true})
	defer b.Release("cat")
	var sending sync.WaitGroup
	defer sending.Wait()
	sending.Go(func() { send(t, job, data) })
	equal(t, finish(t, job).stdout == string(data), true)
}

func testUnreadInput(t *testing.T, b *box) {
	job := b.start(t, guest.Command{ID: "deaf", Script: []byte("sleep 0.3; echo spoke; exec sleep 1000"), Stdin: true})
	defer b.Release("deaf")
	written := make(chan error)
	go func() {
		_, err := job.Write(make([]byte, 8<<20))
		written <- err
	}()
	screen := watch(job)
	screen.expect(t, "spoke")
	check(t, job.Resize(guest.Size{Cols: 1, Rows: 1}))
	check(t, b.Signal(within(t), "deaf", syscall.SIGINT))
	equal(t, screen.end(t), guest.Exit{Signal: syscall.SIGINT})
	failsWith(t, <-written, syscall.EPIPE)
}

// A screen is a job's output, taken as the test asks for it.
type screen struct {
	output io.Reader
	unread []byte
	exit   guest.Exit
}

func watch(job *guest.Job) *screen {
	r, w := io.Pipe()
	s := &screen{output: r}
	go func() {
		var err error
		s.exit, err = job.Copy(w, w)
		w.CloseWithError(err)
	}()
	return s
}

func (s *screen) expect(t testing.TB, text string) {
	t.Helper()
	for buf := make([]byte, 4096); ; {
		if _, rest, found := bytes.Cut(s.unread, []byte(text)); found {
			s.unread = rest
			return
		}
		n, err := s.output.Read(buf)
		if err != nil {
			t.Fatalf("%v before %q, after %q", err, text, s.unread)
		}
		s.unread = append(s.unread, buf[:n]...)
	}
}

func (s *screen) end(t testing.TB) guest.Exit {
	t.Helper()
	_, err := io.Copy(io.Discard, s.output)
	check(t, err)
	return s.exit
}

func testTerminal(t *testing.T, b *box) {
	job := b.start(t, guest.Command{ID: "pty", Terminal: &guest.Size{Cols: 100, Rows: 30}, Timeout: patience})
	defer b.Release("pty")
	screen := watch(job)
	typeKeys := func(keys string) {
		_, err := io.WriteString(job, keys)
		check(t, err)
	}
	typeKeys("echo $0 $(stty size </dev/tty) $TERM\n")
	screen.expect(t, "sh 30 100 xterm-256color\r\n")
	check(t, job.Resize(guest.Size{Cols: 90, Rows: 20}))
	typeKeys("until [ \"$(stty size)\" = '20 90' ]; do :; done; echo re''sized; sleep 1000\n")
	screen.expect(t, "resized\r\n")
	b.await(t, "pidof sleep")
	typeKeys("\x03")
	b.await(t, "! pidof sleep")
	typeKeys("exit 4\n")
	equal(t, screen.end(t), guest.Exit{Code: 4})

	size := &guest.Size{Cols: 80, Rows: 24}
	all := b.run(t, guest.Command{Args: []string{"seq", "5000"}, Terminal: size})
	equal(t, all.stdout == strings.ReplaceAll(sequence(5000), "\n", "\r\n"), true)
	missing := b.run(t, guest.Command{Args: []string{"nope"}, Terminal: size})
	equal(t, missing, result{"harness: nope: not found\r\n", "", guest.Exit{Code: 127}})
}

func testManyJobs(t *testing.T, b *box) {
	// Idle cgroups keep two descriptors each, so those are not counted. Nor is
	// number 3, which go-fuse fills with a pipe to keep it out of use.
	const open = "ls -l /proc/1/fd | grep -v ' 3 -> ' | grep -c -e pipe: -e ptmx -e /pts/"
	var jobs sync.WaitGroup
	for n := range 30 {
		jobs.Go(func() {
			id := fmt.Sprint("many-", n)
			defer b.Release(id)
			var stdout bytes.Buffer
			job, err := b.Start(within(t), guest.Command{ID: id, Args: []string{"echo", id}, Stdin: true})
			if err == nil {
				_, err = job.Copy(&stdout, &stdout)
			}
			if err != nil || stdout.String() != id+"\n" {
				t.Errorf("%s wrote %q: %v", id, &stdout, err)
			}
		})
	}
	jobs.Wait()
	b.await(t, "[ $("+open+") = 4 ]") // both ends of this job's own two pipes
	equal(t, fmt.Sprint(b.wake(t, "box")), "[]")
}
