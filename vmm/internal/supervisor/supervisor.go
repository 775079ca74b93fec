// Package supervisor is the process that stands where a VMM would for a container.
// It mounts the disk, has crun, runc or runsc start init on it, pauses it for
// captures, and takes it all down again when its parent hangs up or dies.
//
// It is PID 1 of a PID namespace and mounts only in a namespace of its own, so
// even if it is killed, the kernel ends the container, unmounts the disk and
// frees the loop device. It never freezes the filesystem: a frozen one would
// outlive all that, and hold its writers where no signal reaches them.
package supervisor

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// Flag is a supervisor's one argument.
const Flag = "--supervise-container"

// The descriptors that a supervisor is given.
const (
	controlFD = 3 // a Plan and then Orders come in, and Replies go out
	doorFD    = 4 // for init, which gets its connections through it
)

// A Plan is a container to keep. Its paths are absolute.
type Plan struct {
	Runtime string
	Runc    bool   // else it is crun
	Runsc   *Runsc // if it is neither
	Initrd  string
	Shared  string // as in vmm.Spec
	Disk    string // only this host has written it
	CPUs    int
	Memory  int64
	Cgroups Cgroups
}

// An Order pauses the container and settles its disk, or lets it go on.
type Order struct {
	Serial int
	Pause  bool
	// Checkpoint has runsc save the paused guest, in place of the settling.
	Checkpoint bool
}

// A Reply answers the order with that serial, or with 0 the plan.
type Reply struct {
	Serial int
	Text   string // empty for success
	Errno  syscall.Errno
}

func replyTo(serial int, err error) Reply {
	if err == nil {
		return Reply{Serial: serial}
	}
	reply := Reply{Serial: serial, Text: err.Error(), Errno: syscall.EIO}
	errors.As(err, &reply.Errno)
	return reply
}

// Run becomes a supervisor if this process was started as one, and else returns.
func Run() {
	if len(os.Args) != 2 || os.Args[1] != Flag {
		return
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

type supervisor struct {
	Plan
	replies *json.Encoder
	cgroups *openCgroups
	disk    *disk
	initPID int // its process ID, once it has left the host's mounts behind
}

func run() error {
	// Its kill(-1) must reach nothing but the container.
	if os.Getpid() != 1 {
		return errors.New(Flag + " is for the daemon's own use")
	}
	// A parent that is told to end still needs its containers, to save them.
	signal.Notify(make(chan os.Signal, 1), unix.SIGTERM, unix.SIGINT, unix.SIGHUP, unix.SIGPIPE)
	if err := unix.CloseRange(controlFD, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return os.NewSyscallError("close_range", err)
	}
	unix.Umask(0)
	control := os.NewFile(controlFD, "control")
	orders := json.NewDecoder(control)
	s := &supervisor{replies: json.NewEncoder(control)}
	if err := orders.Decode(&s.Plan); err != nil {
		return err
	}
	defer s.end()
	err := s.start()
	if unheard := s.replies.Encode(replyTo(0, err)); unheard != nil || err != nil {
		return unheard
	}
	ended := make(chan error, 2)
	go func() { ended <- s.awaitInit() }()
	go func() {
		if s.Runsc != nil {
			s.obeyForRunsc(orders)
		} else {
			s.obey(orders)
		}
		ended <- nil
	}()
	return <-ended
}

func (s *supervisor) start() (err error) {
	if s.cgroups, err = s.Cgroups.make(s.CPUs, s.Memory); err != nil {
		return fmt.Errorf("its cgroups could not be made: %w", err)
	}
	if s.disk, err = attach(s.Disk); err != nil {
		return err
	}
	if s.Runsc != nil {
		return s.startRunsc()
	}
	if err := s.makeBundle(); err != nil {
		return err
	}
	if err := s.disk.ration(); err != nil {
		return err
	}
	if s.initPID, err = s.startInit(); err != nil {
		return err
	}
	return leaveHostMounts()
}

// obey returns when the parent has gone. Settling may take long, and
// must not keep it from seeing that, or the next order.
func (s *supervisor) obey(orders *json.Decoder) {
	replies := make(chan Reply)
	go func() {
		for reply := range replies {
			_ = s.replies.Encode(reply) // if the parent has gone, reading shows it too
		}
	}()
	for {
		var order Order
		if orders.Decode(&order) != nil {
			return
		}
		if err := s.cgroups.setFrozen(order.Pause); err != nil || !order.Pause {
			replies <- replyTo(order.Serial, err)
			continue
		}
		go func() { replies <- replyTo(order.Serial, s.disk.settle()) }()
	}
}

func (s *supervisor) awaitInit() error {
	awaited := -1
	if s.Runsc != nil {
		awaited = s.initPID // other children have their own waiters
	}
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(awaited, &status, 0, nil)
		switch {
		case errors.Is(err, unix.EINTR) || err == nil && pid != s.initPID:
		case err != nil:
			return os.NewSyscallError("wait4", err)
		case status.Signaled():
			return fmt.Errorf("its init was %v, perhaps for lack of memory", status.Signal())
		default:
			return fmt.Errorf("its init exited with status %d", status.ExitStatus())
		}
	}
}
