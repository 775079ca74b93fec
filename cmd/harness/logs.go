package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"syscall"
	"unicode/utf8"

	"github.com/urfave/cli/v2"
	"golang.org/x/sync/errgroup"

	"harness/mountd/wire"
)

func logsCommand() command {
	return command{name: "logs", args: "[NAME] [JOB] [OPTION…]", most: 2, run: logs,
		suggest: []suggester{func(q query) []string { return append(jobNames(q), sandboxNames(q)...) }, oneOf()},
		summary: "print what a job has printed",
		about: `Without a JOB it is the one that started last. A single word is a job of the current
sandbox if that has one of the name, and else a sandbox. The job's stdout goes to
stdout, and its stderr to stderr. For the commits, see harness log.`,
		examples: "harness logs\nharness logs -f build\nharness logs --tail 20 my-sandbox build",
		flags: []cli.Flag{
			switchFlag("follow", "f", "go on until the job has ended"),
			&cli.StringFlag{Name: "tail", Aliases: []string{"n"}, Usage: "start with the last `N` lines of each stream", DefaultText: "all"},
			switchFlag("json", "", "print an object for each line, with job, stream and text")}}
}

func logs(c *call) error {
	part := wire.OutputPart{Follow: c.Bool("follow")}
	// docker says all, and kubectl -1.
	if tail := c.String("tail"); c.IsSet("tail") && tail != "all" && tail != "-1" {
		lines, err := strconv.Atoi(tail)
		if err != nil || lines < 0 {
			return c.misuse(fmt.Sprintf("--tail is %q, and must be a number of lines, or all", tail))
		}
		part.Tail = &lines
	}
	s, job, err := c.chooseJob()
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(c.ctx())
	if !part.Follow {
		group.SetLimit(1)
	}
	group.Go(func() error { return c.printStream(ctx, s, job, "stdout", part, os.Stdout) })
	group.Go(func() error { return c.printStream(ctx, s, job, "stderr", part, os.Stderr) })
	err = group.Wait()
	switch {
	case c.ctx().Err() != nil:
		return exitError{code: interrupted} // which is how one leaves -f, and the job runs on
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("the daemon hung up before the end of the output of job %s; it may be shutting down", job)
	}
	return err
}

// chooseJob reads the arguments of logs.
func (c *call) chooseJob() (s session, job string, err error) {
	word := c.arg(0)
	if len(c.args) == 2 {
		s, err = c.connectTo(word)
		return s, c.arg(1), err
	}
	if s, err = c.connectTo(""); word != "" && err == nil {
		if _, err = s.Job(c.ctx(), s.sandbox, word); !errors.Is(err, syscall.ENOENT) && !errors.Is(err, syscall.EPERM) {
			return s, word, err
		}
	}
	if chosen := s.sandbox; word != "" {
		if s, err = c.connectTo(word); err == nil {
			_, err = s.Sandbox(c.ctx(), s.sandbox)
		}
		if chosen != "" && errors.Is(err, syscall.ENOENT) {
			err = fmt.Errorf("%q is neither a job of %s nor a sandbox; harness jobs and harness ls list them", word, chosen)
		}
	}
	if err != nil {
		return s, "", err
	}
	job, err = s.latestJob(c.ctx())
	return s, job, err
}

func (s session) latestJob(ctx context.Context) (string, error) {
	jobs, err := s.Jobs(ctx, s.sandbox)
	if err != nil {
		return "", err
	}
	if jobs = slices.DeleteFunc(jobs, func(j wire.Job) bool { return j.StartedAt.IsZero() }); len(jobs) == 0 {
		return "", fmt.Errorf("%s has run no job; harness console shows what its kernel printed", s.sandbox)
	}
	return slices.MaxFunc(jobs, func(a, b wire.Job) int { return a.StartedAt.Compare(b.StartedAt) }).Name, nil
}

func (c *call) printStream(ctx context.Context, s session, job, stream string, part wire.OutputPart, to io.Writer) error {
	part.Stream = stream
	if !c.Bool("json") {
		return s.JobOutputPart(ctx, s.sandbox, job, part, to)
	}
	lines := &jsonLines{job: job, stream: stream, to: os.Stdout}
	return errors.Join(s.JobOutputPart(ctx, s.sandbox, job, part, lines), lines.flush(len(lines.pending)))
}

// maxJSONLine is the size from which a line without an end is printed in pieces.
const maxJSONLine = 1 << 20

// jsonLines prints an object for each line that is written to it.
type jsonLines struct {
	job, stream string
	to          io.Writer
	pending     []byte
}

func (l *jsonLines) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		l.pending = append(l.pending, piece...)
		size := len(l.pending)
		if l.pending[size-1] != '\n' {
			if size < maxJSONLine {
				continue
			}
			size = wholeRunes(l.pending)
		}
		if err := l.flush(size); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

// wholeRunes returns the length of text without a last character that may not be whole.
func wholeRunes(text []byte) int {
	for at := len(text) - 1; at >= max(0, len(text)-utf8.UTFMax); at-- {
		if utf8.RuneStart(text[at]) {
			return at
		}
	}
	return len(text)
}

// flush prints the first bytes that are pending, in one write.
func (l *jsonLines) flush(size int) error {
	if size == 0 {
		return nil
	}
	object, _ := json.Marshal(map[string]string{"job": l.job, "stream": l.stream, "text": string(l.pending[:size])}) // strings always encode
	l.pending = slices.Delete(l.pending, 0, size)
	_, err := io.WriteString(l.to, inert(string(object))+"\n")
	return err
}
