package sandbox

import (
	"errors"
	"strings"
	"sync"
	"time"

	"harness/vmm"
)

// maxConsole bounds what is kept of machines that have ended.
const maxConsole = 64 << 10

// A console is what a sandbox's machines have printed, one after another.
type console struct {
	mu      sync.Mutex
	earlier string
	current vmm.Machine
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
func (c *console) follow(machine vmm.Machine) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if machine != c.current {
		c.keep(c.current)
		c.current = machine
	}
}

// leave lets go of a machine, unless another has followed it.
func (c *console) leave(machine vmm.Machine) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if machine == c.current {
		c.keep(machine)
		c.current = nil
	}
}

func (c *console) keep(machine vmm.Machine) {
	if machine == nil {
		return
	}
	c.earlier += wordsOf(machine)
	if machine.Err() != nil {
		c.earlier += "harness: the machine ended at " + time.Now().UTC().Format(time.RFC3339) + "\n"
	}
	if excess := len(c.earlier) - maxConsole; excess > 0 {
		_, c.earlier, _ = strings.Cut(c.earlier[excess:], "\n")
	}
}

func wordsOf(machine vmm.Machine) string {
	words := machine.Output()
	if words != "" && !strings.HasSuffix(words, "\n") {
		words += "\n"
	}
	return words
}

// A startError is that of a machine which ended before any sandbox had it.
type startError struct {
	error
	machine vmm.Machine
}

func (e startError) Unwrap() error { return e.error }

// noteFailure keeps the words of a machine that never came up.
func (c *console) noteFailure(err error) {
	if failed, ok := errors.AsType[startError](err); ok {
		c.follow(failed.machine)
		c.leave(failed.machine)
	}
}
