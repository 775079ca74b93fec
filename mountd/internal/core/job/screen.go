package job

import (
	"context"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/vt"

	"harness/fs"
)

const (
	// replayLimit is how much of the transcript is rendered to catch up.
	replayLimit = 1 << 20
	// replayTime bounds the work that a hostile transcript can cause.
	replayTime = 10 * time.Second
	maxCount   = 1000
)

// A screen is a function of the transcript and its resizes, so it rewinds with
// them. It is computed when asked for: output that nobody looks at costs nothing.
type screen struct {
	// stale is set without the lock, which a hostile transcript can keep held.
	stale atomic.Bool

	mu       sync.Mutex
	emulator *vt.Emulator
	offset   int64 // of the next byte to render
}

// Screen returns the text that the terminal shows now.
func (t *Table) Screen(ctx context.Context) (text string, err error) {
	s := &t.screen
	s.mu.Lock()
	defer s.mu.Unlock()
	defer func() {
		if cause := recover(); cause != nil {
			s.restart(t.terminal.Stdout.span().End, t.terminal.snapshot().Resizes)
			err = fs.Errorf(syscall.EIO, "the terminal printed what cannot be rendered (%v); the screen starts blank", cause)
		}
	}()
	kept, resizes := t.terminal.Stdout.span(), t.terminal.snapshot().Resizes
	if from := max(kept.Start, kept.End-replayLimit); s.stale.Swap(false) || s.emulator == nil || s.offset < from || s.offset > kept.End {
		s.restart(from, resizes)
	}
	if err := s.render(ctx, t.terminal.Stdout, kept.End, resizes); err != nil {
		return "", err
	}
	lines := strings.Split(s.emulator.String(), "\n")
	for i, line := range lines {
		lines[i] = strings.TrimRight(line, " \r")
	}
	if text = strings.TrimRight(strings.Join(lines, "\n"), "\n"); text != "" {
		text += "\n"
	}
	return text, nil
}

func (s *screen) render(ctx context.Context, transcript *Output, end int64, resizes []resize) error {
	buffer := make([]byte, 1024)
	for deadline := time.Now().Add(replayTime); ; {
		current, until := sizeAt(resizes, s.offset, end)
		if cols, rows := int(current.Size.Cols), int(current.Size.Rows); cols != s.emulator.Width() || rows != s.emulator.Height() {
			s.emulator.Resize(cols, rows)
		}
		if s.offset >= end || time.Now().After(deadline) || s.stale.Load() || ctx.Err() != nil {
			return ctx.Err()
		}
		n, err := (&Window{output: transcript}).Read(buffer[:min(int64(len(buffer)), until-s.offset)], s.offset)
		if err != nil || n == 0 {
			return err
		}
		s.offset += int64(n)
		if _, err := s.emulator.Write(buffer[:n]); err != nil {
			return err
		}
	}
}

// sizeAt returns the resize in force at offset, and where it stops being so.
func sizeAt(resizes []resize, offset, end int64) (current resize, until int64) {
	current = resizes[0]
	for _, next := range resizes[1:] {
		if next.Offset > offset {
			return current, min(next.Offset, end)
		}
		current = next
	}
	return current, end
}

func (s *screen) restart(offset int64, resizes []resize) {
	s.discard()
	first, _ := sizeAt(resizes, offset, offset)
	emulator := vt.NewEmulator(int(first.Size.Cols), int(first.Size.Rows))
	emulator.SetScrollbackSize(1)
	// It would loop as often as the guest says, so absurd counts are ignored.
	for _, command := range "@ILMPSTXZb" {
		emulator.RegisterCsiHandler(int(command), func(params ansi.Params) bool {
			count, _, _ := params.Param(0, 1)
			return count > maxCount
		})
	}
	// Its answers to the guest's queries would come too late to be of use.
	go func() { _, _ = io.Copy(io.Discard, emulator) }()
	s.emulator, s.offset = emulator, offset
}

// forget makes the next reader start afresh, and frees the emulator.
func (s *screen) forget() {
	s.stale.Store(true)
	go func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.stale.Load() {
			s.discard()
		}
	}()
}

func (s *screen) discard() {
	if s.emulator != nil {
		if answers, ok := s.emulator.InputPipe().(io.Closer); ok {
			_ = answers.Close()
		}
		s.emulator = nil
	}
}
