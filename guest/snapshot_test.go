package guest_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"harness/guest"
)

// A quota takes whole writes until it has enough.
type quota struct {
	bytes.Buffer
	enough int
}

func (q *quota) Write(p []byte) (int, error) {
	if q.Len() >= q.enough {
		return 0, syscall.ENOSPC
	}
	return q.Buffer.Write(p)
}

func testAttachAnew(t *testing.T, b *box) {
	data := noise(2 << 20)
	b.start(t, guest.Command{ID: "ended", Script: []byte("echo first; echo second >&2; exit 5")})
	job := b.start(t, guest.Command{ID: "cat", Args: []string{"cat"}, Stdin: true})
	// The releases of earlier jobs go with any call.
	check(t, b.Signal(within(t), "cat", 0))
	var got quota
	for ended := false; !ended; {
		var sending sync.WaitGroup
		sending.Go(func() {
			if _, err := job.Write(data[job.InputOffset():]); err == nil {
				_ = job.CloseInput() // if this is lost, the next round repeats it
			}
		})
		got.enough += 300 << 10
		_, err := job.Copy(&got, io.Discard)
		if ended = err == nil; !ended {
			failsWith(t, err, syscall.ENOSPC)
		}
		b.connect(t)
		sending.Wait()
		equal(t, fmt.Sprint(b.wake(t, "box")), "[cat ended]")
		job, err = b.Attach(within(t), "cat", int64(got.Len()), 0)
		check(t, err)
	}
	equal(t, bytes.Equal(got.Bytes(), data), true)
	equal(t, finish(t, job), result{})

	job, err := b.Attach(within(t), "ended", 2, 3)
	check(t, err)
	equal(t, finish(t, job), result{"rst\n", "ond\n", guest.Exit{Code: 5}})
	b.Release("cat")
	b.Release("ended")

	// Released with no host attached, it must not block on its output.
	b.start(t, guest.Command{ID: "loud", Script: []byte("head -c 2000000 /dev/zero; touch /tmp/loud")})
	check(t, b.Signal(within(t), "loud", 0))
	b.connect(t)
	b.Release("loud")
	b.await(t, "[ -e /tmp/loud ]")
	equal(t, fmt.Sprint(b.wake(t, "box")), "[]")
}

// testContinueUnderLoad cuts the link while both directions are full, and now
// and then moves the guest to a new VMM.
func testContinueUnderLoad(t *testing.T, b *box) {
	data := noise(12 << 20)
	job := b.start(t, guest.Command{ID: "cat", Args: []string{"cat"}, Stdin: true})
	defer b.Release("cat")
	var sending sync.WaitGroup
	defer sending.Wait()
	sending.Go(func() { send(t, job, data) })
	screen := watch(job)
	got := make([]byte, 1<<20)
	for round := range len(data) / len(got) {
		_, err := io.ReadFull(screen.output, got)
		check(t, err)
		equal(t, bytes.Equal(got, data[round*len(got):][:len(got)]), true)
		if round%2 == 0 {
			b.Suspend()
		}
		if round == 2 || round == 5 {
			b.restore(t, b.save(t))
		}
		check(t, b.Continue(within(t), b.vm.Dial))
	}
	equal(t, screen.end(t), guest.Exit{})
}

func testFreeze(t *testing.T, b *box) {
	b.run(t, guest.Command{ID: "writer", Script: []byte("echo kept > /kept; while :; do echo x >> /tmp/churn; done &")})
	check(t, b.Freeze(within(t)))
	equal(t, b.readCleanDisk(t, "/kept"), "kept\n")

	_, err := b.Start(briefly(t, 200*time.Millisecond), guest.Command{ID: "dropped", Args: []string{"touch", "/tmp/dropped"}})
	equal(t, errors.Is(err, context.DeadlineExceeded), true)
	failsWith(t, b.Signal(within(t), "dropped", 0), syscall.ESRCH)
	started := make(chan error, 1)
	var waiting *guest.Job
	go func() {
		var err error
		waiting, err = b.Start(within(t), guest.Command{ID: "waiting", Args: []string{"echo", "ran"}})
		started <- err
	}()
	select {
	case err := <-started:
		t.Fatalf("Start returned in a frozen guest: %v", err)
	case <-time.After(200 * time.Millisecond):
	}
	check(t, b.Thaw(within(t)))
	check(t, <-started)
	equal(t, finish(t, waiting).stdout, "ran\n")
	b.Release("waiting")
	b.sh(t, "[ ! -e /tmp/dropped ] && rm /tmp/churn")
	b.await(t, "[ -s /tmp/churn ]")
	check(t, b.Signal(within(t), "writer", syscall.SIGKILL))
}

func testLateFreeze(t *testing.T, b *box) {
	b.Suspend()
	equal(t, errors.Is(b.Freeze(briefly(t, 20*time.Millisecond)), context.DeadlineExceeded), true)
	check(t, b.Continue(within(t), b.vm.Dial))
	b.sh(t, "touch /tmp/late")

	// A writer to a disk that a job has frozen can't be stopped.
	b.sh(t, "fsfreeze --freeze /; touch /tmp/stuck &")
	b.await(t, "grep -q 'State:.D' /proc/$(pidof touch)/status")
	equal(t, errors.Is(b.Freeze(briefly(t, 200*time.Millisecond)), context.DeadlineExceeded), true)
	b.sh(t, "fsfreeze --unfreeze /")
	b.await(t, "[ -e /tmp/stuck ]")
}

func testDesertedFreeze(t *testing.T, b *box) {
	check(t, b.Freeze(within(t)))
	b.connect(t)
	b.sh(t, "touch /tmp/deserted")
}

func testRestore(t *testing.T, b *box) {
	b.sh(t, "mkfifo /run/go; date -s 2001-01-01")
	const report = "read x < /run/go; hostname; date +%s; head -c 16 /dev/urandom | md5sum"
	b.start(t, guest.Command{ID: "witness", Script: []byte(report)})
	check(t, b.Freeze(within(t)))
	state := b.save(t)

	drawn := map[string]bool{}
	for _, name := range []string{"one", "two"} {
		b.restore(t, state)
		b.connect(t)
		_, err := b.Start(briefly(t, 300*time.Millisecond), guest.Command{ID: "early", Args: []string{"true"}})
		equal(t, errors.Is(err, context.DeadlineExceeded), true)
		failsWith(t, b.Signal(within(t), "early", 0), syscall.ESRCH)
		before := time.Now().Unix()
		equal(t, fmt.Sprint(b.wake(t, name)), "[witness]")
		job, err := b.Attach(within(t), "witness", 0, 0)
		check(t, err)
		b.sh(t, "echo > /run/go")

		var hostname, clock, random string
		_, err = fmt.Sscan(finish(t, job).stdout, &hostname, &clock, &random)
		check(t, err)
		equal(t, hostname, name)
		equal(t, b.sh(t, "hostname -i"), "127.0.1.1")
		if now, _ := strconv.ParseInt(clock, 10, 64); now < before || now > time.Now().Unix() {
			t.Fatalf("the guest's clock read %s, soon after %d", clock, before)
		}
		drawn[random] = true
	}
	equal(t, len(drawn), 2)
}
