package pid1

import (
	"bytes"
	"encoding/binary"
	"errors"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"harness/guest/internal/protocol"
)

// A frozen guest thaws itself after this many seconds with no host. They are
// counted one by one, since the clock may jump when a paused guest resumes.
const desertedSeconds = 10

// A machine carries out, in order, the requests that concern the whole guest.
type machine struct {
	jobs    *jobTable
	heard   atomic.Bool // the host has shown that it is there
	orders  chan order
	provide func(wake *protocol.Request) (lacks []string)

	// Opened at boot, because jobs may delete or cover any path.
	root, random int

	frozen, diskFrozen, halted bool
}

type order struct {
	kind    protocol.Kind
	request protocol.Request
	reply   func(*protocol.Reply)
}

func newMachine(jobs *jobTable, provide func(*protocol.Request) []string) (*machine, error) {
	root, rootErr := unix.Open("/", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	random, randomErr := unix.Open("/dev/urandom", unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err := errors.Join(rootErr, randomErr); err != nil {
		return nil, failed("open / and /dev/urandom", err)
	}
	m := &machine{jobs: jobs, provide: provide, orders: make(chan order, 64), root: root, random: random}
	go func() {
		for o := <-m.orders; ; o = m.orderAfter(o) {
			m.carryOut(o)
		}
	}()
	return m, nil
}

func (m *machine) submit(kind protocol.Kind, request protocol.Request, reply func(*protocol.Reply)) {
	request.Seed = bytes.Clone(request.Seed)
	m.orders <- order{kind, request, reply}
}

// orderAfter keeps asking, while frozen, whether the host of the last order is
// still there. A lost connection says nothing: every snapshot may cause one.
func (m *machine) orderAfter(last order) order {
	for deserted := 0; m.frozen; {
		select {
		case o := <-m.orders:
			return o
		case <-time.After(time.Second):
		}
		if deserted++; m.heard.Swap(false) {
			deserted = 0
		}
		if deserted == desertedSeconds {
			report(m.thaw())
		} else {
			go last.reply(&protocol.Reply{})
		}
	}
	return <-m.orders
}

func (m *machine) carryOut(o order) {
	var err error
	var jobs, lacks []string
	switch {
	case m.halted:
	case o.kind == protocol.Freeze:
		err = m.freeze()
	case o.kind == protocol.Thaw:
		err = errors.Join(setClock(o.request.Clock), m.thaw())
	case o.kind == protocol.Wake:
		jobs = m.jobs.ids()
		err = errors.Join(
			m.reseed(o.request.Seed),
			setClock(o.request.Clock),
			failed("set its host name", unix.Sethostname([]byte(o.request.Hostname))),
			m.thaw(),
		)
		lacks = m.provide(&o.request) // after the thaw, as a mount point may have to be made
	case o.kind == protocol.Grow:
		err = m.grow()
	case o.kind == protocol.Shutdown:
		err = m.shutdown()
	}
	if o.request.Call == 0 {
		report(err)
		return
	}
	reply := protocol.ReplyTo(o.request.Call, err)
	reply.Jobs, reply.Lacks = jobs, lacks
	o.reply(reply)
}

// reseed credits the seed and then makes the generator use it at once, which it
// would otherwise put off for up to a minute.
func (m *machine) reseed(seed []byte) error {
	if contained() {
		return nil
	}
	info := binary.NativeEndian.AppendUint32(nil, uint32(8*len(seed)))
	info = append(binary.NativeEndian.AppendUint32(info, uint32(len(seed))), seed...)
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(m.random), unix.RNDADDENTROPY, uintptr(unsafe.Pointer(&info[0]))); errno != 0 {
		return failed("add to its random pool", errno)
	}
	return failed("reseed its random pool", unix.IoctlSetInt(m.random, unix.RNDRESEEDCRNG, 0))
}

// setClock leaves alone a clock that is a little ahead of the host's reading,
// which has aged on its way: programs dislike time that runs backwards.
func setClock(hostNanos int64) error {
	if ahead := time.Duration(time.Now().UnixNano() - hostNanos); hostNanos == 0 || contained() || ahead >= 0 && ahead < time.Second {
		return nil
	}
	now := unix.NsecToTimespec(hostNanos)
	return failed("set its clock", unix.ClockSettime(unix.CLOCK_REALTIME, &now))
}
