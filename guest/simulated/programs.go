package simulated

import (
	"bytes"
	"crypto/md5"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// errFalse is a failure that prints nothing.
var errFalse = errors.New("false")

func statusOf(err error) int {
	switch {
	case err == nil:
		return 0
	case errors.Is(err, syscall.ENOEXEC):
		return 127
	}
	return 1
}

// runProgram knows each program only in the forms that tests use.
func (g *Guest) runProgram(words []string, in []byte) (out []byte, err error) {
	switch name, args := words[0], words[1:]; {
	case name == "true":
		return nil, nil
	case name == "false":
		return nil, errFalse
	case name == "echo":
		return []byte(strings.Join(args, " ") + "\n"), nil
	case name == "printf" && len(args) == 2:
		return []byte(strings.Replace(args[0], "%s", args[1], 1)), nil
	case name == "hostname":
		return []byte(g.Name + "\n"), nil
	case name == "sync":
		return nil, g.Root.sync(g.hardware.Disk)
	case name == "cat":
		return g.eachFile(args, func(_ string, data []byte) []byte { return data })
	case name == "md5sum":
		return g.eachFile(args, func(path string, data []byte) []byte { return fmt.Appendf(nil, "%x  %s\n", md5.Sum(data), path) })
	case name == "tee" && len(args) > 0:
		return in, g.tee(args, in)
	case name == "touch" && len(args) == 1:
		return nil, g.writeFile(args[0], nil, true)
	case name == "head" && len(args) == 3 && args[0] == "-c":
		return generate(args[2], args[1])
	case name == "dd":
		return g.dd(args, in)
	case name == "cmp" && len(args) == 2 && args[0] == "-":
		return nil, g.compare(in, args[1])
	case name == "[" && len(args) == 4 && slices.Equal(args[:2], []string{"!", "-e"}):
		if _, err := g.readFile(args[2]); err == nil {
			return nil, errFalse
		}
		return nil, nil
	case name == "taskset" && len(args) > 1:
		if mask, err := strconv.ParseUint(args[0], 16, 64); err != nil || mask%(1<<g.hardware.CPUs) == 0 {
			return nil, syscall.EINVAL
		}
		return g.runProgram(args[1:], in)
	}
	return nil, fmt.Errorf("a simulated guest has no such program, or not with these arguments: %w", syscall.ENOEXEC)
}

func (g *Guest) eachFile(paths []string, show func(path string, data []byte) []byte) (out []byte, err error) {
	for _, path := range paths {
		data, err := g.readFile(path)
		if err != nil {
			return out, err
		}
		out = append(out, show(path, data)...)
	}
	return out, nil
}

func (g *Guest) tee(args []string, data []byte) (err error) {
	appending := args[0] == "-a"
	if appending {
		args = args[1:]
	}
	for _, path := range args {
		err = errors.Join(err, g.writeFile(path, data, appending))
	}
	return err
}

func generate(device, count string) ([]byte, error) {
	size, err := strconv.ParseUint(count, 10, 31)
	if err != nil || device != "/dev/zero" && device != "/dev/urandom" {
		return nil, syscall.EINVAL
	}
	data := make([]byte, size)
	if device == "/dev/urandom" {
		_, _ = rand.Read(data) // it never fails
	}
	return data, nil
}

// dd has no use for a block size or for direct reads, as the guest caches no content.
func (g *Guest) dd(args []string, data []byte) (out []byte, err error) {
	operands := map[string]string{}
	for _, arg := range args {
		key, value, _ := strings.Cut(arg, "=")
		operands[key] = value
	}
	if path, ok := operands["if"]; ok {
		data, err = g.readFile(path)
	}
	path, ok := operands["of"]
	if err != nil || !ok {
		return data, err
	}
	if err := g.writeFile(path, data, false); err != nil || operands["conv"] != "fsync" {
		return nil, err
	}
	return nil, g.Root.sync(g.hardware.Disk)
}

func (g *Guest) compare(data []byte, path string) error {
	other, err := g.readFile(path)
	if err == nil && !bytes.Equal(data, other) {
		return fmt.Errorf("- and %s differ", path)
	}
	return err
}
