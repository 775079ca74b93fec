package ops

import (
	"slices"
	"strings"
	"time"

	"harness/cas"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/wire"
)

func dropRows() []Operation {
	return []Operation{
		row(Drop{}, Writing),
		row(Prune{}, Writing),
		row(Undrop{}, Managing),
		row(Reflog{}, Inspecting),
	}
}

func (c *call) describeCommits(commits []*sandbox.Commit) []wire.Snapshot {
	return describeAll(commits, func(commit *sandbox.Commit) wire.Snapshot { return describeCommit(c.sandbox, commit) })
}

func (c *call) describeDrop(commits []*sandbox.Commit, err error) (wire.Drop, error) {
	if err != nil {
		return wire.Drop{}, err
	}
	drop := wire.Drop{OK: true, Commits: c.describeCommits(commits)}
	if keep := c.host.KeepRemoved; keep > 0 && len(commits) > 0 {
		drop.Until = time.Now().Add(keep).UTC()
	}
	return drop, nil
}

// Drop takes a commit out of the history. Undrop undoes it.
type Drop struct {
	On
	Ref string `json:"snapshot_id"`
}

func (r Drop) run(c *call) (wire.Drop, error) {
	ref, err := c.checkRef(r.Ref)
	if err != nil {
		return wire.Drop{}, err
	}
	commit, err := c.sandbox.Drop(c.ctx, ref)
	return c.describeDrop([]*sandbox.Commit{commit}, err)
}

// Prune drops every commit that no branch or head leads to.
type Prune struct {
	On
	wire.Prune
}

func (r Prune) run(c *call) (wire.Drop, error) {
	if !r.DryRun {
		return c.describeDrop(c.sandbox.Prune(c.ctx))
	}
	commits, err := c.sandbox.Unreached()
	return wire.Drop{OK: err == nil, Commits: c.describeCommits(c.readable(c.sandbox, commits))}, err
}

// Undrop brings back dropped commits, and lists them.
type Undrop struct {
	On
	wire.Undrop
}

func (r Undrop) run(c *call) ([]wire.Snapshot, error) {
	commits, err := c.sandbox.Undrop(c.ctx, strings.TrimPrefix(r.SnapshotID, "commits/"))
	return c.describeCommits(commits), err
}

// Reflog lists where head and the branches have been, and the commits that
// Undrop can bring back, newest first.
type Reflog struct{ On }

func (Reflog) run(c *call) ([]wire.Move, error) {
	messages := map[cas.Hash]string{}
	message := func(id cas.Hash) string {
		if commit := c.sandbox.Kept(id); commit != nil {
			return commit.Message
		}
		if _, known := messages[id]; !known {
			stored, _ := c.host.Store.Commit(id) // one that is gone for good has none
			messages[id] = stored.Message
		}
		return messages[id]
	}
	moves := describeAll(c.sandbox.Dropped(), func(d sandbox.Dropped) wire.Move {
		move := wire.Move{Time: d.Time.UTC(), Action: "drop", From: d.ID.String(), Message: message(d.ID)}
		if d.Expired {
			move.Action = "expire"
		}
		return move
	})
	for _, m := range c.sandbox.Reflog() {
		about := m.To
		if about.IsZero() {
			about = m.From
		}
		moves = append(moves, wire.Move{Time: m.Time.UTC(), Ref: m.Ref, Action: m.Action, From: idText(m.From), To: idText(m.To), Message: message(about)})
	}
	slices.SortStableFunc(moves, func(a, b wire.Move) int { return b.Time.Compare(a.Time) })
	return moves, nil
}
