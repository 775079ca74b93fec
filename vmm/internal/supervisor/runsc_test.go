package supervisor

import (
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

func TestChildStartsOnOneCPUAndIsThenLetOntoAll(t *testing.T) {
	runtime.LockOSThread() // the thread ends with the test
	all, narrowed := narrowAffinity(1)
	if narrowed != (all.Count() > 1) {
		t.Fatalf("with %d CPUs, narrowed is %v", all.Count(), narrowed)
	}
	child := exec.Command("sleep", "600")
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = child.Process.Kill(), child.Wait() }()
	var before, after unix.CPUSet
	err := errors.Join(
		unix.SchedGetaffinity(child.Process.Pid, &before),
		widenAffinity(all, func() ([]byte, error) { return fmt.Appendln(nil, child.Process.Pid), nil }),
		unix.SchedGetaffinity(child.Process.Pid, &after))
	if err != nil || before.Count() != 1 || after != all {
		t.Errorf("it had %d CPUs and then %d of %d: %v", before.Count(), after.Count(), all.Count(), err)
	}
}

func TestRefusedCheckpointIsOneSentence(t *testing.T) {
	for said, want := range map[string]struct {
		kind syscall.Errno
		part string
	}{
		`checkpoint failed: encoding error: gofer.dentry("tmp/a \"b\"").beforeSave: deleted and invalidated dentries can't be restored` +
			"\ngoroutine 1": {syscall.EBUSY, `deleted file "tmp/a \"b\""`},
		"checkpoint failed: \x1b[2J" + strings.Repeat("state ", 1000) + "\ngoroutine 1": {syscall.EIO, `said "checkpoint failed: \x1b[2J`},
	} {
		err := explainRefusal(said)
		if text := err.Error(); !errors.Is(err, want.kind) || !strings.Contains(text, want.part) || len(text) > 500 || strings.Contains(text, "goroutine") {
			t.Errorf("got %v", err)
		}
	}
}
