package fuse

import (
	"context"
	"slices"
	"strings"
	"syscall"
	"time"

	"harness/fs"
)

// A target's ".." are counted from where its link is when we answer, and walked
// from where the link's folder is a moment later. So a folder must not move
// while a target that climbs out of it is on its way. The kernel reports neither
// the end of a walk nor that of a rename, but both need only the CPU once they
// have our answer. They are given this long.
const kernelTime = time.Second

const climbPoll = 10 * time.Millisecond

// A passage keeps the moves of a folder apart from the climbs out of it.
type passage struct {
	climbed time.Time // when a target that leaves this folder was last given out
	orphans time.Time // the same, for the children that it has lost
	moves   int       // renames in progress
	reopens time.Time // when the kernel will have caught up with the last one
}

func later(a, b time.Time) time.Time { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }

func sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return nil
	}
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// climb returns a target for the kernel to follow from the link at p.
func (t *table) climb(ctx context.Context, p *place, target string) (string, error) {
	for {
		if shown, ok, err := t.tryClimb(p, target); ok || err != nil {
			return shown, err
		}
		if err := sleep(ctx, climbPoll); err != nil {
			return "", err
		}
	}
}

func (t *table) tryClimb(p *place, target string) (shown string, ok bool, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if p.parent.gone {
		return "", false, syscall.ESTALE
	}
	shown = p.contain(target)
	if p.parent.jail() == nil {
		return shown, true, nil
	}
	var left []*place
	now, dir := time.Now(), p.parent
	for name := range strings.SplitSeq(shown, "/") {
		if name != ".." {
			continue
		}
		if dir.passage.moves > 0 || now.Before(dir.passage.reopens) {
			return "", false, nil
		}
		left, dir = append(left, dir), dir.parent
	}
	for _, dir := range left {
		dir.passage.climbed = now
	}
	return shown, true, nil
}

// contain returns target as the link at p shows it. The table's lock is held.
func (p *place) contain(target string) string {
	if jail := p.parent.jail(); jail != nil {
		return fs.ContainTarget(p.parent.namesBelow(jail), target)
	}
	return target
}

// closePassage stops climbs out of what is at name until reopen is called, and
// says when those under way will have ended.
func (t *table) closePassage(from *place, name string, to *place) (vacant time.Time, reopen func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := from.children[name]
	switch {
	case from == to:
		return time.Time{}, func() {}
	case p == nil:
		return from.passage.orphans.Add(kernelTime), func() {}
	}
	p.passage.moves++
	deeper := len(to.namesBelow(nil)) > len(from.namesBelow(nil))
	return later(p.passage.climbed, from.passage.orphans).Add(kernelTime), func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		p.passage.moves--
		if deeper && p.parent == to {
			p.passage.reopens = time.Now().Add(kernelTime)
		}
	}
}
