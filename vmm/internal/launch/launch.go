// Package launch starts a VMM that can reach its own files and little else.
//
// Start runs this program again as a launcher, which confines itself and then
// becomes the VMM. Only the launcher opens the VMM's files, so they may lie on
// a FUSE mount that the caller serves. The VMM can't start a process or make a
// connection, and it dies with the caller.
package launch

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
)

// A Spec is a program and all that it may touch.
type Spec struct {
	Binary string
	Args   []string // without the program's name
	// Dir is the working folder, where the program may make files and sockets.
	// It may also use the files that are there when it starts.
	Dir string
	// ReadOnly and ReadWrite map names in Dir to files of the host.
	ReadOnly, ReadWrite map[string]string
	// Mapped names one of ReadOnly that the program insists on opening for
	// writing, though it only maps it privately. Any open with no flag but O_RDWR
	// returns descriptor 0, which holds that file read-only. A program that
	// can then not use its standard streams as a pair prints to OutputFD.
	Mapped string
	// Punched is told of each hole that the program makes in that file, which
	// succeeds and changes nothing. It must not block. It is never called where
	// another program already watches this one's system calls, as under WSL.
	Punched func(offset, length int64) `json:"-"`
	// System lists read-only files and folders, such as firmware, that keep
	// their paths. The usual library folders are implied; absent ones are skipped.
	System []string
	KVM    bool
	// CPUs and Memory are the guest's. The limits add room for the VMM itself.
	CPUs     int
	Memory   int64
	Prefetch Prefetch
	// ExtraFiles become descriptors 3 and up. The caller closes its copies.
	ExtraFiles []*os.File `json:"-"`
}

// A plan is what the launcher is told. With no Binary it is a trial, which
// ends as soon as it is confined.
type plan struct {
	Spec
	Name      string // as it was asked for: some programs go by the name of their link
	Isolation isolation
	UID       int
}

// A report is the launcher's answer: empty when it is ready to become the VMM.
type report struct {
	Text  string
	Errno syscall.Errno
}

func (r report) Error() string { return r.Text }
func (r report) Unwrap() error { return r.Errno }

// Start returns once the program is running, confined as far as the host allows.
func Start(spec Spec) (*Process, error) {
	level, err := hostIsolation()
	if err != nil {
		return nil, err
	}
	return start(spec, level)
}

func start(spec Spec, level isolation) (*Process, error) {
	name := spec.Binary
	spec, err := spec.resolved()
	if err != nil {
		return nil, err
	}
	group, err := newCgroup(spec.CPUs, spec.Memory)
	if err != nil {
		return nil, fmt.Errorf("can't set the VMM's limits: %w", err)
	}
	return spawn(plan{Spec: spec, Name: name, Isolation: level}, group)
}

// resolved makes every path absolute, without touching the VMM's files.
func (s Spec) resolved() (Spec, error) {
	binary, err := exec.LookPath(s.Binary)
	if err == nil {
		binary, err = filepath.EvalSymlinks(binary)
	}
	if err != nil {
		return s, fmt.Errorf("%s is not a program that can be run: %w", s.Binary, syscall.ENOENT)
	}
	var errs [4]error
	s.Binary, errs[0] = filepath.Abs(binary)
	s.Dir, errs[1] = filepath.Abs(s.Dir)
	s.ReadOnly, errs[2] = absolute(s.ReadOnly)
	s.ReadWrite, errs[3] = absolute(s.ReadWrite)
	return s, errors.Join(errs[:]...)
}

func absolute(files map[string]string) (map[string]string, error) {
	result := make(map[string]string, len(files))
	for name, path := range files {
		if !filepath.IsLocal(name) || filepath.Base(name) != name || path == "" {
			return nil, fmt.Errorf("can't give the VMM %q as %q: %w", path, name, syscall.EINVAL)
		}
		path, err := filepath.Abs(path)
		if err != nil {
			return nil, err
		}
		result[name] = path
	}
	return result, nil
}

func spawn(pl plan, group *cgroup) (*Process, error) {
	p := &Process{name: filepath.Base(pl.Name), dir: pl.Dir, done: make(chan struct{})}
	started := make(chan error, 1)
	go func() {
		// The death signal is sent when the spawning thread ends, so that
		// thread is kept for as long as the VMM lives.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.done)
		defer group.remove()
		cmd, err := p.run(pl, group)
		started <- err
		if err == nil {
			p.ended(cmd.Wait(), group.outOfMemory())
		}
	}()
	if err := <-started; err != nil {
		<-p.done
		return nil, err
	}
	return p, nil
}

// run takes the launcher up to the point where it has become the VMM.
func (p *Process) run(pl plan, group *cgroup) (*exec.Cmd, error) {
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	control, theirs := os.NewFile(uintptr(pair[0]), "control"), os.NewFile(uintptr(pair[1]), "control")
	defer control.Close()
	cmd := &exec.Cmd{
		Path:        "/proc/self/exe",
		Args:        []string{"harness", launcherFlag, strconv.Itoa(3 + len(pl.ExtraFiles))},
		Env:         []string{"GOMAXPROCS=1", "GOGC=off"},
		Dir:         "/",
		Stdout:      &p.output,
		Stderr:      &p.output,
		ExtraFiles:  append(append([]*os.File(nil), pl.ExtraFiles...), theirs),
		SysProcAttr: pl.Isolation.attributes(),
	}
	group.enter(cmd.SysProcAttr)
	err = cmd.Start()
	theirs.Close()
	if err != nil {
		return nil, fmt.Errorf("can't start the launcher: %w", err)
	}
	p.process = cmd.Process
	pl.UID = firstUID + cmd.Process.Pid
	answers := &controlSocket{File: control}
	err = instruct(answers, pl)
	if answers.listener != nil {
		go answerPunches(answers.listener, pl.Punched, p.done)
	}
	if err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return nil, fmt.Errorf("can't launch %s: %w%s", p.name, err, p.output.lastWords())
	}
	return cmd, nil
}

func instruct(control io.ReadWriter, pl plan) error {
	orders, reports := json.NewEncoder(control), json.NewDecoder(control)
	var r report
	if orders.Encode(pl) != nil || reports.Decode(&r) != nil {
		return fmt.Errorf("the launcher did not answer (main must call vmm.RunLauncher first): %w", syscall.EPROTO)
	}
	if r.Text != "" {
		return r
	}
	// This shows the launcher that we outlived the arming of its death signal.
	if err := orders.Encode(true); err != nil {
		return err
	}
	// A successful exec closes the socket.
	if reports.Decode(&r) == nil {
		return r
	}
	return nil
}
