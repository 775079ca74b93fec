package qemu

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"syscall"
	"testing"
)

// answering is a monitor whose VMM says output and then hangs up.
func answering(output string) *monitor {
	ours, theirs := net.Pipe()
	go func() {
		_, _ = theirs.Read(make([]byte, 1024))
		_, _ = io.WriteString(theirs, output)
		theirs.Close()
	}()
	return newMonitor(ours)
}

func TestMonitorMatchesRepliesToCommands(t *testing.T) {
	for output, want := range map[string]error{
		`{"QMP": {}}` + "\r\n" + `{"id": 7, "error": {"desc": "late"}}` + "\r\n" + `{"id": 1, "return": {}}`: nil,
		`{"id": 1, "error": {"desc": "no"}}`:                          syscall.EIO,
		`{"event": "STOP"}`:                                           errMonitorClosed{},
		strings.Repeat(" ", 2*maxMessage) + `{"id": 1, "return": {}}`: errMonitorClosed{},
	} {
		m := answering(output)
		if _, err := m.call(t.Context(), request{Execute: "stop"}); !errors.Is(err, want) {
			t.Errorf("%.80s gave %v, want %v", output, err, want)
		}
		m.conn.Close()
	}
}

func FuzzMonitor(f *testing.F) {
	f.Add(`{"id": 1, "return": {"running": true}}` + "\n" + `{"event": "BLOCK_IO_ERROR", "data": {"action": "stop"}}`)
	f.Fuzz(func(t *testing.T, output string) {
		m := answering(output)
		defer m.conn.Close()
		if _, err := m.call(context.Background(), request{Execute: "stop"}); err != nil && !errors.Is(err, syscall.EIO) {
			t.Errorf("an error of no kind: %v", err)
		}
	})
}
