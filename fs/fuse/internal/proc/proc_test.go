package proc

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
)

func TestGivingUp(t *testing.T) {
	for _, c := range []struct {
		sig   syscall.Signal
		state string
		want  bool
	}{
		{syscall.SIGKILL, "", true},
		{syscall.SIGALRM, "", true},
		{syscall.SIGALRM, "SigCgt", false},
		{syscall.SIGINT, "SigCgt", true},
		{syscall.SIGINT, "SigBlk", false},
		{syscall.SIGHUP, "SigIgn", false},
		{syscall.SIGURG, "SigCgt", false},
		{syscall.SIGTSTP, "", false},
	} {
		for _, queue := range []string{"SigPnd", "ShdPnd"} {
			status := fmt.Sprintf("Name:\tx\n%s:\t%016x\n%s:\t%016[2]x\n", queue, 1<<(c.sig-1), c.state)
			if got := parseThread(1, status).GivingUp(); got != c.want {
				t.Errorf("%q: GivingUp = %v", status, got)
			}
		}
	}
}

func TestExitStatusIgnoresTheName(t *testing.T) {
	stat := "7 (a) b) R" + strings.Repeat(" 0", 48) + " 9\n"
	if got := exitStatus(stat).Signal(); got != syscall.SIGKILL {
		t.Errorf("the signal is %v", got)
	}
}

func TestProcessIDsWrap(t *testing.T) {
	for pid, want := range map[int]bool{30000: false, 30001: true, 300: true, 400: true, 401: false} {
		if got := between(30000, pid, 400); got != want {
			t.Errorf("between(30000, %d, 400) = %v", pid, got)
		}
	}
}

func FuzzParsers(f *testing.F) {
	f.Add("Name:\tx\nTgid:\t7\nVmExe:\t0 kB\nSigPnd:\t100\n")
	f.Add("7 (a) R 1 2 3")
	f.Fuzz(func(t *testing.T, text string) {
		exitStatus(text)
		if thread := parseThread(1, text); thread.Exiting && thread.Execing {
			t.Errorf("%q both exits and execs", text)
		}
	})
}
