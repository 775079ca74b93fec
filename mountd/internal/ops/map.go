package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/wire"
)

// Map runs a command in many forks of one instant, a few at a time.
type Map struct {
	On
	wire.Map
}

func (r Map) run(c *call) (Trials[wire.MapResult, wire.Mapped], error) {
	m := &mapping{Map: r.Map}
	if len(m.Inputs) > 0 && m.Count != 0 {
		return nil, fs.Errorf(syscall.EINVAL, "give a count or inputs, not both")
	}
	var err error
	if m.names, err = c.numberedNames(cmp.Or(m.Prefix, generatePrefix("map")), cmp.Or(m.Count, len(m.Inputs))); err != nil {
		return nil, err
	}
	if err := cmp.Or(m.check(), c.checkNamesFree(m.names)); err != nil {
		return nil, err
	}
	if m.options, err = c.throwawayOptions(wire.Fork{Ref: m.Ref, NoHistory: m.NoHistory, Keys: m.Keys}); err != nil {
		return nil, err
	}
	m.options.Called = spanOf(m.names)
	m.Parallel = min(cmp.Or(m.Parallel, c.usualParallel()), len(m.names))
	return func(report func(wire.MapResult)) (wire.Mapped, error) {
		ctx, cancel := c.host.WhileOpen(c.ctx)
		defer cancel()
		m.report = report
		return m.run(c.in(ctx, c.sandbox))
	}, nil
}

func (c *call) usualParallel() int {
	if c.caller.IsGuest() {
		return min(runtime.NumCPU(), c.limits.GuestForks)
	}
	return runtime.NumCPU()
}

// checkNamesFree spares a long map a clash that could be seen at its start.
func (c *call) checkNamesFree(names []string) error {
	for _, s := range c.visible() {
		if slices.Contains(names, s.Name()) {
			return fs.Errorf(syscall.EEXIST, "sandbox %s exists already; rm it or choose another prefix", s.Name())
		}
	}
	return nil
}

// A mapping is a Map under way. Its forks are counted from 0.
type mapping struct {
	wire.Map
	names   []string
	options sandbox.ForkOptions
	report  func(wire.MapResult)
	giveUp  context.CancelFunc // on the commands that are running

	// deciding is held to keep a fork, so that only one is the first to pass.
	deciding sync.Mutex

	mu      sync.Mutex
	begun   int
	failure error // that keeps the rest from beginning
	sum     wire.Mapped
}

func (m *mapping) check() error {
	switch {
	case m.Parallel < 0:
		return fs.Errorf(syscall.EINVAL, "the number of forks at once is %d, and must be 1 or more", m.Parallel)
	case !slices.Contains([]wire.Keep{"", wire.KeepFirst, wire.KeepPassed, wire.KeepFailed, wire.KeepAll}, m.Keep):
		return fs.Errorf(syscall.EINVAL, "keep is %.40q; give first, passed, failed or all", m.Keep)
	case m.ScoreUser != "" && !m.isScored():
		return fs.Errorf(syscall.EINVAL, "there is a user for the score, and no score; give one")
	}
	longest := 0
	for i, input := range m.Inputs {
		if most := maxArgument - len(wire.InputVariable+"=") - 1; len(input) > most {
			return fs.Errorf(syscall.E2BIG, "input %d has %d bytes, and a variable holds %d; put it in a file in the sandbox, and give its path", i+1, len(input), most)
		}
		if strings.Contains(input, "\x00") {
			return fs.Errorf(syscall.EINVAL, "input %d has a NUL byte", i+1)
		}
		if len(input) > len(m.Inputs[longest]) {
			longest = i
		}
	}
	err := checkTrial(m.commandOf(longest), m.MaxOutput)
	if err == nil && m.isScored() {
		err = Blame("score", checkTrial(m.scoreOf(longest), m.MaxOutput))
	}
	return err
}

// isScored counts an empty array too, which is then refused.
func (m *mapping) isScored() bool { return m.Score.Script != "" || m.Score.Args != nil }

func (m *mapping) commandOf(i int) wire.Exec { return m.execOf(m.Command, m.User, i) }

func (m *mapping) scoreOf(i int) wire.Exec { return m.execOf(m.Score, m.ScoreUser, i) }

// execOf passes an input only as data. It is never part of a command.
func (m *mapping) execOf(command wire.Command, user string, i int) wire.Exec {
	body := wire.Exec{Command: command, User: user, Cwd: m.Cwd, Env: map[string]string{}, TimeoutMS: m.TimeoutMS}
	maps.Copy(body.Env, m.Env)
	body.Env[wire.IndexVariable], body.Env[wire.CountVariable] = strconv.Itoa(i+1), strconv.Itoa(len(m.names))
	if len(m.Inputs) > 0 {
		body.Env[wire.InputVariable], body.Stdin = m.Inputs[i], m.Inputs[i]+"\n"
	}
	return body
}

// run makes the first forks as a batch, so a map that has no room is refused before anything has run.
func (m *mapping) run(c *call) (wire.Mapped, error) {
	m.options.ForkPoint = new(sandbox.ForkPoint)
	defer m.options.ForkPoint.Close()
	first, err := c.forkAndTell(m.names[:m.Parallel], m.options)
	if err != nil {
		return wire.Mapped{}, err
	}
	ctx, giveUp := context.WithCancel(c.ctx)
	defer giveUp()
	m.giveUp, m.begun, m.sum = giveUp, len(first), wire.Mapped{Count: len(m.names), Kept: []string{}}
	var workers sync.WaitGroup
	for i, fork := range first {
		workers.Go(func() { m.work(c.in(ctx, c.sandbox), i, fork) })
	}
	workers.Wait()
	won := m.Keep == wire.KeepFirst && len(m.sum.Kept) > 0
	if m.sum.OK = won || m.sum.Passed == m.sum.Count; !won && m.sum.Passed+m.sum.Failed < m.sum.Count {
		return m.sum, fmt.Errorf("the map ended after %d of %d: %w", m.sum.Passed+m.sum.Failed, m.sum.Count, cmp.Or(m.failure, context.Cause(c.ctx)))
	}
	return m.sum, nil
}

// work sees to one fork, and then to later ones, each when the last has gone.
func (m *mapping) work(c *call, i int, fork *sandbox.Sandbox) {
	m.rollOut(c, i, fork)
	for i, more := m.next(c.ctx); more; i, more = m.next(c.ctx) {
		forks, err := c.forkAndTell(m.names[i:i+1], m.options)
		switch {
		case err == nil:
			m.rollOut(c, i, forks[0])
		case c.ctx.Err() != nil:
		case wouldRecur(err):
			m.fail(err)
		default:
			result := m.newResult(i)
			result.Error = err.Error()
			m.tell(result)
		}
	}
}

// wouldRecur tells a refusal that each later fork would get from the bad luck of one.
func wouldRecur(err error) bool {
	return slices.ContainsFunc([]error{syscall.EDQUOT, syscall.ENOSPC, syscall.ENOENT, syscall.EPERM, syscall.ESHUTDOWN},
		func(kind error) bool { return errors.Is(err, kind) })
}

func (m *mapping) next(ctx context.Context) (i int, more bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.begun == len(m.names) || m.failure != nil || ctx.Err() != nil {
		return 0, false
	}
	m.begun++
	return m.begun - 1, true
}

// fail lets the commands that are running finish.
func (m *mapping) fail(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.failure = cmp.Or(m.failure, err)
}

func (m *mapping) newResult(i int) wire.MapResult {
	result := wire.MapResult{Index: i + 1, Sandbox: m.names[i], ExecResult: wire.ExecResult{ExitCode: exitUnfinished}}
	if len(m.Inputs) > 0 {
		result.Input = m.Inputs[i]
	}
	return result
}

func (m *mapping) tell(result wire.MapResult) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if result.Passed {
		m.sum.Passed++
	} else {
		m.sum.Failed++
	}
	if result.Error != "" {
		m.sum.Errors++
	}
	if result.Kept {
		m.sum.Kept = append(m.sum.Kept, result.Sandbox)
	}
	m.report(result)
}
