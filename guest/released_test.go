package guest_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"harness/guest"
)

var recordInit = flag.String("record-init", "", "write testdata/inits/`NAME`.txt anew, from a real guest")

// TestReleasedInits plays back what each released init said in a real guest.
// The host must understand it, and say what that init was known to understand.
func TestReleasedInits(t *testing.T) {
	if *recordInit != "" {
		record(t, filepath.Join("testdata/inits", *recordInit+".txt"))
	}
	paths, err := filepath.Glob("testdata/inits/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("there is no recording in testdata/inits: %v", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			script := readRemarks(t, path)
			hostEnd, guestEnd := net.Pipe()
			ctx, cancel := context.WithCancel(within(t))
			played := make(chan error, 1)
			go func() {
				err := playBack(ctx, guestEnd, script)
				if played <- err; err != nil {
					cancel()
				}
			}()
			defer func() {
				if t.Failed() {
					cancel()
				}
				if err := <-played; err != nil {
					t.Error(err)
				}
			}()
			converse(ctx, t, func(context.Context) (net.Conn, error) { return hostEnd, nil })
		})
	}
}

// converse is what every recording holds. A later feature gets a conversation of its own.
func converse(ctx context.Context, t *testing.T, dial guest.Dialer) {
	c, err := guest.Connect(ctx, dial)
	check(t, err)
	t.Cleanup(func() { _ = c.Close() })
	context.AfterFunc(ctx, func() { _ = c.Close() })
	start := func(cmd guest.Command) *guest.Job {
		job, err := c.Start(ctx, cmd)
		check(t, err)
		return job
	}
	equal(t, slices.Contains(c.Init().Features, "jobs"), true)
	check(t, c.PutFile(ctx, "note", []byte("placed ")))
	_, err = c.Wake(ctx, "old")
	check(t, err)

	job := start(guest.Command{ID: "script", Env: []string{"WORD=env"}, Dir: "/tmp", Stdin: true, Timeout: patience,
		Script: []byte("cat " + guest.FilesDir + "/note -; echo $(hostname) $WORD $PWD >&2; exit 3")})
	_, err = io.WriteString(job, "input")
	check(t, err)
	check(t, job.CloseInput())
	equal(t, finish(t, job), result{"placed input", "old env /tmp\n", guest.Exit{Code: 3}})

	job = start(guest.Command{ID: "terminal", Terminal: &guest.Size{Cols: 80, Rows: 24},
		Script: []byte(`until [ "$(stty size)" = "30 100" ]; do sleep 0.1; done; echo sized`)})
	check(t, job.Resize(guest.Size{Cols: 100, Rows: 30}))
	equal(t, finish(t, job), result{stdout: "sized\r\n"})
	c.Release("script")
	c.Release("terminal")

	start(guest.Command{ID: "sleeper", Args: []string{"sleep", "1000"}, Merge: true})
	check(t, c.Freeze(ctx))
	check(t, c.Thaw(ctx))
	check(t, c.Freeze(ctx))
	held, err := c.Wake(ctx, "older")
	check(t, err)
	equal(t, strings.Join(held, " "), "sleeper")
	job, err = c.Attach(ctx, "sleeper", 0, 0)
	check(t, err)
	check(t, c.Signal(ctx, "sleeper", syscall.SIGTERM))
	equal(t, finish(t, job), result{exit: guest.Exit{Signal: syscall.SIGTERM}})

	failsWith(t, c.Signal(ctx, "nobody", 0), syscall.ESRCH)
	_, err = c.Dial(ctx, 81)
	failsWith(t, err, syscall.ECONNREFUSED)
	check(t, c.Shutdown(ctx))
}

func readRemarks(t *testing.T, path string) (script []remark) {
	text, err := os.ReadFile(path)
	check(t, err)
	for line := range strings.Lines(string(text)) {
		var r remark
		_, err := fmt.Sscanf(line, remarkFormat, &r.who, &r.stream, &r.message)
		check(t, err)
		script = append(script, r)
	}
	return script
}

func playBack(ctx context.Context, conn net.Conn, script []remark) error {
	hello := make([]byte, helloLength)
	if _, err := io.ReadFull(conn, hello); err != nil || !bytes.HasSuffix(hello, []byte("\x01"+helloEnd)) {
		return fmt.Errorf("the host's hello is %q: %w", hello, err)
	}
	nonce, heard := hello[16:32], make(chan remark, 1000)
	if _, err := conn.Write(slices.Concat(nonce, script[0].message)); err != nil {
		return err
	}
	var received atomic.Uint32
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	go func() {
		host, buffer := newListener("host"), make([]byte, 4096)
		for {
			n, readErr := conn.Read(buffer)
			remarks, err := host.hear(buffer[:n], nonce)
			received.Store(host.received)
			for _, r := range slices.DeleteFunc(remarks, remark.incidental) {
				heard <- r
			}
			if err != nil {
				fail(err)
			}
			if readErr != nil {
				return
			}
		}
	}()
	var sent uint32
	early := map[uint32][]remark{} // streams may overtake each other
	for _, want := range script[1:] {
		if want.who == "guest" {
			if _, err := conn.Write(want.frame(sent, received.Load(), nonce)); err != nil {
				return err
			}
			sent++
			continue
		}
		for len(early[want.stream]) == 0 {
			select {
			case r := <-heard:
				early[r.stream] = append(early[r.stream], r)
			case <-ctx.Done():
				return fmt.Errorf("%w, while the init waited for %s", context.Cause(ctx), want)
			}
		}
		if got := early[want.stream][0]; !bytes.HasPrefix(got.gist(), want.gist()) {
			return fmt.Errorf("init expects\n%sand got\n%s", want, got)
		}
		early[want.stream] = early[want.stream][1:]
	}
	return nil
}

// A tap notes what passes on a connection. It hides the guest's memory from the
// link, so that all of it does pass there.
type tap struct {
	net.Conn
	t *testing.T

	mu           sync.Mutex
	nonce, stale []byte
	host, guest  *listener
	remarks      []remark
}

func (tp *tap) Write(p []byte) (int, error) {
	tp.mu.Lock()
	if tp.nonce == nil {
		tp.nonce = bytes.Clone(p[16:32])
	} else {
		tp.note(tp.host, p)
	}
	tp.mu.Unlock()
	return tp.Conn.Write(p)
}

func (tp *tap) Read(p []byte) (int, error) {
	n, err := tp.Conn.Read(p)
	tp.mu.Lock()
	defer tp.mu.Unlock()
	if tp.remarks != nil {
		tp.note(tp.guest, p[:n])
		return n, err
	}
	tp.stale = append(tp.stale, p[:n]...)
	if at := bytes.Index(tp.stale, tp.nonce); at >= 0 && len(tp.stale) >= at+welcomeLength {
		if end := at + welcomeLength + int(binary.LittleEndian.Uint16(tp.stale[at+22:])); len(tp.stale) >= end {
			tp.remarks = []remark{{"guest", 0, tp.stale[at+len(tp.nonce) : end]}}
			tp.note(tp.guest, tp.stale[end:])
		}
	}
	return n, err
}

func (tp *tap) note(l *listener, p []byte) {
	remarks, err := l.hear(p, tp.nonce)
	if err != nil {
		tp.t.Error(err)
	}
	tp.remarks = append(tp.remarks, slices.DeleteFunc(remarks, remark.incidental)...)
}

func record(t *testing.T, path string) {
	b := boot(t)
	check(t, b.Close())
	b.Client = nil
	var last *tap
	converse(within(t), t, func(ctx context.Context) (net.Conn, error) {
		conn, err := b.vm.Dial(ctx)
		last = &tap{Conn: conn, t: t, host: newListener("host"), guest: newListener("guest")}
		return last, err
	})
	last.mu.Lock()
	defer last.mu.Unlock()
	var text strings.Builder
	for _, r := range last.remarks {
		text.WriteString(r.String())
	}
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, []byte(text.String()), 0o644))
}
