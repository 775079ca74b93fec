package sshd

import (
	"context"
	"fmt"
	"io"
	"math"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"
)

const (
	maxEnv = 256
	// failureStatus is what ssh itself exits with when it cannot run a command.
	failureStatus = 255
)

// A session runs one command, or SFTP.
type session struct {
	guest   Guest
	channel ssh.Channel
	command Command
	started bool
	process Process // nil for SFTP, and if it could not be started
}

func serveSession(ctx context.Context, guest Guest, offer ssh.NewChannel) {
	channel, requests, err := offer.Accept()
	if err != nil {
		return
	}
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer channel.Close()

	s := &session{guest: guest, channel: channel}
	for request := range requests {
		run := s.begin(ctx, request)
		// The reply comes first, because the end of run closes the channel.
		_ = request.Reply(run != nil || s.adjust(request), nil)
		if run != nil {
			s.started = true
			running.Go(func() {
				if notice := guest.Notice(); notice != "" {
					s.say(notice)
				}
				s.finish(run())
			})
		}
	}
}

// begin returns the session's work, if request is one that starts it.
func (s *session) begin(ctx context.Context, request *ssh.Request) func() (Exit, error) {
	var argument struct{ Text string }
	switch {
	case s.started:
		return nil
	case request.Type == "shell":
	case ssh.Unmarshal(request.Payload, &argument) != nil:
		return nil
	case request.Type == "subsystem" && argument.Text == "sftp":
		return func() (Exit, error) { return Exit{}, serveSFTP(ctx, s.guest, s.channel) }
	case request.Type != "exec":
		return nil
	}
	s.command.Line = argument.Text
	process, err := s.guest.Start(ctx, s.command)
	if err != nil {
		// A refusal could not say why.
		return func() (Exit, error) { return Exit{}, err }
	}
	s.process = process
	return func() (Exit, error) {
		go func() {
			_, _ = io.Copy(process, s.channel)
			_ = process.CloseInput()
			_, _ = io.Copy(io.Discard, s.channel)
		}()
		return process.Copy(s.channel, s.channel.Stderr())
	}
}

// adjust acts on a request that starts nothing, and reports whether it could.
func (s *session) adjust(request *ssh.Request) bool {
	switch request.Type {
	case "env":
		var variable struct{ Name, Value string }
		return ssh.Unmarshal(request.Payload, &variable) == nil && s.setEnv(variable.Name, variable.Value)
	case "pty-req":
		var terminal struct {
			Term                      string
			Cols, Rows, Width, Height uint32
			Modes                     string
		}
		if s.started || ssh.Unmarshal(request.Payload, &terminal) != nil {
			return false
		}
		s.command.Terminal = new(sizeOf(terminal.Cols, terminal.Rows))
		return terminal.Term == "" || s.setEnv("TERM", terminal.Term)
	case "window-change":
		var window struct{ Cols, Rows, Width, Height uint32 }
		if s.command.Terminal == nil || ssh.Unmarshal(request.Payload, &window) != nil {
			return false
		}
		s.command.Terminal = new(sizeOf(window.Cols, window.Rows))
		return s.process == nil || s.process.Resize(*s.command.Terminal) == nil
	case "signal":
		var signal struct{ Name string }
		if s.process == nil || ssh.Unmarshal(request.Payload, &signal) != nil {
			return false
		}
		number := unix.SignalNum("SIG" + signal.Name)
		return number != 0 && s.process.Signal(number) == nil
	}
	return false
}

func (s *session) setEnv(name, value string) bool {
	if s.started || len(s.command.Env) >= maxEnv || name == "" || strings.ContainsAny(name, "=\x00") || strings.Contains(value, "\x00") {
		return false
	}
	s.command.Env = append(s.command.Env, name+"="+value)
	return true
}

// sizeOf takes the zeros of a client that has no terminal for the usual size.
func sizeOf(cols, rows uint32) Size {
	if cols == 0 || rows == 0 {
		return Size{Cols: 80, Rows: 24}
	}
	return Size{Cols: uint16(min(cols, math.MaxUint16)), Rows: uint16(min(rows, math.MaxUint16))}
}

func (s *session) say(sentence string) {
	fmt.Fprintf(s.channel.Stderr(), "harness: %s\r\n", sentence)
}

func (s *session) finish(exit Exit, err error) {
	if err != nil {
		s.say(err.Error())
		exit = Exit{Code: failureStatus}
	}
	_ = s.channel.CloseWrite()
	if name, named := strings.CutPrefix(unix.SignalName(exit.Signal), "SIG"); named {
		_, _ = s.channel.SendRequest("exit-signal", false, ssh.Marshal(struct {
			Name              string
			Core              bool
			Message, Language string
		}{Name: name}))
	} else {
		if exit.Signal != 0 {
			exit.Code = 128 + int(exit.Signal)
		}
		_, _ = s.channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Code uint32 }{uint32(exit.Code)}))
	}
	_ = s.channel.Close()
}
