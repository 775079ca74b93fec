package api

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"syscall"

	"github.com/coder/websocket"
	"github.com/kballard/go-shellquote"
	"golang.org/x/sync/errgroup"

	"harness/fs"
	"harness/mountd/internal/sandbox"
	"harness/mountd/internal/sandbox/job"
	"harness/mountd/internal/wire"
)

// An execSession is one job and the WebSocket that it streams over. The job
// outlives the socket.
type execSession struct {
	socket  *websocket.Conn
	sandbox *sandbox.Sandbox
	start   wire.Start
	job     *job.Job
}

func serveExec(w http.ResponseWriter, r *http.Request, s *sandbox.Sandbox) error {
	socket, err := websocket.Accept(w, r, nil)
	if err != nil {
		return nil // Accept has answered
	}
	socket.SetReadLimit(wire.MaxMessage)
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	session := &execSession{socket: socket, sandbox: s}
	status, err := session.run(ctx, cancel)
	exit := wire.Exit{Code: status.ExitCode(), Error: status.Reason}
	if status.Phase == job.Lost {
		exit.Error = "the job was lost: the machine was checked out, stopped or removed while it ran"
	}
	if err != nil {
		exit.Error = err.Error()
	}
	payload, _ := json.Marshal(exit)
	_ = session.send(ctx, wire.FrameExit, payload)
	_ = socket.Close(websocket.StatusNormalClosure, "")
	return nil
}

func (e *execSession) send(ctx context.Context, frame wire.Frame, payload []byte) error {
	return e.socket.Write(ctx, websocket.MessageBinary, frame.With(payload))
}

func (e *execSession) receive(ctx context.Context) (wire.Frame, []byte, error) {
	_, message, err := e.socket.Read(ctx)
	if err == nil && len(message) == 0 {
		err = fs.Errorf(syscall.EINVAL, "a message is empty; each begins with a type byte")
	}
	if err != nil {
		return 0, nil, err
	}
	return wire.Frame(message[0]), message[1:], nil
}

func (e *execSession) run(ctx context.Context, hangUp func()) (job.Status, error) {
	args, err := e.receiveStart(ctx)
	if err != nil {
		return job.Status{}, err
	}
	var stdout, stderr *job.Reader
	inputs := map[job.Input][]byte{job.Cmd: []byte(shellquote.Join(args...) + "\n")}
	e.job, err = e.sandbox.Run(inputs, job.Options{Args: args, Streamed: true}, func(j *job.Job) {
		stdout, stderr = j.Stdout.Follow(true), j.Stderr.Follow(true)
	})
	if err != nil {
		return job.Status{}, err
	}
	go func() {
		defer hangUp()
		e.receiveInput(ctx)
	}()
	var output errgroup.Group
	output.Go(func() error { return e.sendOutput(ctx, wire.FrameStdout, stdout) })
	output.Go(func() error { return e.sendOutput(ctx, wire.FrameStderr, stderr) })
	if err := output.Wait(); err != nil {
		return job.Status{}, err
	}
	return e.job.Wait(ctx)
}

func (e *execSession) receiveStart(ctx context.Context) (args []string, err error) {
	frame, payload, err := e.receive(ctx)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(payload, &e.start); frame != wire.FrameStart || err != nil {
		return nil, fs.Errorf(syscall.EINVAL, "the first message must be a start frame, with JSON")
	}
	for _, arg := range e.start.Argv {
		args = append(args, string(arg))
	}
	if len(args) == 0 || slices.ContainsFunc(args, func(arg string) bool { return strings.Contains(arg, "\x00") }) {
		return nil, fs.Errorf(syscall.EINVAL, "give a command to run, with no NUL byte in it")
	}
	return args, nil
}

func (e *execSession) sendOutput(ctx context.Context, frame wire.Frame, output *job.Reader) error {
	defer output.Close()
	buffer := make([]byte, 128<<10)
	for {
		n, err := output.Read(ctx, buffer)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = e.send(ctx, frame, buffer[:n])
		}
		if err != nil {
			return err
		}
	}
}

// receiveInput returns when the client has gone.
func (e *execSession) receiveInput(ctx context.Context) {
	stdin := make(chan []byte, wire.StdinWindow)
	go e.feed(ctx, stdin)
	defer func() {
		if stdin != nil {
			close(stdin)
		}
	}()
	for {
		frame, payload, err := e.receive(ctx)
		switch {
		case err != nil:
			return
		case frame == wire.FrameStdin && stdin != nil:
			select {
			case stdin <- payload:
			case <-ctx.Done():
			}
		case frame == wire.FrameStdinEnd && stdin != nil:
			close(stdin)
			stdin = nil
		case frame == wire.FrameSignal && len(payload) == 1:
			// A client that signals and leaves still means it.
			_ = e.sandbox.SignalJob(context.WithoutCancel(ctx), e.job, syscall.Signal(payload[0]))
		}
	}
}

// feed drops input that the job will not take, as a closed pipe does.
func (e *execSession) feed(ctx context.Context, stdin <-chan []byte) {
	for input := range stdin {
		if e.job.Status().Phase == job.Running {
			_ = e.sandbox.WriteJob(ctx, e.job, input)
		}
		if e.start.StdinDone {
			_ = e.send(ctx, wire.FrameStdinDone, nil)
		}
	}
	_ = e.job.CloseInput(context.WithoutCancel(ctx))
}
