package server

import (
	"context"
	"hash/maphash"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// A target's ".." are counted from where its link is when we answer, and walked
// by the client's kernel from where it has the link's folder a moment later.
// Only that client's own renames move a folder there. It reports neither the
// end of a walk nor that of a rename, so each is given this long after our answer.
const clientTime = time.Second

// climbs remembers the folders above the links that a client may be climbing
// out of. No rename runs beside a call that follows a link; see library.callLock.
type climbs struct {
	mu      sync.Mutex
	folders map[uint64]time.Time // when each may move again
	swept   time.Time
}

// jailedName stands for a path in this place's Jail.
func (p place) jailedName(names []string) uint64 {
	type jailedPath struct {
		jail uint64
		path string
	}
	return maphash.Comparable(p.seed, jailedPath{p.jail, strings.Join(names, "/")})
}

// follow returns a target for the client to follow from the link f, which is at at.
func (f *file) follow(ctx context.Context, at place) (string, error) {
	target, err := at.readlink(ctx)
	if err != nil || !at.jailed || !slices.Contains(strings.Split(target, "/"), "..") {
		return target, err
	}
	if f.where().rehomed {
		// A walk that found it in its old folder would go on from there.
		return "", syscall.ESTALE
	}
	for folder := f.where().parent; folder != nil; folder = folder.where().parent {
		if err := sleepUntil(ctx, folder.where().moved.Add(clientTime)); err != nil {
			return "", err
		}
	}
	f.session.climbs.note(at)
	return target, nil
}

func (c *climbs) note(link place) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	if now.Sub(c.swept) > clientTime {
		recent := map[uint64]time.Time{}
		for folder, vacant := range c.folders {
			if vacant.After(now) {
				recent[folder] = vacant
			}
		}
		c.folders, c.swept = recent, now
	}
	for depth := 1; depth < len(link.names); depth++ {
		c.folders[link.jailedName(link.names[:depth])] = now.Add(clientTime)
	}
}

// awaitVacant waits until no walk can be climbing out of name in dir.
func (c *climbs) awaitVacant(ctx context.Context, dir place, name string) error {
	c.mu.Lock()
	vacant := c.folders[dir.jailedName(append(slices.Clip(dir.names), name))]
	c.mu.Unlock()
	return sleepUntil(ctx, vacant)
}

func sleepUntil(ctx context.Context, when time.Time) error {
	if !when.After(time.Now()) {
		return nil
	}
	select {
	case <-time.After(time.Until(when)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// path returns the names that lead from the file up to the root.
func (f *file) path() (names []string) {
	for link := f.where(); link.parent != nil; link = link.parent.where() {
		names = append(names, link.name)
	}
	return names
}
