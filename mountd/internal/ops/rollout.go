package ops

import (
	"context"
	"fmt"
	"time"

	"harness/mountd/internal/core/sandbox"
	"harness/mountd/wire"
)

// A rollout is the life of one of a map's forks. Its call is about that fork.
type rollout struct {
	*call
	of     *mapping
	source *sandbox.Sandbox
	result wire.MapResult
	// These are for taking back what scoring does.
	guestAPI sandbox.GuestAPI
	rebooted bool
	unsaved  error // why the commit before the score has no memory, though the fork may be kept
}

// rollOut tells of a fork once it is kept or gone, unless the map was over before its command.
func (m *mapping) rollOut(c *call, i int, fork *sandbox.Sandbox) {
	r := &rollout{call: c.in(c.ctx, fork), of: m, source: c.sandbox, result: m.newResult(i), guestAPI: fork.Info().Settings.GuestAPI}
	r.result.SandboxID = fork.ID()
	if err := r.judge(i); err != nil {
		r.result.Error = err.Error()
	}
	counts := r.decide()
	if r.result.Kept && m.Keep != wire.KeepFirst {
		// There may be hundreds, and the later forks need their memory.
		r.noteIf(fork.Pause(r.unhurried()), "it was not paused")
	}
	if !r.result.Kept {
		r.noteIf(c.throwAway(fork), "it was not removed")
	}
	if r.result.Notes = r.notes; counts {
		m.tell(r.result)
	}
}

func (r *rollout) noteIf(err error, what string) {
	if err != nil {
		r.notes = append(r.notes, what+": "+err.Error())
	}
}

// judge runs the command, and then the score if there is one.
func (r *rollout) judge(i int) (err error) {
	m := r.of
	r.awaitServer(r.sandbox, 0)
	began := time.Now()
	r.result.ExecResult, err = r.try(m.commandOf(i), m.MaxOutput)
	r.result.TookMS = time.Since(began).Milliseconds()
	if err != nil || !m.isScored() {
		r.result.Passed = err == nil && r.result.ExitCode == 0
		return err
	}
	var score wire.ExecResult
	if err = r.serving(r.reboot); err == nil {
		score, err = r.try(m.scoreOf(i), m.MaxOutput)
	}
	if err != nil {
		return fmt.Errorf("it was not scored: %w", err)
	}
	r.result.Score, r.result.Passed = &score, score.ExitCode == 0
	return nil
}

// reboot boots the disk of this instant. No process gets to hear of its end.
func (r *rollout) reboot(ctx context.Context) error {
	const message = "before scoring"
	// Else a process could queue a command, which would run after the boot.
	if err := r.sandbox.Set(ctx, func(s *sandbox.Settings) { s.GuestAPI = sandbox.GuestOff }); err != nil {
		return err
	}
	if r.of.Keep != "" {
		_, r.unsaved = r.sandbox.Commit(ctx, sandbox.CommitOptions{Message: message})
	}
	if r.of.Keep == "" || r.unsaved != nil {
		if _, err := r.sandbox.CommitDisk(ctx, message, func(*sandbox.Shape) {}); err != nil {
			return err
		}
	}
	r.rebooted = true
	return r.sandbox.Checkout(ctx, "HEAD", sandbox.CheckoutOptions{Force: true, Boot: true})
}

// decide keeps the fork if it is to stay, and reports whether its result counts.
func (r *rollout) decide() (counts bool) {
	keep := r.of.Keep
	if keep == wire.KeepFirst {
		r.of.deciding.Lock()
		defer r.of.deciding.Unlock()
	}
	if r.ctx.Err() != nil {
		return false
	}
	if keep == "" || keep != wire.KeepAll && r.result.Passed == (keep == wire.KeepFailed) {
		return true
	}
	err := r.retain()
	r.noteIf(err, "it was not kept")
	if r.result.Kept = err == nil; r.result.Kept && keep == wire.KeepFirst {
		r.of.giveUp()
	}
	return true
}

// retain leaves the fork as its command did, with no trace of the score but that job's output.
func (r *rollout) retain() error {
	if r.rebooted {
		r.noteIf(r.unsaved, "it is kept with its disk, and without its memory and processes")
		r.noteIf(r.sandbox.Checkout(r.ctx, "HEAD", sandbox.CheckoutOptions{Force: true}), "it did not go back to before the score")
	}
	autocommit := r.source.Info().Settings.Autocommit
	return r.sandbox.Retain(r.ctx, func(s *sandbox.Settings) { s.Autocommit, s.GuestAPI = autocommit, r.guestAPI })
}
