// Package proc learns from /proc what FUSE does not say about a caller: which
// signal interrupted it, whether it is dying, and which files it still holds.
package proc

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"
)

// A Thread is what /proc/TID/status said at one moment. That file, unlike
// /proc/TID/stat, can be read while the thread waits for us inside execve(2).
type Thread struct {
	ID      int
	Process int
	Exiting bool // it has given up its memory and is closing its files
	Execing bool // it is closing its files on the way into a new program

	pending, blocked, ignored, caught uint64
}

// ReadThread fails for a thread that is gone or in another PID namespace.
func ReadThread(tid int) (Thread, error) {
	status, err := read(fmt.Sprintf("/proc/%d/status", tid))
	if err != nil {
		return Thread{}, err
	}
	return parseThread(tid, status), nil
}

func parseThread(tid int, status string) Thread {
	mask := func(key string) uint64 {
		bits, _ := strconv.ParseUint(field(status, key), 16, 64)
		return bits
	}
	process, _ := strconv.Atoi(field(status, "Tgid"))
	code := field(status, "VmExe")
	return Thread{
		ID:      tid,
		Process: process,
		Exiting: code == "",
		Execing: code == "0 kB",
		pending: mask("SigPnd") | mask("ShdPnd"),
		blocked: mask("SigBlk"),
		ignored: mask("SigIgn"),
		caught:  mask("SigCgt"),
	}
}

// field returns the value on the line "key: value", which is never the first.
func field(text, key string) string {
	_, rest, _ := strings.Cut(text, "\n"+key+":")
	value, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(value)
}

const (
	// These ask a process to stop what it is doing, even if it handles them.
	askToEnd = 1<<(syscall.SIGINT-1) | 1<<(syscall.SIGTERM-1) | 1<<(syscall.SIGHUP-1) | 1<<(syscall.SIGQUIT-1)
	// All but these end a process that does not handle them.
	neverFatal = 1<<(syscall.SIGCHLD-1) | 1<<(syscall.SIGURG-1) | 1<<(syscall.SIGWINCH-1) | 1<<(syscall.SIGCONT-1) |
		1<<(syscall.SIGSTOP-1) | 1<<(syscall.SIGTSTP-1) | 1<<(syscall.SIGTTIN-1) | 1<<(syscall.SIGTTOU-1)
)

// GivingUp reports whether a signal is waiting that will end the thread or asks
// it to end.
func (t Thread) GivingUp() bool {
	due := t.pending &^ t.blocked &^ t.ignored
	return due&askToEnd != 0 || due&^t.caught&^neverFatal != 0
}

// Killed reports whether the thread is exiting because of a signal. It goes by
// the exit status, since PF_SIGNALED is also set on the other threads of a
// process that exits of its own accord.
func (t Thread) Killed() bool {
	if !t.Exiting {
		return false
	}
	stat, err := read(fmt.Sprintf("/proc/%d/stat", t.ID))
	return err == nil && exitStatus(stat).Signaled()
}

func exitStatus(stat string) syscall.WaitStatus {
	// Field 2 is the name, in parentheses, and may contain anything.
	const firstAfterName, exitCode = 3, 52
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) <= exitCode-firstAfterName {
		return 0
	}
	status, _ := strconv.ParseUint(fields[exitCode-firstAfterName], 10, 32)
	return syscall.WaitStatus(status)
}
