package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"syscall"
	"time"

	"github.com/coder/websocket"
	"golang.org/x/sync/errgroup"

	"harness/fs"
	"harness/mountd/internal/core/job"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/ops"
	"harness/mountd/wire"
)

// An execSession is one job and the WebSocket that it streams over. The job
// outlives the socket, unless it has a terminal or the client asked for it to be killed.
type execSession struct {
	*request
	socket *websocket.Conn
	start  wire.Start
	job    *job.Job
}

// startPatience is how long a socket may stay open without saying what to run.
const startPatience = 30 * time.Second

func serveExec(q *request) error {
	return q.upgrade(func(socket *websocket.Conn) {
		socket.SetReadLimit(wire.MaxMessage)
		session := &execSession{request: q, socket: socket}
		ctx, cancel := context.WithCancel(q.context())
		defer cancel()
		payload, _ := json.Marshal(session.describeExit(session.run(ctx, cancel)))
		_ = session.send(ctx, wire.FrameExit, payload)
		_ = socket.Close(websocket.StatusNormalClosure, "")
	})
}

func (e *execSession) describeExit(status job.Status, err error) wire.Exit {
	switch {
	case err != nil:
	case status.Phase == job.Lost:
		err = ops.ErrLost(e.sandbox, e.job)
	case status.Phase == job.Failed:
		// A job that finds no machine keeps the sentence, and loses its kind.
		err = fs.Errorf(fs.Errno(cmp.Or(e.sandbox.CheckRunnable(), error(syscall.ENOEXEC))), "%s", status.Reason)
	}
	exit := wire.Exit{Code: status.ExitCode(), TimedOut: status.Phase == job.TimedOut}
	if err != nil {
		described := wire.ErrorOf(err)
		exit.Error, exit.Errno = described.Sentence, described.Code
	}
	return exit
}

func decodeFrame[T wire.Start | wire.Size](name string, payload []byte, into *T) error {
	decoder := json.NewDecoder(bytes.NewReader(payload))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mistyped.Field != "" {
		return fs.Errorf(syscall.EINVAL, "%s: %.80s cannot be a JSON %.80s", name, mistyped.Field, mistyped.Value)
	}
	if err != nil {
		return fs.Errorf(syscall.EINVAL, "%s: the frame is not the JSON object it should be: %.200s", name, err.Error())
	}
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

func (e *execSession) run(connected context.Context, disconnect context.CancelFunc) (job.Status, error) {
	if err := e.receiveStart(connected); err != nil {
		return job.Status{}, err
	}
	running, err := ask(e.request, ops.Run{On: e.on(), Start: e.start})
	if err != nil {
		return job.Status{}, err
	}
	e.job = running.Job
	if e.start.PTY != nil || e.start.KillOnClose {
		defer e.terminals.add(e.job, disconnect)()
	}
	// The socket closes when a call's context ends, so it gets the one that
	// lasts until the exit frame is out.
	ctx, stop := context.WithCancelCause(connected)
	defer stop(nil)
	go func() { stop(e.receiveInput(connected)) }()
	var output errgroup.Group
	output.Go(func() error { return e.sendOutput(ctx, connected, wire.FrameStdout, running.Stdout) })
	output.Go(func() error { return e.sendOutput(ctx, connected, wire.FrameStderr, running.Stderr) })
	var status job.Status
	if err = output.Wait(); err == nil {
		status, err = e.job.Wait(ctx)
	}
	if err != nil {
		return job.Status{}, cmp.Or(context.Cause(ctx), err)
	}
	return status, nil
}

func (e *execSession) receiveStart(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	frame, payload, err := e.receive(ctx)
	if err != nil {
		return err
	}
	if frame != wire.FrameStart {
		return fs.Errorf(syscall.EINVAL, "the first message must be a start frame: the byte 0, then JSON")
	}
	return decodeFrame("start", payload, &e.start)
}

func (e *execSession) sendOutput(ctx, connected context.Context, frame wire.Frame, output *job.Reader) error {
	defer output.Close()
	buffer := make([]byte, 128<<10)
	for ctx.Err() == nil {
		n, err := output.Read(ctx, buffer)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = e.send(connected, frame, buffer[:n])
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

// receiveInput returns when the client has gone, or has sent a bad frame.
func (e *execSession) receiveInput(ctx context.Context) (err error) {
	stdin := make(chan []byte, wire.StdinWindow)
	go e.feed(ctx, stdin)
	endInput := sync.OnceFunc(func() { close(stdin) })
	defer endInput()
	defer e.hangUp(ctx)
	for ended := false; err == nil; {
		var frame wire.Frame
		var payload []byte
		switch frame, payload, err = e.receive(ctx); {
		case err != nil, frame == wire.FrameStdin && ended:
		case frame == wire.FrameStdin:
			select {
			case stdin <- payload:
			case <-ctx.Done():
			}
		case frame == wire.FrameStdinEnd:
			ended = true
			endInput()
		case frame == wire.FrameResize:
			err = e.resize(ctx, payload)
		case frame == wire.FrameSignal:
			err = e.signal(ctx, payload)
		default:
			err = fs.Errorf(syscall.EINVAL, "a client cannot send a frame of type %d here; it sends stdin (1), end of stdin (2), resize (5) and signal (6)", frame)
		}
	}
	return err
}

func (e *execSession) hangUp(ctx context.Context) {
	switch {
	case e.job.Status().Ended():
	case e.start.KillOnClose:
		_ = e.sandbox.SignalJob(context.WithoutCancel(ctx), e.job, syscall.SIGKILL)
	case e.start.PTY != nil:
		_ = e.sandbox.SignalJob(context.WithoutCancel(ctx), e.job, syscall.SIGHUP)
	}
}

func (e *execSession) signal(ctx context.Context, payload []byte) error {
	const lastSignal = 64
	if len(payload) != 1 || payload[0] == 0 || payload[0] > lastSignal {
		return fs.Errorf(syscall.EINVAL, "a signal frame holds one byte, the signal's number from 1 to %d", lastSignal)
	}
	// A client that signals and leaves still means it.
	_ = e.sandbox.SignalJob(context.WithoutCancel(ctx), e.job, syscall.Signal(payload[0]))
	return nil
}

func (e *execSession) resize(ctx context.Context, payload []byte) error {
	if e.start.PTY == nil {
		return fs.Errorf(syscall.EINVAL, "a resize frame needs a terminal; put pty in the start frame")
	}
	var asked wire.Size
	if err := decodeFrame("resize", payload, &asked); err != nil {
		return err
	}
	size, err := sandbox.TerminalSize(asked.Cols, asked.Rows)
	if err != nil {
		return fmt.Errorf("resize: %w", err)
	}
	// A paused guest would hold this call up, and the keys behind it.
	if e.sandbox.Info().State != sandbox.Paused || e.sandbox.Resume(ctx) == nil {
		_ = e.job.Resize(ctx, size) // it may have just ended
	}
	return nil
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
