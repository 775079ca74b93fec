package sandbox

import (
	"errors"
	"strings"
	"sync"
	"time"

	"harness/mountd/internal/core/machine"
)

// maxConsole bounds what is kept of machines that have ended.
const maxConsole = 64 << 10

// A console is what a sandbox's machines have printed, one after another.
type console struct {
	mu      sync.Mutex
	earlier string
	current *machine.Machine
}

// Console returns the last words of the guest's kernel and of its VMM, those of
// earlier machines first. It is safe to show on a terminal.
func (s *Sandbox) Console() string {
	c := &s.console
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current == nil {
		return c.earlier
	}
	return c.earlier + wordsOf(c.current)
}

// follow shows a machine's output from now on.
func (c *console) follow(m *machine.Machine) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if m != c.current {
		c.keep(c.current)
		c.current = m
	}
}

// leave lets go of a machine, unless another has followed it.
func (c *console) leave(m *machine.Machine) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if m == c.current {
		c.keep(m)
		c.current = nil
	}
}

func (c *console) keep(m *machine.Machine) {
	if m == nil {
		return
	}
	c.earlier += wordsOf(m)
	if _, died := m.Output(); died {
		c.earlier += "harness: the machine ended at " + time.Now().UTC().Format(time.RFC3339) + "\n"
	}
	if excess := len(c.earlier) - maxConsole; excess > 0 {
		_, c.earlier, _ = strings.Cut(c.earlier[excess:], "\n")
	}
}

func wordsOf(m *machine.Machine) string {
	words, _ := m.Output()
	if words != "" && !strings.HasSuffix(words, "\n") {
		words += "\n"
	}
	return words
}

// noteFailure keeps the words of a machine that never came up.
func (c *console) noteFailure(err error) {
	if failed, ok := errors.AsType[machine.StartError](err); ok {
		c.follow(failed.Machine)
		c.leave(failed.Machine)
	}
}
