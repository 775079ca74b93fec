package ops

import (
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"

	"harness/mountd/internal/core/sandbox"
)

// uncommitted says what of the live disk a push or an export of head leaves
// behind. Neither fails for want of that knowledge.
func (c *call) uncommitted() []string {
	live, release, err := c.sandbox.PeekDisk(c.ctx)
	if err != nil {
		return []string{fmt.Sprintf("whatever %s has not committed stays behind", c.sandbox.Name())}
	}
	defer release()
	changes, err := c.host.Changes(c.ctx, c.sandbox.Kept(live.Parent), live)
	if err != nil || len(changes) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("uncommitted work stays behind: %s changed in %s since its last commit; commit first to include that",
		english.Plural(len(changes), "file", ""), c.sandbox.Name())}
}

// unsent is uncommitted for a push or an export of the branches, which may not lead to head.
func (c *call) unsent() []string {
	head := c.sandbox.Info().Head
	if slices.ContainsFunc(c.sandbox.Branches(), func(b sandbox.Branch) bool { return c.host.Descends(b.ID, head) }) {
		return c.uncommitted()
	}
	return append(c.uncommitted(), fmt.Sprintf("head, %s, stays behind, as it is on no branch; put it on one with checkout -b NAME", sandbox.Short(head)))
}
