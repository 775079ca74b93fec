package job

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"harness/fs"
	"harness/guest"
	"harness/mountd/internal/envfile"
)

// An Input is one of the files that describe a job, fixed once it has started.
type Input string

// The inputs.
const (
	Cmd   Input = "cmd"
	Env   Input = "env"
	Dir   Input = "dir"
	User  Input = "user"
	Stdin Input = "stdin"
)

// Inputs lists them all.
func Inputs() []Input { return []Input{Cmd, Env, Dir, User, Stdin} }

// Limit returns the most bytes that the input may hold.
func (i Input) Limit() int64 {
	switch i {
	case Cmd:
		return 16 << 20
	case Env:
		return 1 << 20
	case Dir, User:
		return 4096
	default:
		return 64 << 20
	}
}

// InputPath returns the host file that holds an input. It is missing while empty.
func (j *Job) InputPath(input Input) string { return filepath.Join(j.dir, string(input)) }

// StatInput returns an input's size and when it was last written.
func (j *Job) StatInput(input Input) (int64, time.Time) {
	info, err := os.Stat(j.InputPath(input))
	if err != nil {
		return 0, j.Created()
	}
	return info.Size(), info.ModTime()
}

// SetInput replaces an input.
func (j *Job) SetInput(input Input, content []byte) error {
	const short = 4 << 10
	j.mu.Lock()
	defer j.mu.Unlock()
	err := j.editInput(input, int64(len(content)), func(file *os.File) error {
		if _, err := file.Write(content); err != nil {
			return err
		}
		return file.Truncate(int64(len(content)))
	})
	if err == nil && j.known != nil && len(content) <= short {
		j.known[input] = bytes.Clone(content)
	}
	return err
}

// EditInput lets edit change an input's file, up to the offset end.
func (j *Job) EditInput(input Input, end int64, edit func(*os.File) error) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.editInput(input, end, edit)
}

func (j *Job) editInput(input Input, end int64, edit func(*os.File) error) error {
	if j.record.Status.Phase != New {
		return fs.Errorf(syscall.EBUSY, "%s is fixed since job %s started; make a new job", input, j.record.Name)
	}
	if end > input.Limit() {
		return fs.Errorf(syscall.EFBIG, "a job's %s holds at most %d bytes; put larger data in fs/", input, input.Limit())
	}
	delete(j.known, input)
	file, err := os.OpenFile(j.InputPath(input), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(edit(file), file.Close())
}

// command turns the inputs into what the guest is asked to run, less the
// sandbox's own environment.
func (j *Job) command(options Options) (guest.Command, error) {
	script, scriptErr := j.readText(Cmd)
	env, envErr := j.readText(Env)
	dir, dirErr := j.readText(Dir)
	user, userErr := j.readText(User)
	if err := errors.Join(scriptErr, envErr, dirErr, userErr); err != nil {
		return guest.Command{}, err
	}
	command := guest.Command{Args: options.Args, Dir: strings.TrimSpace(string(dir)), User: cmp.Or(options.User, strings.TrimSpace(string(user))),
		Timeout: options.Timeout, Terminal: options.Terminal, Merge: options.Exec, NeedsPID: options.Process != nil}
	if err := guest.CheckUser(command.User); err != nil {
		return command, err
	}
	if len(options.Args) == 0 {
		if command.Script = script; len(script) == 0 && options.Terminal == nil {
			return command, fs.Errorf(syscall.EINVAL, "job %s has no command; write a script to its cmd file first", j.record.Name)
		}
	}
	variables, err := envfile.Parse(string(env))
	command.Stdin, command.Env = options.Streamed || j.hasStdin(), append(variables, options.Env...)
	return command, err
}

func (j *Job) hasStdin() bool {
	if content, ok := j.known[Stdin]; ok {
		return len(content) > 0
	}
	info, err := os.Stat(j.InputPath(Stdin))
	return err == nil && info.Size() > 0
}

func (j *Job) readText(input Input) ([]byte, error) {
	if content, ok := j.known[input]; ok {
		return plainText(content), nil
	}
	text, err := os.ReadFile(j.InputPath(input))
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	return plainText(text), err
}

// plainText undoes what Windows editors add. A text with any bare newline may
// mean its carriage returns, and keeps them.
func plainText(text []byte) []byte {
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	if bytes.Count(text, []byte("\n")) == bytes.Count(text, []byte("\r\n")) {
		return bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	}
	return text
}
