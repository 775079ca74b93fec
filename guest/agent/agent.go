// Package agent is PID 1 of a guest. It mounts the root disk and serves the
// host over the link: jobs, terminals, files, freezing and waking.
//
// It runs from the initramfs and writes to the disk only at boot or for the
// host, so nothing that jobs do to the disk stops it. Every page it touches ends
// up in a commit, and after a restore an emulator translates every instruction
// anew, so it does little for a command and nothing at all when idle.
package agent

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"harness/fs/local"
	"harness/guest/internal/link"
	"harness/guest/internal/protocol"
)

type agent struct {
	disk    *local.Root
	jobs    *jobTable
	machine *machine
	host    atomic.Pointer[host] // set before any job runs
}

// Main runs the agent and never returns. If it fails, it says why on the
// console and exits, which stops the guest's kernel.
func Main() {
	report(run())
	os.Exit(1)
}

func run() error {
	if os.Getpid() != 1 {
		return errors.New("this program is PID 1 of a harness guest, and of no use elsewhere; run harness instead")
	}
	tuneRuntime()
	ignoreSignals()
	disk, err := boot()
	if err != nil {
		return err
	}
	report(calmMonitor())
	port, err := openPort()
	if err != nil {
		return err
	}
	a := &agent{disk: disk}
	if a.jobs, err = newJobTable(); err != nil {
		return err
	}
	if a.machine, err = newMachine(a.jobs); err != nil {
		return err
	}
	report(a.relayCalls())
	return port.serve(&link.Guest{About: about(), Accept: a.welcome})
}

func about() []byte {
	var system unix.Utsname
	_ = unix.Uname(&system) // it fails only on a bad address
	return protocol.Encode(nil, &protocol.About{
		Features: []string{"calls", "files", "freeze", "jobs", "terminals"},
		Kernel:   unix.ByteSliceToString(system.Release[:]),
	})
}

// report puts a failure on the console.
func report(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "harness-guest:", err)
	}
}

func failed(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the guest could not %s: %w", doing, err)
}
