package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/term"

	"harness/mountd/client"
	"harness/mountd/wire"
)

// plainScreen undoes what a full-screen program that was cut off may have set:
// colours, a hidden cursor, the second screen, and reports of mouse and pastes.
const plainScreen = "\x1b[m\x1b[?25h\x1b[?1047l\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?2004l\r\n"

// runOnTerminal hands this terminal to a command. In raw mode Ctrl-C is a key
// like any other, so a signal that does come means that we are to leave.
func runOnTerminal(daemon *client.Client, sandbox string, command client.Command) error {
	ctx, leave := context.WithCancelCause(context.Background())
	defer leave(nil)
	resized, resizes := make(chan os.Signal, 1), make(chan wire.Size)
	signal.Notify(resized, syscall.SIGWINCH)
	command.Terminal, command.Resizes = new(windowSize()), resizes
	go func() {
		for range resized {
			resizes <- windowSize()
		}
	}()
	go func(signals <-chan os.Signal) {
		number, _ := (<-signals).(syscall.Signal)
		leave(exitError{code: 128 + int(number)})
	}(relayedSignals())
	if isTerminal(os.Stdin) {
		before, err := term.MakeRaw(int(os.Stdin.Fd()))
		if err != nil {
			return err
		}
		defer func() { _ = term.Restore(int(os.Stdin.Fd()), before) }()
	}
	err := runCommand(ctx, daemon, sandbox, command)
	if exit, _ := errors.AsType[exitError](err); isTerminal(os.Stdout) && (ctx.Err() != nil || errors.Is(exit.err, syscall.ECONNRESET)) {
		fmt.Print(plainScreen)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func windowSize() wire.Size {
	const most = 1000 // that the daemon takes
	for _, file := range []*os.File{os.Stdout, os.Stdin, os.Stderr} {
		if cols, rows, err := term.GetSize(int(file.Fd())); err == nil && min(cols, rows) > 0 {
			return wire.Size{Cols: min(cols, most), Rows: min(rows, most)}
		}
	}
	return wire.Size{Cols: 80, Rows: 24}
}
