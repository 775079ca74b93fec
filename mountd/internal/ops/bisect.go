package ops

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/wire"
)

// Bisect finds the first commit in whose fork a command fails. It leaves the sandbox alone.
type Bisect struct {
	On
	wire.Bisect
}

// A bisection is a Bisect under way.
type bisection struct {
	wire.Bisect
	command wire.Exec
	options sandbox.ForkOptions
	owner   *sandbox.Sandbox  // of the commits
	commits []*sandbox.Commit // from the good one to the bad one
	report  func(wire.BisectResult)
}

func (r Bisect) run(c *call) (_ Trials[wire.BisectResult, wire.Bisected], err error) {
	b := &bisection{Bisect: r.Bisect, command: wire.Exec{Command: r.Command, User: r.User, Cwd: r.Cwd, Env: r.Env, TimeoutMS: r.TimeoutMS}}
	b.Name = cmp.Or(b.Name, generatePrefix("bisect"))
	if err := cmp.Or(checkTrial(b.command, b.MaxOutput), c.caller.checkNewName(b.Name)); err != nil {
		return nil, err
	}
	if b.owner, b.commits, err = c.between(b.Good, b.Bad); err != nil {
		return nil, err
	}
	// A history would cost each fork as much as it is long.
	if b.options, err = c.throwawayOptions(wire.Fork{NoHistory: true, Keys: b.Keys}); err != nil {
		return nil, err
	}
	return func(report func(wire.BisectResult)) (wire.Bisected, error) {
		ctx, cancel := c.host.WhileOpen(c.ctx)
		defer cancel()
		b.report = report
		found, err := b.run(c.in(ctx, c.sandbox))
		if err != nil {
			err = cmp.Or(context.Cause(ctx), err)
		}
		return found, err
	}, nil
}

// between returns the commits from one ref to a later one that the caller may read, and who keeps them.
func (c *call) between(good, bad string) (*sandbox.Sandbox, []*sandbox.Commit, error) {
	if good == "" || bad == "" {
		return nil, nil, errMissing("good or bad")
	}
	_, first, err := c.resolve(good)
	if err != nil {
		return nil, nil, err
	}
	owner, last, err := c.resolve(bad)
	if err != nil {
		return nil, nil, err
	}
	log, err := owner.Log(last.ID)
	if err != nil {
		return nil, nil, err
	}
	log = c.readable(owner, log)
	switch at := slices.IndexFunc(log, func(commit *sandbox.Commit) bool { return commit.ID == first.ID }); {
	case at > 0:
		slices.Reverse(log[:at+1])
		return owner, log[:at+1], nil
	case at == 0:
		return nil, nil, fs.Errorf(syscall.EINVAL, "%s and %s are the same commit; give an earlier one that is good", good, bad)
	case c.host.Descends(first.ID, last.ID):
		return nil, nil, fs.Errorf(syscall.EINVAL, "%s comes after %s; give the good commit first, and the later, bad one second", good, bad)
	}
	return nil, nil, fs.Errorf(syscall.EINVAL, "%s is not in the history of %s; give a good commit that its log shows", good, bad)
}

func (b *bisection) run(c *call) (found wire.Bisected, err error) {
	last := len(b.commits) - 1
	if err := b.checkEnd(c, 0, b.Good, wire.Good); err != nil {
		return found, err
	}
	if err := b.checkEnd(c, last, b.Bad, wire.Bad); err != nil {
		return found, err
	}
	good, bad, err := narrow(last, func(i int) (wire.Verdict, error) {
		result, err := b.test(c, i)
		return result.Verdict, err
	})
	if err != nil {
		return found, err
	}
	found.Candidates = describeAll(b.commits[good+1:bad+1], b.describe(c))
	if len(found.Candidates) == 1 {
		found.FirstBad = &found.Candidates[0]
	}
	for i := good; i < bad; i++ {
		if b.commits[i+1].Parent != b.commits[i].ID {
			found.Note = fmt.Sprintf("some commits between %s, which is good, and %s were dropped%s, so the damage may have been done in one of those",
				sandbox.Short(b.commits[good].ID), sandbox.Short(b.commits[bad].ID), when(c.confined(), " or are not yours"))
		}
	}
	return found, nil
}

func (b *bisection) describe(c *call) func(*sandbox.Commit) wire.Snapshot {
	return func(commit *sandbox.Commit) wire.Snapshot { return describeCommit(b.owner, commit) }
}

// checkEnd catches a wrong test too, which would else blame the commit next to an end.
func (b *bisection) checkEnd(c *call, i int, ref string, want wire.Verdict) error {
	result, err := b.test(c, i)
	if err == nil && result.Verdict != want {
		return fs.Errorf(syscall.EINVAL, "%s is not %s: the command exits with %d there; check the command, or give another commit", ref, want, result.ExitCode)
	}
	return err
}

// test takes no failure of harness's own for a verdict.
func (b *bisection) test(c *call, i int) (result wire.BisectResult, err error) {
	commit, options := b.commits[i], b.options
	options.Ref = b.owner.Name() + "@" + commit.ID.String()
	forks, err := c.forkAndTell([]string{b.Name}, options)
	if err == nil {
		in := c.in(c.ctx, forks[0])
		in.awaitServer(in.sandbox, 0)
		result.ExecResult, err = in.try(b.command, b.MaxOutput)
		result.Notes, err = in.notes, cmp.Or(err, c.throwAway(in.sandbox))
	}
	if err != nil {
		return result, fmt.Errorf("commit %s could not be tested: %w", sandbox.Short(commit.ID), err)
	}
	result.Commit, result.Verdict = b.describe(c)(commit), verdictOf(result.ExitCode)
	if b.report(result); result.Verdict == wire.Abort {
		return result, fs.Errorf(syscall.ECANCELED, "the command exited with %d at commit %s, and 128 or more ends a bisection; have it exit with 1 if that is bad, or 125 to skip",
			result.ExitCode, sandbox.Short(commit.ID))
	}
	return result, nil
}

func verdictOf(exitCode int) wire.Verdict {
	switch {
	case exitCode == 0:
		return wire.Good
	case exitCode == 125:
		return wire.Skip
	case exitCode < 128:
		return wire.Bad
	}
	return wire.Abort
}

// narrow takes it that 0 is good and last is bad. It returns a good and a later bad
// one that have only skipped ones between them. It tests the middle of the longest
// untested run, so that it soon gets away from a run of skips.
func narrow(last int, test func(int) (wire.Verdict, error)) (good, bad int, err error) {
	tested := []int{0, last} // in order: a good one, skipped ones, and a bad one
	for {
		widest := 0
		for i := range len(tested) - 1 {
			if tested[i+1]-tested[i] > tested[widest+1]-tested[widest] {
				widest = i
			}
		}
		middle := (tested[widest] + tested[widest+1]) / 2
		if middle == tested[widest] {
			return tested[0], tested[len(tested)-1], nil
		}
		verdict, err := test(middle)
		if err != nil {
			return 0, 0, err
		}
		switch tested = slices.Insert(tested, widest+1, middle); verdict {
		case wire.Good:
			tested = tested[widest+1:]
		case wire.Bad:
			tested = tested[:widest+2]
		default:
		}
	}
}
