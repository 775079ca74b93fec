package mcp

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"harness/fs"
	"harness/mountd/wire"
)

const (
	// jobPrefix marks the jobs that an agent may follow. The output of the others is their starters'.
	jobPrefix = "mcp-"
	// defaultWait ends before the minute after which many clients give up on a call.
	defaultWait = 30
	// startTime lets a command that fails at once say so in the first answer.
	startTime = time.Second
	// dyingTime is how long kill waits for the end.
	dyingTime = 5 * time.Second
	// recentBytes is how much of the output is compared, to see whether a checkout has changed it.
	recentBytes = 1 << 10
)

func (s *server) backgroundTools() []tool {
	return []tool{
		define(s, "wait", changes, "Wait for a job that run started in the background, and get its status and the output that is new since you last asked.", s.wait),
		define(s, "kill", changes, "Send a signal to all the processes of a job that run started in the background, and get its status and new output.", s.kill),
	}
}

// followed remembers the agent's jobs. The zero value is ready to use.
type followed struct {
	homes   sync.Map // a job's name → the ID of the sandbox that it was started in
	cursors sync.Map // a jobPlace → its *cursor
}

// A jobPlace tells a job from its copy in a fork.
type jobPlace struct{ sandbox, job string }

// A cursor holds how much of a job's output the agent has been told of.
type cursor struct {
	mu             sync.Mutex
	stdout, stderr mark
}

// A mark is a place in a stream, and the bytes just before it.
type mark struct {
	offset int64
	recent []byte
}

func (s *server) runInBackground(ctx context.Context, box wire.Sandbox, in runInput) ([]sdk.Content, error) {
	if !s.chose("wait") {
		return nil, fs.Errorf(syscall.EPERM, "background needs the tool wait, which is not on offer; start the command with &, and send its output to a file")
	}
	// Once begun, this is finished: a job that was made and not started would stay for good.
	starting, name := context.WithoutCancel(ctx), jobPrefix+strings.ToLower(rand.Text()[:8])
	if _, err := s.Daemon.MakeJob(starting, box.ID, wire.NewJob{Name: name, Command: in.Command, User: in.User, Cwd: in.Cwd, Env: in.variables(), Stdin: in.Stdin}); err != nil {
		return nil, err
	}
	_, err := s.Daemon.StartJob(starting, box.ID, name, wire.StartJob{TimeoutMS: int64(in.Seconds) * 1000})
	var answer []sdk.Content
	if err == nil {
		answer, err = s.follow(ctx, jobPlace{box.ID, name}, startTime)
	}
	if err != nil {
		_ = s.Daemon.RemoveJob(starting, box.ID, name) // the agent will never learn its name
		return nil, err
	}
	s.followed.homes.Store(name, box.ID)
	return answer, nil
}

// An ownJob is the arguments that name a job.
type ownJob struct {
	Sandbox string `json:"sandbox,omitempty" jsonschema:"its name; if left out, the one that the job was started in"`
	Job     string `json:"job" jsonschema:"the name that run gave"`
}

func (s *server) findJob(ctx context.Context, in ownJob) (jobPlace, error) {
	name := strings.TrimSpace(in.Job)
	if home, known := s.followed.homes.Load(name); known && in.Sandbox == "" {
		in.Sandbox = home.(string)
	}
	box, err := s.find(ctx, target{in.Sandbox})
	if err == nil && !strings.HasPrefix(name, jobPrefix) {
		err = fs.Errorf(syscall.ENOENT, "%.80q is no job that run started in the background; their names start with %s", name, jobPrefix)
	}
	return jobPlace{box.ID, name}, err
}

type waitInput struct {
	ownJob
	Seconds *int `json:"timeout_seconds,omitempty" jsonschema:"after which this answers and the job runs on; 30 if left out, and 0 only looks"`
}

func (s *server) wait(ctx context.Context, in waitInput) ([]sdk.Content, error) {
	seconds := *cmp.Or(in.Seconds, new(defaultWait))
	if seconds < 0 || seconds > maxSeconds {
		return nil, fs.Errorf(syscall.EINVAL, "timeout_seconds is %d, and must be from 0 to %d", seconds, maxSeconds)
	}
	at, err := s.findJob(ctx, in.ownJob)
	if err != nil {
		return nil, err
	}
	return s.follow(ctx, at, time.Duration(seconds)*time.Second)
}

type killInput struct {
	ownJob
	Signal string `json:"signal,omitempty" jsonschema:"such as INT or KILL; TERM if left out"`
}

func (s *server) kill(ctx context.Context, in killInput) ([]sdk.Content, error) {
	at, err := s.findJob(ctx, in.ownJob)
	if err != nil {
		return nil, err
	}
	// A job that has no process left is what was asked for.
	if err := s.Daemon.KillJob(ctx, at.sandbox, at.job, wire.KillJob{Signal: in.Signal}); err != nil && fs.Errno(err) != syscall.ESRCH {
		return nil, err
	}
	return s.follow(ctx, at, dyingTime)
}

// follow answers once the job has ended, or patience has run out.
func (s *server) follow(ctx context.Context, at jobPlace, patience time.Duration) ([]sdk.Content, error) {
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if _, err := s.Daemon.WaitJob(waiting, at.sandbox, at.job); err != nil && waiting.Err() == nil {
		return nil, err
	}
	known, _ := s.followed.cursors.LoadOrStore(at, new(cursor))
	told := known.(*cursor)
	told.mu.Lock()
	defer told.mu.Unlock()
	job, err := s.Daemon.Job(ctx, at.sandbox, at.job)
	if err != nil {
		return nil, err
	}
	stdout, stderr := newOutputs()
	stdoutEnd, stdoutErr := s.readNew(ctx, at, job, "stdout", told.stdout, job.StdoutBytes, stdout)
	stderrEnd, stderrErr := s.readNew(ctx, at, job, "stderr", told.stderr, job.StderrBytes, stderr)
	if err := cmp.Or(stdoutErr, stderrErr); err != nil {
		return nil, err
	}
	told.stdout, told.stderr = stdoutEnd, stderrEnd
	return sayOutputs("job "+job.Name+": "+s.describeStatus(ctx, at, job), stdout, stderr), nil
}

// readNew reads a stream from a mark up to size, and returns where to go on.
func (s *server) readNew(ctx context.Context, at jobPlace, job wire.Job, stream string, from mark, size int64, into *ends) (mark, error) {
	from, err := s.checkMark(ctx, at, stream, from, size)
	if err != nil || from.offset == size {
		return from, err
	}
	err = s.Daemon.JobOutputPart(ctx, at.sandbox, at.job, wire.OutputPart{Stream: stream, Offset: from.offset, End: size}, into)
	into.lost = size - from.offset - into.size()
	if job.ExitCode == nil {
		size -= int64(into.cutHalfCharacter())
	}
	if into.lost > 0 {
		from.recent = nil
	}
	recent := slices.Concat(from.recent, into.head, into.tail)
	return mark{size, bytes.Clone(recent[max(0, len(recent)-recentBytes):])}, err
}

// checkMark returns the stream's start if a checkout has taken the job back
// before the mark. The job may have printed past it again since.
func (s *server) checkMark(ctx context.Context, at jobPlace, stream string, m mark, size int64) (mark, error) {
	if m.offset > size {
		return mark{}, nil
	}
	if len(m.recent) == 0 {
		return m, nil
	}
	var kept bytes.Buffer
	err := s.Daemon.JobOutputPart(ctx, at.sandbox, at.job, wire.OutputPart{Stream: stream, Offset: m.offset - int64(len(m.recent)), End: m.offset}, &kept)
	if !bytes.HasSuffix(m.recent, kept.Bytes()) {
		return mark{}, err
	}
	return m, err
}

func (s *server) describeStatus(ctx context.Context, at jobPlace, job wire.Job) string {
	phase, _, _ := strings.Cut(job.Status, " ")
	switch phase {
	case "running":
		if box, err := s.Daemon.Sandbox(ctx, at.sandbox); err == nil && box.State == "paused" {
			return "standing still, as the sandbox is paused; any run resumes it"
		}
		return "running; use wait for more, or kill"
	case "exit":
		return fmt.Sprint("exit code ", *job.ExitCode)
	case "signal":
		return "ended by " + job.Status
	case "timeout":
		return "killed at its time limit"
	case "lost":
		return "lost, as the sandbox was checked out, stopped or restarted"
	}
	return job.Status
}
