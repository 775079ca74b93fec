package image

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"harness/fs"
)

// A fakeRoot runs the programs of a Debian tree as if root had changed root to
// it, with neither privilege nor namespaces: fakechroot translates paths, and
// fakeroot remembers owners and modes. Both are taken from the tree's release
// and run on the tree's own loader and libc, so the host's need not match.
//
// Its folder holds the tree in root/, and the two libraries in tools/.
type fakeRoot struct{ home string }

const (
	libDir   = "/usr/lib/x86_64-linux-gnu"
	ldLoader = libDir + "/ld-linux-x86-64.so.2"
)

func newFakeRoot(ctx context.Context, debian archive, home string) (fakeRoot, error) {
	if err := os.MkdirAll(filepath.Join(home, "tools"), 0o755); err != nil {
		return fakeRoot{}, err
	}
	// fakechroot recognises the tree by its true path, and takes colons for separators.
	home, err := filepath.EvalSymlinks(home)
	if err != nil {
		return fakeRoot{}, err
	}
	if strings.ContainsAny(home, ":;$") {
		return fakeRoot{}, fs.Errorf(syscall.EINVAL, "Debian cannot be installed in %q: set HARNESS_CACHE to a path without :, ; or $", home)
	}
	for _, name := range []string{"fakeroot", "libfakeroot", "libfakechroot"} {
		deb, err := debian.download(ctx, name)
		if err != nil {
			return fakeRoot{}, err
		}
		if err := extractDeb(ctx, deb, filepath.Join(home, "tools")); err != nil {
			return fakeRoot{}, err
		}
	}
	return fakeRoot{home}, nil
}

func (f fakeRoot) dir() string { return filepath.Join(f.home, "root") }

// run runs a shell script in the tree. It inherits none of the host's environment.
func (f fakeRoot) run(ctx context.Context, script string, env []string, stdout, stderr io.Writer) error {
	// The children's Pdeathsig is tied to the thread that starts them.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	key, stop, err := f.startFaked()
	if err != nil {
		return err
	}
	defer stop()

	home, jail := f.home, ""
	if f.prepareJail() {
		home, jail = "", f.home
	}
	root, tools := home+"/root", home+"/tools"+libDir
	cmd := command(ctx, root+ldLoader, root+"/usr/bin/dash", "-c", script)
	cmd.SysProcAttr.Chroot, cmd.SysProcAttr.Pdeathsig = jail, syscall.SIGKILL
	cmd.Dir, cmd.Stdout, cmd.Stderr = root, stdout, stderr
	cmd.Env = append([]string{
		guestPath, "HOME=/root", "LC_ALL=C",
		"LD_LIBRARY_PATH=" + root + libDir + ":" + tools + "/fakechroot:" + tools + "/libfakeroot",
		"LD_PRELOAD=libfakeroot-sysv.so libfakechroot.so",
		"FAKECHROOT_BASE=" + root,
		"FAKECHROOT_ELFLOADER=" + root + ldLoader,
		"FAKECHROOT_EXCLUDE_PATH=/dev/null",
		"FAKEROOTKEY=" + key,
		"FAKEROOTDONTTRYCHOWN=1",
	}, env...)
	return run(ctx, cmd)
}

// prepareJail reports whether the fake root can run inside a real one. A call
// that fakechroot misses reaches the host's files, which matters if we are root.
func (f fakeRoot) prepareJail() bool {
	null := filepath.Join(f.home, "dev/null")
	return os.Mkdir(filepath.Dir(null), 0o755) == nil &&
		unix.Mknod(null, unix.S_IFCHR|0o666, int(unix.Mkdev(1, 3))) == nil &&
		os.WriteFile(null, nil, 0) == nil
}

// startFaked starts the process that holds fakeroot's records.
func (f fakeRoot) startFaked() (key string, stop func(), err error) {
	// SIGTERM lets it remove its System V queues, which would otherwise outlive it.
	cmd := exec.Command(f.dir()+ldLoader, f.home+"/tools/usr/bin/faked-sysv", "--foreground")
	cmd.Env = []string{"LD_LIBRARY_PATH=" + f.dir() + libDir}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGTERM}
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return "", nil, fs.Errorf(syscall.ENOEXEC, "cannot run x86-64 programs from the cache (%v): is its filesystem mounted noexec?", err)
	}
	stop = func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
	}
	greeting, _ := bufio.NewReader(out).ReadString('\n')
	key, _, ok := strings.Cut(greeting, ":")
	if !ok {
		stop()
		return "", nil, fs.Errorf(syscall.EIO, "fakeroot did not start: it needs System V message queues and semaphores")
	}
	return key, stop, nil
}
