package envd

import (
	"encoding/json"
	"strings"
	"syscall"
	"time"

	"connectrpc.com/connect"

	"harness/fs"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/view/e2b/call"
	"harness/mountd/wire"
)

type command struct {
	Cmd  string            `json:"cmd"`
	Args []string          `json:"args,omitempty"`
	Envs map[string]string `json:"envs,omitempty"`
	Cwd  string            `json:"cwd,omitempty"`
}

type terminal struct {
	Size wire.Size `json:"size"`
}

type startRequest struct {
	Process command   `json:"process"`
	PTY     *terminal `json:"pty"`
	Tag     string    `json:"tag"`
	Stdin   *bool     `json:"stdin"` // true if absent
}

// start takes the call's timeout for the process's too, which holds even if the client leaves.
func start(r rpc, in *startRequest, send func(*processMessage) error) error {
	request := ops.StartProcess{On: r.On(), Args: append([]string{in.Process.Cmd}, in.Process.Args...), Env: in.Process.Envs,
		Cwd: fromHome(in.Process.Cwd), User: r.user(), Tag: in.Tag, Stdin: in.Stdin == nil || *in.Stdin}
	if in.PTY != nil {
		request.PTY = &in.PTY.Size
	}
	if deadline, ok := r.ctx.Deadline(); ok {
		request.TimeoutMS = max(0, time.Until(deadline).Milliseconds()) + 1
	}
	process, err := ask(r, request)
	if err != nil {
		return err
	}
	return relay(r, process, send)
}

// A selection is the part of a request that names a process.
type selection struct {
	Process struct {
		PID int    `json:"pid"`
		Tag string `json:"tag"`
	} `json:"process"`
}

func (s selection) on(r rpc) ops.OnProcess {
	return ops.OnProcess{On: r.On(), PID: s.Process.PID, Tag: s.Process.Tag}
}

func follow(r rpc, in *selection, send func(*processMessage) error) error {
	process, err := ask(r, ops.FollowProcess{OnProcess: in.on(r)})
	if err != nil {
		return err
	}
	return relay(r, process, send)
}

type listedProcess struct {
	Config command `json:"config"`
	PID    int     `json:"pid"`
	Tag    string  `json:"tag,omitempty"`
}

type processList struct {
	Processes []listedProcess `json:"processes,omitempty"`
}

func listProcesses(r rpc, _ *empty) (list processList, err error) {
	all, err := ask(r, ops.Processes{On: r.On()})
	for _, process := range all {
		config := command{Envs: map[string]string{}, Cwd: process.Cwd}
		if len(process.Args) > 0 {
			config.Cmd, config.Args = process.Args[0], process.Args[1:]
		}
		for _, pair := range process.Env {
			name, value, _ := strings.Cut(pair, "=")
			config.Envs[name] = value
		}
		list.Processes = append(list.Processes, listedProcess{config, process.PID, process.Tag})
	}
	return list, err
}

// tell runs an operation that has nothing to answer.
func tell(r rpc, request ops.Typed[wire.Done]) (empty, error) {
	_, err := ask(r, request)
	return empty{}, err
}

type updateRequest struct {
	selection
	PTY terminal `json:"pty"`
}

func update(r rpc, in *updateRequest) (empty, error) {
	return tell(r, ops.ResizeProcess{OnProcess: in.on(r), Size: in.PTY.Size})
}

// An input is the part of a request that holds bytes for a process.
type input struct {
	Input struct {
		Stdin []byte `json:"stdin"`
		PTY   []byte `json:"pty"`
	} `json:"input"`
}

func (i input) bytes() []byte { return append(i.Input.Stdin, i.Input.PTY...) }

type inputRequest struct {
	selection
	input
}

func sendInput(r rpc, in *inputRequest) (empty, error) {
	return tell(r, ops.FeedProcess{OnProcess: in.on(r), Input: in.bytes()})
}

// An inputMessage that has neither part only keeps its stream alive.
type inputMessage struct {
	Start *selection `json:"start"`
	Data  *input     `json:"data"`
}

func streamInput(r rpc, messages *connect.ClientStream[inputMessage]) error {
	var process *selection
	for messages.Receive() {
		message, request := messages.Msg(), ops.FeedProcess{}
		switch {
		case message.Start != nil: // feeding it nothing checks that it takes input
			process = message.Start
		case message.Data == nil:
			continue
		case process == nil:
			return fs.Errorf(syscall.EINVAL, "a stream of input must begin by naming its process")
		default:
			request.Input = message.Data.bytes()
		}
		request.OnProcess = process.on(r)
		if _, err := ask(r, request); err != nil {
			return err
		}
	}
	return messages.Err()
}

func closeStdin(r rpc, in *selection) (empty, error) {
	return tell(r, ops.CloseProcessInput{OnProcess: in.on(r)})
}

type signalRequest struct {
	selection
	Signal json.RawMessage `json:"signal"` // a name or a number
}

func sendSignal(r rpc, in *signalRequest) (empty, error) {
	request := ops.SignalProcess{OnProcess: in.on(r)}
	switch string(in.Signal) {
	case `"SIGNAL_SIGKILL"`, "9":
		request.Signal = syscall.SIGKILL
	case `"SIGNAL_SIGTERM"`, "15":
		request.Signal = syscall.SIGTERM
	default:
		return empty{}, call.Lacks("signals other than SIGKILL and SIGTERM")
	}
	return tell(r, request)
}
