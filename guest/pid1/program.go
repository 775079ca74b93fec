package pid1

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"harness/guest/internal/protocol"
)

const (
	home        = "/root"
	shell       = "/bin/sh"
	defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
)

// A program is what a job's first process will run.
type program struct {
	path      string
	args, env []string
	dir       string
	user      *account
	script    script
	unusable  error // why it can't be run
	found     bool  // as a file that the job's arguments name
	// mayUseShare is set if starting it may take init's own FUSE server.
	mayUseShare bool
}

func findProgram(request *protocol.Start, scripts *scriptFiles) (*program, error) {
	user, err := findAccount(request.User)
	if err != nil {
		return nil, err
	}
	dir, onDisk, err := user.workingDir(request.Dir)
	if err != nil {
		return nil, err
	}
	p := &program{args: request.Args, dir: dir, user: user, mayUseShare: !onDisk}
	searchPath := p.setEnv(request.Env, request.Terminal)
	switch {
	case len(request.Args) > 0:
		user.look(func() { p.path, p.unusable = lookPath(request.Args[0], searchPath, dir) })
		p.found = p.unusable == nil
	case len(request.Script) > 0:
		// With sh -c the text would be an argument, and "pkill -f x" would match its own shell.
		if p.script, err = scripts.store(request.Script); err == nil {
			err = user.give(string(p.script))
		}
		if err != nil {
			p.script.remove()
			return nil, failed("store the script in "+scriptDir, err)
		}
		p.interpret(request.Script, searchPath)
	default:
		p.path = user.loginShell()
		p.args = []string{"-" + path.Base(p.path)}
		p.setEnv(append([]string{"SHELL=" + p.path}, request.Env...), request.Terminal)
	}
	return p, nil
}

// setEnv gives each key its last value, and returns PATH.
func (p *program) setEnv(asked []string, terminal bool) (searchPath string) {
	all := slices.Concat([]string{"PATH=" + defaultPath, pathVariable + "=", "HARNESS_URL=http://" + apiAddress}, p.user.variables())
	if terminal {
		all = append(all, "TERM=xterm-256color")
	}
	place := make(map[string]int, 8)
	p.env = make([]string, 0, len(all)+len(asked))
	for _, entry := range append(all, asked...) {
		key, _, ok := strings.Cut(entry, "=")
		if at, seen := place[key]; ok && seen {
			p.env[at] = entry
		} else if ok {
			place[key] = len(p.env)
			p.env = append(p.env, entry)
		}
	}
	searchPath = strings.TrimPrefix(p.env[0], "PATH=")
	p.env[1] = pathVariable + "=" + searchPath
	return searchPath
}

// statPatiently is for a path that may be on a share. gVisor ends such a call at any signal, as when a job exits.
func statPatiently(file string, stat *unix.Stat_t) error {
	for {
		if err := unix.Stat(file, stat); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// lookPath finds a program as a shell would. Looking at the file also makes any
// wait for it happen here, and not between fork and exec, when init stands still.
func lookPath(name, searchPath, dir string) (string, error) {
	check := func(file string) error {
		if !path.IsAbs(file) {
			file = dir + "/" + file
		}
		var stat unix.Stat_t
		if err := statPatiently(file, &stat); err != nil {
			return err
		}
		if stat.Mode&unix.S_IFMT != unix.S_IFREG || stat.Mode&0o111 == 0 {
			return unix.EACCES
		}
		return nil
	}
	if name == "" {
		return "", unix.ENOENT
	}
	if strings.Contains(name, "/") {
		return name, check(name)
	}
	why := unix.ENOENT
	for folder := range strings.SplitSeq(searchPath, ":") {
		file := cmp.Or(folder, ".") + "/" + name
		if err := check(file); err == nil {
			return file, nil
		} else if errors.Is(err, unix.EACCES) {
			why = unix.EACCES
		}
	}
	return "", why
}

// spawn starts the program in a session of its own, and in the cgroup from its
// first instant.
func (p *program) spawn(stdio [3]int, group *cgroup, terminal bool) (pid int, err error) {
	if p.unusable != nil {
		return 0, p.unusable
	}
	attr := &syscall.ProcAttr{
		Dir:   p.dir,
		Env:   p.env,
		Files: []uintptr{uintptr(stdio[0]), uintptr(stdio[1]), uintptr(stdio[2])},
		Sys:   &syscall.SysProcAttr{Setsid: true, Setctty: terminal, UseCgroupFD: !underGVisor(), CgroupFD: group.dir, Credential: p.user.credential()},
	}
	asJob(func() {
		if underGVisor() {
			if err = group.visit(); err != nil {
				return
			}
			defer group.leave()
		}
		if pid, err = syscall.ForkExec(p.path, p.args, attr); errors.Is(err, unix.ENOEXEC) {
			pid, err = syscall.ForkExec(shell, slices.Concat([]string{"sh", p.path}, p.args[1:]), attr)
		}
	})
	return pid, err
}

// excuse does what a shell does for a program that it can't run.
func (p *program) excuse(stderr int, why error) protocol.Exit {
	const notRunnable, notFound = 126, 127
	exit, reason := protocol.Exit{Code: notRunnable}, why.Error()
	if errors.Is(why, unix.ENOENT) || errors.Is(why, unix.ENOTDIR) {
		exit.Code, reason = notFound, "not found"
		if p.found {
			reason = "its interpreter or loader was not found; check its #! line, which must not end in CRLF"
		}
	}
	_, _ = unix.Write(stderr, []byte("harness: "+protocol.Printable(p.args[0])+": "+reason+"\n")) // it fits in any pipe
	return exit
}
