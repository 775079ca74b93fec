package image

import (
	"bytes"
	"context"
	"debug/elf"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"harness/fs"
)

const initName = "harness-guest"

func (c Cache) findInit() (string, error) {
	if c.Init != "" {
		return filepath.Abs(c.Init)
	}
	if self, err := os.Executable(); err == nil {
		if path, err := exec.LookPath(filepath.Join(filepath.Dir(self), initName)); err == nil {
			return path, nil
		}
	}
	if path, err := exec.LookPath(initName); err == nil {
		return path, nil
	}
	return "", fs.Errorf(syscall.ENOENT, "%s is neither beside this program nor on PATH: run make build, or go install ./cmd/...", initName)
}

// initFiles returns harness-guest as /init, and whatever it needs in order to start.
func (c Cache) initFiles(ctx context.Context) ([]file, error) {
	path, err := c.findInit()
	if err != nil {
		return nil, err
	}
	program, err := os.ReadFile(path)
	if err != nil {
		return nil, fs.Errorf(syscall.ENOENT, "cannot read the guest's init (%v): run make build", err)
	}
	object, err := elf.NewFile(bytes.NewReader(program))
	if err != nil || object.Machine != elf.EM_X86_64 {
		return nil, fs.Errorf(syscall.ENOEXEC, "the guest's init %s is not an x86-64 Linux program: run make build", path)
	}
	libraries, err := sharedLibraries(ctx, path, object)
	if err != nil {
		return nil, err
	}
	files := []file{{"init", program}}
	for _, library := range libraries {
		data, err := os.ReadFile(library)
		if err != nil {
			return nil, err
		}
		files = append(files, file{strings.TrimPrefix(filepath.Clean(library), "/"), data})
	}
	return files, nil
}

// sharedLibraries lists the loader and libraries of a dynamically linked program.
func sharedLibraries(ctx context.Context, path string, object *elf.File) ([]string, error) {
	for _, segment := range object.Progs {
		if segment.Type != elf.PT_INTERP {
			continue
		}
		name, err := io.ReadAll(segment.Open())
		if err != nil {
			return nil, err
		}
		loader := strings.TrimRight(string(name), "\x00")
		cmd := command(ctx, loader, "--list", path)
		cmd.Env = []string{} // the guest has no LD_LIBRARY_PATH either
		list, err := output(ctx, cmd)
		if err != nil {
			return nil, fs.Errorf(syscall.ENOEXEC, "cannot list the libraries of %s; build it with CGO_ENABLED=0: %w", path, err)
		}
		paths := []string{loader}
		for line := range strings.Lines(string(list)) {
			// libc.so.6 => /lib/x86_64-linux-gnu/libc.so.6 (0x7f0000000000)
			if words := strings.Fields(line); len(words) == 4 && words[0] != loader && filepath.IsAbs(words[2]) {
				paths = append(paths, words[2])
			}
		}
		return paths, nil
	}
	return nil, nil
}
