package conformance

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"sync/atomic"

	"harness/guest"
)

// diskLoad writes, syncs and reads back until it is told to stop.
const diskLoad = `
while [ ! -e /stop ]; do
	head -c 262144 /dev/urandom >/dev/shm/block
	dd if=/dev/shm/block of=/block bs=65536 conv=fsync 2>/dev/null
	dd if=/block bs=65536 iflag=direct 2>/dev/null | cmp - /dev/shm/block
done`

// A load keeps a guest's disk busy, and its link in both directions, and
// checks every byte that comes back.
type load struct {
	disk         *guest.Job
	stopping     atomic.Bool
	sent, echoed atomic.Int64
	expected     io.Reader
	results      chan error
}

func startLoad(v *vm) *load {
	v.t.Helper()
	var seed [32]byte
	l := &load{disk: v.start(diskLoad, false), expected: rand.NewChaCha8(seed), results: make(chan error, 2)}
	echo := v.start("exec cat", true)
	go func() { l.results <- l.feed(echo, rand.NewChaCha8(seed)) }()
	go func() {
		exit, err := echo.Copy(l, io.Discard)
		if err == nil && exit != (guest.Exit{}) {
			err = fmt.Errorf("cat ended with %+v", exit)
		}
		l.results <- err
	}()
	return l
}

func (l *load) feed(echo *guest.Job, source *rand.ChaCha8) error {
	block := make([]byte, 64<<10)
	for !l.stopping.Load() {
		_, _ = source.Read(block)
		if _, err := echo.Write(block); err != nil {
			return err
		}
		l.sent.Add(int64(len(block)))
	}
	return echo.CloseInput()
}

func (l *load) Write(p []byte) (int, error) {
	want := make([]byte, len(p))
	if _, err := io.ReadFull(l.expected, want); err != nil || !bytes.Equal(p, want) {
		return 0, errors.Join(err, fmt.Errorf("the echo differs after %d bytes", l.echoed.Load()))
	}
	l.echoed.Add(int64(len(p)))
	return len(p), nil
}

func (l *load) awaitProgress(v *vm) {
	v.t.Helper()
	echoed, syncs := l.echoed.Load(), v.disk.syncs.Load()
	v.await("the disk and the link to be used", func() bool {
		if len(l.results) > 0 {
			v.t.Fatalf("the echo ended early: %v", <-l.results)
		}
		return l.echoed.Load() > echoed+256<<10 && v.disk.syncs.Load() > syncs
	})
}

func (l *load) stop(v *vm) {
	v.t.Helper()
	l.stopping.Store(true)
	must(v.t, <-l.results)
	must(v.t, <-l.results)
	if sent, echoed := l.sent.Load(), l.echoed.Load(); sent != echoed {
		v.t.Errorf("%d bytes were sent and %d came back", sent, echoed)
	}
	v.sh("touch /stop")
	v.finish(l.disk)
}
