// Package pid1 is a guest's init. It mounts the root disk and serves the
// host over the link: jobs, terminals, files, the network, shared folders,
// freezing and waking.
//
// It runs from the initramfs and writes to the disk only at boot or for the
// host, so nothing that jobs do to the disk stops it. Every page it touches ends
// up in a commit, and after a restore an emulator translates every instruction
// anew, so it does little for a command and nothing at all when idle.
package pid1

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"harness/fs/local"
	"harness/guest/internal/link"
	"harness/guest/internal/modprobe"
	"harness/guest/internal/protocol"
)

type server struct {
	disk    *local.Root
	jobs    *jobTable
	machine *machine
	shares  *shareTable
	placed  placedFiles
	tunnel  *tunnel              // nil if the device could not be made
	host    atomic.Pointer[host] // set before any job runs
}

// Main runs init and never returns. If it fails, it says why on the
// console and exits, which stops the guest's kernel. Run under the name
// modprobe, it is that instead.
func Main() {
	if filepath.Base(os.Args[0]) == modprobe.Name {
		os.Exit(modprobe.Main(os.Args[1:], os.Stderr))
	}
	report(run())
	os.Exit(1)
}

func run() error {
	if os.Getpid() != 1 {
		return errors.New("this program is PID 1 of a harness guest, and of no use elsewhere; run harness instead")
	}
	tuning := newTuning()
	ignoreSignals()
	disk, err := boot()
	if err != nil {
		return err
	}
	report(calmMonitor())
	if emulated() {
		report(scheduleAsBatch())
	}
	port, err := openPort()
	if err != nil {
		return err
	}
	// Large files then leave the guest's memory, and so its commits, as they were.
	disk.Uncached = true
	s := &server{disk: disk, placed: placedFiles{labels: map[string]string{}}}
	s.shares = newShareTable(s.host.Load, tuning)
	if s.jobs, err = newJobTable(s.shares); err != nil {
		return err
	}
	s.placed.trust = s.jobs.trust
	if s.machine, err = newMachine(s.jobs, s.provide); err != nil {
		return err
	}
	// Jobs can do without these.
	report(keepPathAtLogin())
	report(s.relayCalls())
	if s.tunnel, err = openTunnel(); err == nil {
		go s.tunnel.send(s.host.Load)
	}
	report(failed("make "+deviceName, err))
	if !contained() {
		report(offerModules(s.shares))
	} else if err := confineJobs(); err != nil {
		return err
	}
	return port.serve(&link.Guest{About: about(), Accept: s.welcome})
}

// provide makes the guest's shares and files match a Wake's, and returns the files to send.
func (s *server) provide(wake *protocol.Request) (lacks []string) {
	s.shares.match(wake.Shares)
	return s.placed.match(wake.Files)
}

func about() []byte {
	var system unix.Utsname
	_ = unix.Uname(&system) // it fails only on a bad address
	return protocol.Encode(nil, &protocol.About{
		Features: []string{"calls", "files", "freeze", "jobs", "terminals", protocol.FeatureNetwork, protocol.FeaturePorts, protocol.FeatureShares, protocol.FeatureWide, protocol.FeatureInterpreters, protocol.FeatureMounts, protocol.FeatureUsers, protocol.FeatureTrust, protocol.FeaturePIDs, protocol.FeatureWatch},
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
