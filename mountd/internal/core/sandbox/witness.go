package sandbox

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"harness/cas"
	"harness/mountd/internal/core/job"
)

// A Witness is an Extension that hears of all that an audit trail needs. Like
// Observe, it may be called under any lock but a sandbox's mutex, and must not block.
type Witness interface {
	// Witness gets nil for what happened to no one sandbox.
	Witness(Handle, Happening)
}

// Facts are the details of a happening. They hold no secret, and no free text.
type Facts map[string]string

// A Happening is something that was done, or that befell a sandbox.
type Happening struct {
	Who    string // empty for the daemon itself
	Action string
	Facts  Facts
	Err    error
	// These may hold secrets: a job's script or its several arguments, and its own variables.
	Command, Env []string
}

// An Asker is who a command is for, and what they asked for.
type Asker struct{ Who, Action string }

type askerKey struct{}

// AskedBy returns a context whose commands are put down to an asker, and not to the daemon.
func AskedBy(ctx context.Context, asker Asker) context.Context {
	return context.WithValue(ctx, askerKey{}, asker)
}

func askerOf(ctx context.Context) Asker {
	asker, _ := ctx.Value(askerKey{}).(Asker)
	return asker
}

// Tell tells the witnesses of something that is about no one sandbox.
func (h *Host) Tell(happening Happening) { h.tell(nil, happening) }

func (h *Host) tell(s Handle, happening Happening) {
	h.extensions.each(func(e Extension) {
		if witness, ok := e.(Witness); ok {
			witness.Witness(s, happening)
		}
	})
}

// Tell tells the witnesses of something that no operation stands for.
func (s *Sandbox) Tell(happening Happening) { s.host.tell(s, happening) }

// tellStep leaves out a step that was asked for by name, as its operation tells of it.
func (s *Sandbox) tellStep(step string, err error) {
	action := map[string]string{"boot": "boot", "resume": "resumed", "pause": "paused", "commit": "commit-failed"}[step]
	if action == "" || step == s.asker.Action || step == "commit" && err == nil {
		return
	}
	s.Tell(Happening{Who: s.asker.Who, Action: action, Facts: Facts{"during": s.asker.Action}, Err: err})
}

// tellJobStart comes between a job's Claim and its Launch.
func (s *Sandbox) tellJobStart(j *job.Job) {
	command := j.Claimed()
	words := command.Args
	if len(words) == 0 && len(command.Script) > 0 {
		words = []string{string(command.Script)}
	}
	facts := Facts{"job": j.Name(), "cwd": command.Dir}
	if user := cmp.Or(command.User, s.Info().Shape.User); user != "" {
		facts["user"] = user
	}
	if command.Terminal != nil {
		facts["terminal"] = "true"
	}
	s.Tell(Happening{Who: j.Starter(), Action: "job-start", Facts: facts, Command: words, Env: command.Env})
}

func (s *Sandbox) tellJobEnd(j *job.Job, status job.Status, took time.Duration) {
	status.Reason = "" // it may quote the command
	s.Tell(Happening{Who: j.Starter(), Action: "job-end",
		Facts: Facts{"job": j.Name(), "status": strings.TrimSpace(status.String()), "took": took.Round(time.Millisecond).String()}})
}

// idsInEvent is how many commits one happening lists.
const idsInEvent = 20

// tellHistory tells how a change that is durable, and does not show yet, differs from the sandbox.
func (c *change) tellHistory() {
	s := c.s
	tell := func(action string, facts Facts) {
		facts["during"] = s.asker.Action
		s.Tell(Happening{Who: s.asker.Who, Action: action, Facts: facts})
	}
	tellEach := func(action string, ids []string) {
		for some := range slices.Chunk(ids, idsInEvent) {
			tell(action, Facts{"commits": strings.Join(some, ",")})
		}
	}
	var added, automatic, dropped []string
	for _, commit := range c.kept {
		switch {
		case s.commits[commit.ID] != nil:
		case slices.Contains(c.record.Automatic, commit.ID):
			automatic = append(automatic, Short(commit.ID))
		default:
			added = append(added, Short(commit.ID))
		}
	}
	for _, id := range c.dropped {
		dropped = append(dropped, Short(id))
	}
	switch {
	case s.record.Head.IsZero() && len(added) > idsInEvent: // a fork's or a clone's whole history
		tell("commits-added", Facts{"count": strconv.Itoa(len(added))})
	default:
		tellEach("commits-added", added)
	}
	tellEach("automatic-commit", automatic)
	tellEach("commits-dropped", dropped)
	headMoved := c.record.Head != s.record.Head || c.record.Branch != s.record.Branch
	for _, name := range slices.Sorted(maps.Keys(c.refs)) {
		from, to := s.refs[name], c.refs[name]
		// The move of head says it all for a branch that goes with it.
		if from != to && (name != c.record.Branch || from != s.record.Head || to != c.record.Head || !headMoved) {
			tell("branch-moved", Facts{"branch": name, "from": shortOrNone(from), "to": shortOrNone(to)})
		}
	}
	if headMoved {
		tell("head-moved", Facts{"branch": c.record.Branch, "from": shortOrNone(s.record.Head), "to": shortOrNone(c.record.Head)})
	}
}

func shortOrNone(id cas.Hash) string {
	if id.IsZero() {
		return "none"
	}
	return Short(id)
}
