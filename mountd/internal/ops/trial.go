package ops

import (
	"cmp"
	"errors"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/wire"
)

// Map and Bisect both run commands in throwaway forks. This is what they share.

const (
	usualMaxOutput = 1 << 20
	// exitUnfinished is the code of a command that harness could not run to its end.
	exitUnfinished = 125
)

// A Trials does the work, and tells report of each result, one at a time. It ends
// early with the request's context. When it returns, only the forks that it was to keep are left.
type Trials[Result, Sum any] func(report func(Result)) (Sum, error)

// checkTrial refuses a command before anything is forked for it.
func checkTrial(command wire.Exec, maxOutput int) error {
	if maxOutput < 0 || maxOutput > maxCollected {
		return fs.Errorf(syscall.EINVAL, "max_output is %d bytes, and may be at most %s", maxOutput, sandbox.FormatSize(maxCollected))
	}
	_, _, err := planJob(command)
	return err
}

// throwawayOptions is forkOptions for forks whose commits nobody would look at.
func (c *call) throwawayOptions(body wire.Fork) (sandbox.ForkOptions, error) {
	options, err := c.forkOptions(body)
	inherit := options.Settings
	options.Throwaway = true
	options.Settings = func(settings *sandbox.Settings) error {
		settings.Autocommit = false
		return inherit(settings)
	}
	return options, err
}

// try runs a command in the call's sandbox.
func (c *call) try(command wire.Exec, maxOutput int) (wire.ExecResult, error) {
	if err := c.ctx.Err(); err != nil {
		return wire.ExecResult{ExitCode: exitUnfinished}, err
	}
	result, err := Exec{Exec: command}.runKeeping(c, int64(cmp.Or(maxOutput, usualMaxOutput)))
	if err != nil {
		return wire.ExecResult{ExitCode: exitUnfinished}, err
	}
	return result, nil
}

// throwAway deletes a fork for good, with those that its guest made. If somebody
// else has removed it, or the daemon is ending, that is seen to already.
func (c *call) throwAway(fork *sandbox.Sandbox) error {
	options := c.removeOptions()
	options.Purge = true
	_, err := fork.RemoveWith(c.unhurried(), options)
	if errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ESHUTDOWN) {
		return nil
	}
	return err
}
