// Package keeper is the process that stands where a VMM would for a container.
// It mounts the disk, has crun or runc start the agent on it, pauses it for
// captures, and takes it all down again when its parent hangs up or dies.
//
// It is PID 1 of a PID namespace and mounts only in a namespace of its own, so
// even if it is killed, the kernel ends the container, unmounts the disk and
// frees the loop device. It never freezes the filesystem: a frozen one would
// outlive all that, and hold its writers where no signal reaches them.
package keeper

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

// Flag is a keeper's one argument.
const Flag = "--keep-container"

// The descriptors that a keeper is given.
const (
	controlFD = 3 // a Plan and then Orders come in, and Replies go out
	doorFD    = 4 // for the agent, which gets its connections through it
)

// A Plan is a container to keep. Its paths are absolute.
type Plan struct {
	Runtime string
	Runc    bool // else it is crun
	Initrd  string
	Disk    string // e2fsck has passed it
	CPUs    int
	Memory  int64
	Cgroups Cgroups
}

// An Order pauses the container and settles its disk, or lets it go on.
type Order struct {
	Serial int
	Pause  bool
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

// Run becomes a keeper if this process was started as one, and else returns.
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

type keeper struct {
	Plan
	replies *json.Encoder
	cgroups *openCgroups
	disk    *disk
	agent   int // its process ID, once it has left the host's mounts behind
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
	k := &keeper{replies: json.NewEncoder(control)}
	if err := orders.Decode(&k.Plan); err != nil {
		return err
	}
	defer k.end()
	err := k.start()
	if unheard := k.replies.Encode(replyTo(0, err)); unheard != nil || err != nil {
		return unheard
	}
	ended := make(chan error, 2)
	go func() { ended <- k.awaitAgent() }()
	go func() {
		k.obey(orders)
		ended <- nil
	}()
	return <-ended
}

func (k *keeper) start() (err error) {
	if k.cgroups, err = k.Cgroups.make(k.CPUs, k.Memory); err != nil {
		return fmt.Errorf("its cgroups could not be made: %w", err)
	}
	if k.disk, err = attach(k.Disk); err != nil {
		return err
	}
	if err := k.furnish(); err != nil {
		return err
	}
	if k.agent, err = k.startAgent(); err != nil {
		return err
	}
	// No job runs before the parent hears that all is ready.
	if err := k.cgroups.admit(k.agent); err != nil {
		return fmt.Errorf("its limits could not be set: %w", err)
	}
	return leaveHostMounts()
}

// obey returns when the parent has gone. Settling waits as long as the host's
// disk is full, and must not keep it from seeing that, or the next order.
func (k *keeper) obey(orders *json.Decoder) {
	replies := make(chan Reply)
	go func() {
		for reply := range replies {
			_ = k.replies.Encode(reply) // if the parent has gone, reading shows it too
		}
	}()
	for {
		var order Order
		if orders.Decode(&order) != nil {
			return
		}
		if err := k.cgroups.setFrozen(order.Pause); err != nil || !order.Pause {
			replies <- replyTo(order.Serial, err)
			continue
		}
		go func() { replies <- replyTo(order.Serial, k.disk.settle()) }()
	}
}

func (k *keeper) awaitAgent() error {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, 0, nil)
		switch {
		case errors.Is(err, unix.EINTR) || err == nil && pid != k.agent:
		case err != nil:
			return os.NewSyscallError("wait4", err)
		case status.Signaled():
			return fmt.Errorf("its agent was %v, perhaps for lack of memory", status.Signal())
		default:
			return fmt.Errorf("its agent exited with status %d", status.ExitStatus())
		}
	}
}
