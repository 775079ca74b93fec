// Package ctl is the language of the ctl files: one command a line, read as
// people type it, and `key value` lines in return. An error quotes its line.
//
// A verb only turns its words into a request of package ops, which decides the rest.
package ctl

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"
	"unicode"

	"harness/fs"
	"harness/mountd/internal/ops"
)

// MaxLine is the most bytes that a line may have.
const MaxLine = 64 << 10

// A Target is what commands are for: the daemon, a sandbox, a job, a session or a desktop.
type Target struct {
	subject
	verbs  func() []verb
	do     ops.Doer
	report func(error)
	// createResults, if set, returns where the next map or bisect is to write.
	createResults func() (io.WriteCloser, error)
}

// A subject is what a ctl's requests are about. Each ctl fills in what it has.
type subject struct {
	on      ops.On
	job     ops.OnJob
	session ops.OnSession
}

// Lines runs the commands of one open file, however its writes cut them. Once
// a line has failed, the rest are refused.
type Lines struct {
	target  Target
	partial []byte
	failure error
	answer  string
}

// Lines starts a series of commands.
func (t Target) Lines() *Lines { return &Lines{target: t} }

// Report shows in the target's err why something other than a line failed.
func (t Target) Report(err error) { t.report(err) }

// Run runs a whole text of commands, and returns what help said.
func (t Target) Run(ctx context.Context, text []byte) (answer string, err error) {
	lines := t.Lines()
	if err = lines.Write(ctx, text); err == nil {
		err = lines.Finish(ctx)
	}
	return lines.answer, err
}

// Write runs each line that p completes.
func (l *Lines) Write(ctx context.Context, p []byte) error {
	for l.failure == nil && len(p) > 0 {
		line, rest, complete := bytes.Cut(p, []byte("\n"))
		l.partial, p = append(l.partial, line[:min(len(line), MaxLine+2)]...), rest
		if len(bytes.TrimSuffix(l.partial, []byte("\r"))) > MaxLine {
			l.finishLine(fs.Errorf(syscall.EINVAL, "the line is too long; the limit is 64 KiB"))
		} else if complete {
			l.runLine(ctx)
		}
	}
	return l.failure
}

// Finish runs a last line that has no newline. It does not repeat a failure.
func (l *Lines) Finish(ctx context.Context) error {
	if l.failure != nil {
		return nil
	}
	l.runLine(ctx)
	return l.failure
}

func (l *Lines) line() string { return trimLine(string(l.partial)) }

func trimLine(line string) string {
	return strings.TrimFunc(line, func(r rune) bool { return r == '\ufeff' || unicode.IsSpace(r) })
}

func (l *Lines) runLine(ctx context.Context) {
	switch line := l.line(); {
	case line == "" || line[0] == '#':
		l.partial = l.partial[:0]
	case ctx.Err() != nil:
		l.failure = ctx.Err()
	case strings.Contains(line, "\x00"):
		l.finishLine(fs.Errorf(syscall.EINVAL, "the line has a NUL byte; save it as UTF-8, not UTF-16"))
	default:
		if answer, err := l.target.runCommand(ctx, line); err != nil || answer == "" {
			l.finishLine(err)
		} else {
			l.answerLine(answer)
		}
	}
}

// answerLine shows help in err, the one file in which a ctl speaks. No text is
// said twice, which bounds the answer.
func (l *Lines) answerLine(answer string) {
	if !strings.Contains(l.answer, answer) {
		l.answer += answer
	}
	l.partial = l.partial[:0]
	l.target.report(errors.New(l.answer))
}

func (l *Lines) finishLine(err error) {
	if err != nil {
		l.failure = fmt.Errorf("\"%s\": %w", excerpt(l.line()), err)
	}
	l.partial = l.partial[:0]
	l.target.report(l.failure)
}

func excerpt(line string) string {
	const most = 400
	if len(line) > most {
		line = line[:most] + "…"
	}
	return OneLine(line)
}

// OneLine replaces what would break a line or steer a terminal.
func OneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\t' && unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}
