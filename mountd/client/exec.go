package client

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/coder/websocket"

	"harness/fs"
	"harness/mountd/wire"
)

// A Command is a program to run in a sandbox.
type Command struct {
	Args           []string // empty, with a terminal, for a login shell
	Script         string   // in place of Args; its #! line is obeyed
	User           string   // empty for the sandbox's
	Dir            string
	Env            map[string]string
	Timeout        time.Duration
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Signals        <-chan os.Signal // passed on to all of its processes
	// Terminal, if set, gives it a terminal of that size, which is hung up if
	// Run returns early.
	Terminal *wire.Size
	Resizes  <-chan wire.Size
}

// Run runs a command to its end and returns its exit code, 128+N for a signal.
// An error means that harness failed, not the command.
func (c *Client) Run(ctx context.Context, sandbox string, command Command) (int, error) {
	socket, signal, err := c.dialExec(ctx, sandbox, command.Signals)
	if signal != 0 {
		return 128 + int(signal), nil
	}
	if err != nil {
		return 0, err
	}
	defer func() { _ = socket.CloseNow() }()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	start := wire.Start{StdinDone: true, User: command.User, Cwd: command.Dir, Env: command.Env, PTY: command.Terminal,
		TimeoutMS: (command.Timeout + time.Millisecond - 1).Milliseconds()}
	for _, arg := range command.Args {
		start.Argv = append(start.Argv, []byte(arg))
	}
	if command.Script != "" {
		start.Command, _ = json.Marshal(command.Script) // a string always encodes
	}
	payload, err := json.Marshal(start)
	if err != nil {
		return 0, err
	}
	s := execStream{socket: socket, unanswered: make(chan struct{}, wire.StdinWindow)}
	if err := s.send(ctx, wire.FrameStart, payload); err != nil {
		return 0, err
	}
	go s.sendInput(ctx, command.Stdin)
	go s.sendEvents(ctx, command.Signals, command.Resizes)
	return s.receive(ctx, command.Stdout, command.Stderr)
}

// dialExec gives up at a signal, so that a daemon which keeps it waiting neither
// holds the client nor runs the command later.
func (c *Client) dialExec(ctx context.Context, sandbox string, signals <-chan os.Signal) (*websocket.Conn, syscall.Signal, error) {
	ctx, cancel := context.WithCancel(ctx)
	caught := make(chan syscall.Signal)
	go func() {
		var number syscall.Signal
		select {
		case signal := <-signals:
			number, _ = signal.(syscall.Signal)
			cancel()
		case <-ctx.Done():
		}
		caught <- number
	}()
	socket, err := c.dialSocket(ctx, sandboxPath(sandbox, "/exec/ws"))
	cancel()
	signal := <-caught
	if signal != 0 && err == nil {
		_ = socket.CloseNow()
	}
	return socket, signal, err
}

type execStream struct {
	socket     *websocket.Conn
	unanswered chan struct{} // stdin messages that the job has not taken
}

func (s execStream) send(ctx context.Context, frame wire.Frame, payload []byte) error {
	return s.socket.Write(ctx, websocket.MessageBinary, frame.With(payload))
}

func (s execStream) sendInput(ctx context.Context, stdin io.Reader) {
	buffer := make([]byte, 128<<10)
	for err := error(nil); stdin != nil && err == nil; {
		var n int
		if n, err = stdin.Read(buffer); n == 0 {
			continue
		}
		select {
		case s.unanswered <- struct{}{}:
			err = errors.Join(err, s.send(ctx, wire.FrameStdin, buffer[:n]))
		case <-ctx.Done():
			return
		}
	}
	_ = s.send(ctx, wire.FrameStdinEnd, nil)
}

func (s execStream) sendEvents(ctx context.Context, signals <-chan os.Signal, resizes <-chan wire.Size) {
	for {
		select {
		case size := <-resizes:
			payload, _ := json.Marshal(size)
			_ = s.send(ctx, wire.FrameResize, payload)
		case signal := <-signals:
			if number, ok := signal.(syscall.Signal); ok {
				_ = s.send(ctx, wire.FrameSignal, []byte{byte(number)})
			}
		case <-ctx.Done():
			return
		}
	}
}

func (s execStream) receive(ctx context.Context, stdout, stderr io.Writer) (int, error) {
	outputs := map[wire.Frame]io.Writer{wire.FrameStdout: stdout, wire.FrameStderr: stderr}
	var outputErr error
	for {
		_, message, err := s.socket.Read(ctx)
		if ctx.Err() != nil {
			return 0, ctx.Err()
		}
		if err != nil || len(message) == 0 {
			return 0, fs.Errorf(syscall.ECONNRESET, "the daemon went away while the command ran; look for it in the sandbox's jobs/")
		}
		switch frame, payload := wire.Frame(message[0]), message[1:]; frame {
		case wire.FrameStdinDone:
			select {
			case <-s.unanswered:
			default:
			}
		case wire.FrameExit:
			var exit wire.Exit
			if err := json.Unmarshal(payload, &exit); err != nil || exit.Error == "" {
				return exit.Code, errors.Join(err, outputErr)
			}
			return exit.Code, errors.New(exit.Error)
		default:
			if outputs[frame] == nil {
				continue
			}
			if _, err := outputs[frame].Write(payload); err != nil {
				// As for a local command whose reader has gone: `run yes | head`.
				outputs[frame] = nil
				_ = s.send(ctx, wire.FrameSignal, []byte{byte(syscall.SIGPIPE)})
				if !errors.Is(err, syscall.EPIPE) {
					outputErr = err
				}
			}
		}
	}
}
