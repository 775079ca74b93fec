package launch

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// An isolation is what a host offers besides Landlock and seccomp.
type isolation int

const (
	noNamespaces   isolation = iota
	userNamespace            // namespaces, made inside a user namespace
	rootNamespaces           // namespaces, made by a root that has no uid to spare
	ownUID                   // namespaces and a uid of the VMM's own
)

// firstUID plus a VMM's process ID is its uid. Neither accounts nor container
// managers are given this range.
const firstUID = 0x7000_0000

// hostIsolation is found by trial: security modules and container runtimes
// forbid namespaces in too many ways to ask.
var hostIsolation = sync.OnceValues(func() (isolation, error) {
	var err error
	for _, level := range candidates() {
		if err = try(level); err == nil {
			return level, nil
		}
	}
	return noNamespaces, fmt.Errorf("this host can't confine a VMM: %w", err)
})

func candidates() []isolation {
	// The daemon must still read and kill a VMM that runs as someone else.
	const overOthers = 1<<unix.CAP_SYS_PTRACE | 1<<unix.CAP_KILL | 1<<unix.CAP_DAC_OVERRIDE
	var held [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &held[0])
	switch {
	case err != nil || held[0].Effective&(1<<unix.CAP_SYS_ADMIN) == 0:
		return []isolation{userNamespace, noNamespaces}
	case held[0].Effective&overOthers != overOthers:
		return []isolation{rootNamespaces, noNamespaces}
	}
	return []isolation{ownUID, rootNamespaces, noNamespaces}
}

func try(level isolation) error {
	dir, err := os.MkdirTemp("", "harness-trial-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	p, err := spawn(plan{Spec: Spec{Dir: dir}, Name: "a trial", Isolation: level}, nil)
	if err == nil {
		p.Kill()
	}
	return err
}

func (level isolation) attributes() *syscall.SysProcAttr {
	// In a session of its own, the VMM misses the Ctrl-C that asks the daemon to pause it.
	attr := &syscall.SysProcAttr{Setsid: true}
	if level != noNamespaces {
		attr.Cloneflags = unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS
	}
	if level == userNamespace {
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}}
		attr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN}
	}
	return attr
}

// Describe says in a sentence how this host confines a VMM.
func Describe() string {
	level, err := hostIsolation()
	if err != nil {
		return err.Error()
	}
	with, without := []string{"seccomp"}, []string(nil)
	note := func(given bool, what, why string) {
		if given {
			with = append(with, what)
		} else {
			without = append(without, what+" ("+why+")")
		}
	}
	note(landlockABI() > 0, "Landlock", "not enabled in this kernel")
	note(level != noNamespaces, "namespaces", "not allowed here")
	note(level == ownUID, "a uid of its own", "needs root")
	note(cgroupParent() != "", "cgroup limits", "no cgroup v2 is delegated")
	sentence := "each VMM runs with " + list(with, "and")
	if len(without) > 0 {
		sentence += ", but without " + list(without, "or")
	}
	return sentence
}

func list(items []string, conjunction string) string {
	last := len(items) - 1
	if last == 0 {
		return items[0]
	}
	return strings.Join(items[:last], ", ") + " " + conjunction + " " + items[last]
}
