// Package modprobe loads kernel modules with all that they need. It is what the
// kernel runs to load one by itself, and the modprobe of an image that has none.
// It reads depmod's text files, and no configuration.
package modprobe

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Name is the name under which init's program runs Main.
const Name = "modprobe"

// Folder returns where the running kernel's modules are.
func Folder() string {
	var system unix.Utsname
	_ = unix.Uname(&system) // it fails only on a bad address
	return "/lib/modules/" + unix.ByteSliceToString(system.Release[:])
}

type request struct {
	names                      []string
	parameters                 string
	all, quiet, remove, dryRun bool
}

// Main returns the exit code.
func Main(args []string, stderr io.Writer) int {
	r, err := parse(args)
	if err == nil {
		modules := index{folder: os.DirFS(Folder())}
		for _, name := range r.names {
			err = errors.Join(err, r.carryOut(&modules, name))
		}
	}
	if err == nil {
		return 0
	}
	if !r.quiet {
		_, _ = fmt.Fprintf(stderr, "%s: %v\n", Name, err)
	}
	return 1
}

func parse(args []string) (r request, err error) {
	const usage = "usage: modprobe [-anqr] MODULE [PARAMETER=VALUE...]; install kmod for more"
	long := map[string]string{"--all": "-a", "--quiet": "-q", "--remove": "-r", "--dry-run": "-n", "--verbose": "-v", "--use-blacklist": "-b"}
	for i, arg := range args {
		if arg == "--" {
			r.names = append(r.names, args[i+1:]...)
			break
		}
		if short, ok := long[arg]; ok {
			arg = short
		}
		letters, isFlag := strings.CutPrefix(arg, "-")
		if !isFlag {
			r.names = append(r.names, arg)
			continue
		}
		if strings.Trim(letters, "abnqrsv") != "" {
			return r, errors.New(usage)
		}
		for letter, flag := range map[string]*bool{"a": &r.all, "n": &r.dryRun, "q": &r.quiet, "r": &r.remove} {
			*flag = *flag || strings.Contains(letters, letter)
		}
	}
	if len(r.names) == 0 {
		return r, errors.New(usage)
	}
	if !r.all && !r.remove {
		r.names, r.parameters = r.names[:1], strings.Join(r.names[1:], " ")
	}
	return r, nil
}

// carryOut succeeds if it does for any module that name stands for: an alias may
// also name drivers for hardware that is absent.
func (r request) carryOut(modules *index, name string) error {
	found, err := modules.find(name)
	if err != nil || r.dryRun {
		return err
	}
	var failures []error
	for _, files := range found {
		if r.remove {
			err = unload(files[0])
		} else {
			err = loadAll(files, r.parameters)
		}
		if err != nil {
			failures = append(failures, err)
		}
	}
	if len(failures) < len(found) {
		return nil
	}
	return errors.Join(failures...)
}

func loadAll(files []string, parameters string) error {
	for _, needed := range slices.Backward(files[1:]) {
		if err := load(needed, ""); err != nil {
			return err
		}
	}
	return load(files[0], parameters)
}

func load(file, parameters string) error {
	if state, _ := os.ReadFile("/sys/module/" + moduleName(file) + "/initstate"); string(state) == "live\n" {
		return nil
	}
	fd, err := unix.Open(Folder()+"/"+file, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		err = unix.FinitModule(fd, parameters, 0)
		_ = unix.Close(fd)
	}
	if err != nil && !errors.Is(err, unix.EEXIST) {
		return fmt.Errorf("cannot load %s: %w; dmesg may say why", moduleName(file), err)
	}
	return nil
}

func unload(file string) error {
	if err := unix.DeleteModule(moduleName(file), unix.O_NONBLOCK); err != nil && !errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("cannot remove %s, which may be in use: %w", moduleName(file), err)
	}
	return nil
}
