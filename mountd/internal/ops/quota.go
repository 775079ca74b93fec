package ops

import (
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/job"
	"harness/mountd/internal/core/sandbox"
)

// These bound what one guest can cost the daemon.
const (
	maxGuestJobs   = 64      // running in one sandbox
	maxGuestOutput = 1 << 20 // of each output of an Exec
)

// A quota is something of one sandbox that guests may have only so much of.
type quota string

const (
	historyQuota quota = "history"
	jobQuota     quota = "jobs"
)

// spend calls add if check lets it. Guests do both one at a time, or all who ask
// at the same moment would find the same room.
func spend[Out any](c *call, what quota, check func() error, add func() (Out, error)) (none Out, err error) {
	if !c.caller.IsGuest() {
		return add()
	}
	release, err := c.quotaLocks.Take(c.ctx, c.sandbox.ID()+" "+string(what))
	if err != nil {
		return none, err
	}
	defer release()
	if err := check(); err != nil {
		return none, err
	}
	return add()
}

// checkHistoryQuota keeps a guest from filling the store with commits or branches.
func (c *call) checkHistoryQuota(what string, count func() int) error {
	if !c.caller.IsGuest() {
		return nil
	}
	if count := count(); count >= c.limits.GuestCommits {
		return sandbox.ErrGuestQuota(c.sandbox, count, what, c.limits.GuestCommits)
	}
	return nil
}

func (c *call) checkCommitQuota() error {
	return c.checkHistoryQuota("commits", func() int { return len(c.sandbox.Commits()) })
}

func (c *call) checkBranchQuota() error {
	return c.checkHistoryQuota("branches", func() int { return len(c.sandbox.Branches()) })
}

// checkBorrowQuota takes a checked ref. Going to another sandbox's commit keeps
// its history here, which is as good as committing. So is going back into an
// agent's turn, which then ends in a commit again.
func (c *call) checkBorrowQuota(ref string) error {
	if name, _, foreign := strings.Cut(ref, "@"); foreign && name != c.sandbox.Name() || len(c.team().Sessions()) > 0 {
		return c.checkCommitQuota()
	}
	return nil
}

func (c *call) checkJobQuota() error {
	if !c.caller.IsGuest() {
		return nil
	}
	running := 0
	for _, j := range c.sandbox.Jobs().List() {
		if j.Status().Phase == job.Running {
			running++
		}
	}
	if running >= maxGuestJobs {
		return fs.Errorf(syscall.EDQUOT, "%s has %d jobs running, and a guest may start no more; wait for one to end", c.sandbox.Name(), running)
	}
	if c.sandbox.Info().Settings.Autocommit {
		return c.checkCommitQuota()
	}
	return nil
}
