package sandbox

import (
	"context"
	"maps"
	"strings"
	"sync"
	"time"

	"harness/cas"
)

const (
	// Measuring takes a pass over the store. Up to this many chunks a reader
	// waits for that, and beyond for at most measurePatience.
	quickToMeasure  = 200_000
	measurePatience = time.Second
	// restFactor is how much longer than a pass took it is until the next.
	restFactor = 20
)

// A chunk counts for the first of these that holds it.
const (
	builtRank = iota
	templateRank
	stepRank
	sandboxRank
	undoRank // removed sandboxes and dropped commits
)

// usage is one measurement of who uses the store.
type usage struct {
	cas.Usage
	epoch epoch
	added map[string]int64 // each sandbox's Sandbox.added when the pass began
}

func (u usage) of(rank int, id string) int64 { return u.Owned[cas.Owner{Rank: rank, Name: id}] }

// An epoch differs from an earlier one if a measurement could.
type epoch struct {
	store   cas.Epoch
	removed int
}

func (h *Host) epoch() epoch {
	h.mu.Lock()
	defer h.mu.Unlock()
	return epoch{h.Store.Epoch(), len(h.removed)}
}

// A gauge is the last measurement.
type gauge struct {
	mu        sync.Mutex
	last      *usage
	next      time.Time
	measuring chan struct{} // closed when the pass in the background ends
}

// measure makes a pass only if the store has changed.
func (h *Host) measure(ctx context.Context) (usage, error) {
	g, began := &h.gauge, time.Now()
	use := usage{epoch: h.epoch(), added: map[string]int64{}}
	g.mu.Lock()
	last := g.last
	g.mu.Unlock()
	if last != nil && last.epoch == use.epoch {
		return *last, nil
	}
	for _, s := range h.List() {
		use.added[s.id] = s.added.Load()
	}
	var err error
	if use.Usage, err = h.Store.Usage(ctx, h.ownerOf()); err != nil {
		return use, err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.last, g.next = &use, time.Now().Add(restFactor*time.Since(began))
	return use, nil
}

// ownerOf counts a feature's repo KIND/ID for the sandbox of that ID.
func (h *Host) ownerOf() func(cas.Repo, cas.Hash) cas.Owner {
	h.mu.Lock()
	removed := maps.Clone(h.removed)
	h.mu.Unlock()
	return func(repo cas.Repo, commit cas.Hash) cas.Owner {
		kind, id, _ := strings.Cut(repo.Name, "/")
		switch kind + "/" {
		case "template/":
			return cas.Owner{Rank: templateRank}
		case builtRepos:
			return cas.Owner{Rank: builtRank, Name: id}
		case StepRepos:
			return cas.Owner{Rank: stepRank}
		}
		_, isRemoved := removed[id]
		if _, dropped := markOfDrop(repo, commit); dropped || isRemoved {
			return cas.Owner{Rank: undoRank, Name: id}
		}
		return cas.Owner{Rank: sandboxRank, Name: id}
	}
}

// recentUsage starts a pass if one is due, and waits a moment for that. It
// returns nil if there has been none yet.
func (h *Host) recentUsage(ctx context.Context) *usage {
	g := &h.gauge
	g.mu.Lock()
	if g.last != nil && g.measuring == nil && time.Now().After(g.next) {
		done := make(chan struct{})
		g.measuring = done
		h.background.Go(func() {
			_, _ = h.measure(h.ctx)
			g.mu.Lock()
			defer g.mu.Unlock()
			g.measuring = nil
			close(done)
		})
		g.mu.Unlock()
		ctx, cancel := context.WithTimeout(ctx, measurePatience)
		defer cancel()
		_ = await(ctx, done)
		g.mu.Lock()
	}
	defer g.mu.Unlock()
	return g.last
}

// Used returns the bytes that purging the sandbox would free. In a large store
// it is the last measurement, and what the sandbox has stored since.
func (s *Sandbox) Used(ctx context.Context) (int64, error) {
	h := s.host
	var use *usage
	if h.Store.Stats().Chunks > quickToMeasure && h.ctx.Err() == nil {
		use = h.recentUsage(ctx)
	}
	if use == nil {
		measured, err := h.measure(ctx)
		if err != nil {
			return 0, err
		}
		use = &measured
	}
	since := s.added.Load() - use.added[s.id]
	return use.of(sandboxRank, s.id) + use.of(undoRank, s.id) + max(0, since) + Allocated(s.Dir()), nil
}
