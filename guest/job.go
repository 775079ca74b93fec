package guest

import (
	"context"
	"io"
	"sync"
	"syscall"

	"harness/fs"
	"harness/guest/internal/protocol"
)

// An Exit is how a job's first process ended. Code is 0 if a signal ended it.
type Exit struct {
	Code     int
	Signal   syscall.Signal
	TimedOut bool
}

// A Job is an attachment to a job in the guest. Call Copy once; the other
// methods may be called before it or beside it.
type Job struct {
	client      *Client
	name        protocol.Attachment
	stream      protocol.Socket
	messages    protocol.Reader
	from        protocol.Offsets
	inputOffset int64
	pid         uint32

	writing sync.Mutex // keeps each Write whole, and guards inputClosed
	// Input has a stream of its own, so that it can back up and block nothing else.
	input       func() (protocol.Socket, error)
	inputClosed bool
	copying     context.Context // ends when Copy returns
	copied      context.CancelFunc
}

// openJob sends a request for a job and awaits the reply. If ctx ends first,
// undo gets the stream.
func (c *Client) openJob(ctx context.Context, id string, request []byte, undo func(protocol.Socket)) (*Job, error) {
	stream, err := c.openWithin(ctx, request, undo)
	if err != nil {
		return nil, err
	}
	j := &Job{client: c, name: protocol.Attachment{ID: id}, stream: stream, messages: protocol.Reader{From: stream}}
	answered := make(chan error, 1)
	go func() { answered <- j.awaitReply() }()
	select {
	case err = <-answered:
	case <-ctx.Done():
		go undo(stream)
		return nil, unanswered(ctx)
	}
	if err != nil {
		hangUp(stream)
		return nil, err
	}
	j.copying, j.copied = context.WithCancel(context.Background())
	j.input = sync.OnceValues(j.openInput)
	return j, nil
}

func (j *Job) awaitReply() error {
	reply, err := readReply(&j.messages)
	if err != nil {
		return j.client.explain(err)
	}
	j.name.Token, j.from, j.inputOffset = reply.Token, reply.From, reply.Input
	j.pid = reply.PID
	return reply.Err()
}

// Copy writes the job's output until the job ends, the client is done or a
// write fails. The guest keeps every byte until its Write has returned, and
// blocks the job meanwhile, so that Attach can go on from any such point.
func (j *Job) Copy(stdout, stderr io.Writer) (Exit, error) {
	defer j.copied()
	exit, err := j.copy(stdout, stderr)
	if err != nil {
		hangUp(j.stream)
	} else {
		j.client.control.hangUpSoon(j.stream)
	}
	return exit, err
}

func (j *Job) copy(stdout, stderr io.Writer) (Exit, error) {
	writers, stored, unreported := [2]io.Writer{stdout, stderr}, j.from, 0
	for {
		kind, body, err := j.messages.Next(protocol.MaxBody)
		if err != nil {
			return Exit{}, j.client.explain(err)
		}
		j.client.invalidateFiles()
		if kind != protocol.Stdout && kind != protocol.Stderr {
			return j.decodeExit(kind, body)
		}
		which := kind - protocol.Stdout
		if _, err := writers[which].Write(body); err != nil {
			return Exit{}, err
		}
		stored[which] += int64(len(body))
		if unreported += len(body); unreported >= protocol.OutputWindow/4 {
			unreported = 0
			// If the stream has failed, the next read says why.
			_, _ = j.stream.Write(protocol.Append(nil, protocol.Stored, &stored))
		}
	}
}

func (j *Job) decodeExit(kind protocol.Kind, body []byte) (Exit, error) {
	var exit protocol.Exit
	if kind != protocol.Exited || protocol.Decode(body, &exit) != nil {
		return Exit{}, j.client.explain(protocol.Violation("a job's message that is neither output nor an exit"))
	}
	return Exit{Code: int(exit.Code), Signal: syscall.Signal(exit.Signal), TimedOut: exit.TimedOut}, nil
}

// Write sends input, and waits while the job reads none. It fails with EPIPE
// after CloseInput or once Copy has returned.
func (j *Job) Write(p []byte) (int, error) {
	j.writing.Lock()
	defer j.writing.Unlock()
	var message []byte
	for sent := 0; sent < len(p); {
		part := p[sent:min(len(p), sent+protocol.MaxBody)]
		message = append(protocol.AppendHeader(message[:0], protocol.Input, len(part)), part...)
		if err := j.sendInput(message); err != nil {
			return sent, err
		}
		sent += len(part)
	}
	return len(p), nil
}

// CloseInput ends the job's input. On a terminal it types the end-of-file key.
func (j *Job) CloseInput() error {
	j.writing.Lock()
	defer j.writing.Unlock()
	if j.inputClosed {
		return nil
	}
	err := j.sendInput(protocol.Append(nil, protocol.InputEnd, nil))
	j.inputClosed = true
	if j.copying.Err() != nil {
		return nil
	}
	return err
}

func (j *Job) sendInput(message []byte) error {
	if !j.inputClosed && j.copying.Err() == nil {
		stream, err := j.input()
		if err == nil {
			_, err = stream.Write(message)
		}
		if err == nil {
			return nil
		}
	}
	if err := j.client.link.Err(); err != nil {
		return err
	}
	return fs.Errorf(syscall.EPIPE, "job %s takes no more input", j.name.ID)
}

func (j *Job) openInput() (protocol.Socket, error) {
	stream, err := j.client.openWithin(j.copying, protocol.Append(nil, protocol.OpenInput, &j.name), hangUp)
	if err == nil {
		context.AfterFunc(j.copying, func() { hangUp(stream) })
	}
	return stream, err
}

// PID is that of the job's first process, in the guest. It is 0 if the program
// could not be run, or init is too old to tell.
func (j *Job) PID() int { return int(j.pid) }

// InputOffset is how many bytes of input the guest had taken at Attach.
func (j *Job) InputOffset() int64 { return j.inputOffset }

// Resize sizes the job's terminal. It does nothing to a job that has none.
func (j *Job) Resize(size Size) error {
	if _, err := j.stream.Write(protocol.Append(nil, protocol.Resize, (*protocol.Size)(&size))); err != nil {
		return j.client.explain(err)
	}
	return nil
}
