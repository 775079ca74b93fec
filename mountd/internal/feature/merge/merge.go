// Package merge brings the file changes of a commit, or of another sandbox's live
// disk, into a running guest: three ways, from the commit that both descend from.
//
// It plans from commits alone, which it does not trust, and then writes through the
// guest, one whole file at a time. What it replaces is in the commit that it makes
// first. A path in conflict stays as it is, and no file ever gets conflict markers.
//
// The sandbox then notes the merged commit as a source, with the paths that were taken
// in. For those, the next merge starts from there. That note is written last: without
// it a merge that was cut short only finds some of its work done already.
package merge

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"syscall"

	"harness/cas"
	"harness/fs"
	"harness/fs/ext4"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/diff"
)

// A Side wins the conflicts of a merge, each with its whole file.
type Side int

// The sides. With Neither, conflicts are reported.
const (
	Neither Side = iota
	Ours
	Theirs
)

// Options say what to merge, and how.
type Options struct {
	// Selection is the folder where a relative path starts, if it has no paths.
	diff.Selection
	Settle Side
	DryRun bool
}

// A Request merges from one sandbox into another, or the same.
type Request struct {
	Into, From *sandbox.Sandbox
	// Commit is one of From's. If nil, From's live disk is merged, and committed for that.
	Commit *sandbox.Commit
	// Label is what the messages of commits call the source.
	Label string
	// Readable returns a commit if it may serve as the common one, and else nil.
	Readable func(cas.Hash) *sandbox.Commit
	// Guest is the ID of the sandbox whose guest asks, if one does. Each gets one merge at a time.
	Guest string
	Options
}

// A Conflict is a path that was left as it is, with all below it.
type Conflict struct{ Path, Reason string }

// A Result says what a merge did, or would do. Its lists are sorted by path.
type Result struct {
	Changes   []ext4.Change
	Conflicts []Conflict
	// LeftOut holds what their side changed that is ignored, git's own, or a special file.
	LeftOut []string
	// Paths are those that were merged. If none was named, Elsewhere holds the first of
	// the others that their side changed, cut to two steps.
	Paths, Elsewhere []string
	// Before is the commit that undoes the merge, and zero if there was nothing to do.
	Before cas.Hash
	// Theirs is zero for a live disk that was not committed.
	Theirs cas.Hash
	// Bases are the common commits that the changes start from.
	Bases []cas.Hash
}

// A Service runs merges, one at a time for each sandbox.
type Service struct {
	host *sandbox.Host

	mu      sync.Mutex
	running map[string]chan struct{} // closed when that key is free
}

// New returns the merges of a host.
func New(host *sandbox.Host) *Service {
	return &Service{host: host, running: map[string]chan struct{}{}}
}

// Merge returns no error for conflicts. Once it has begun to write, it goes on even if ctx ends.
func (s *Service) Merge(ctx context.Context, r Request) (Result, error) {
	if r.Commit == nil && r.From == r.Into {
		return Result{}, fs.Errorf(syscall.EINVAL, "%s cannot be merged into itself; name a branch, a commit or a fork", r.Into.Name())
	}
	keys := []string{"into " + r.Into.ID()}
	if r.Guest != "" {
		keys = slices.Insert(keys, 0, "for "+r.Guest)
	}
	for _, key := range keys {
		unlock, err := s.lock(ctx, key)
		if err != nil {
			return Result{}, err
		}
		defer unlock()
	}
	m := &merger{Request: r, commits: newCommits(s.host, r.Readable)}
	defer m.commits.close()
	// A merge that is refused, or has nothing to do, makes no commit and wakes no sandbox.
	p, err := m.preview(ctx)
	if err == nil && !r.DryRun && p.takesAnything() {
		p, err = m.carryOut(ctx)
	}
	if err != nil {
		return Result{}, err
	}
	result := p.result()
	result.Before = m.before
	if m.Commit != nil {
		result.Theirs = m.Commit.ID
	}
	return result, nil
}

func (s *Service) lock(ctx context.Context, key string) (unlock func(), err error) {
	mine := make(chan struct{})
	for {
		s.mu.Lock()
		other := s.running[key]
		if other == nil {
			s.running[key] = mine
		}
		s.mu.Unlock()
		if other == nil {
			return func() {
				s.mu.Lock()
				defer s.mu.Unlock()
				delete(s.running, key)
				close(mine)
			}, nil
		}
		select {
		case <-other:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// A merger is one merge under way.
type merger struct {
	Request
	commits *commits
	before  cas.Hash
}

func (m *merger) plan(ctx context.Context, ours, theirs cas.Hash) (*plan, error) {
	ctx, cancel := limitTime(ctx)
	defer cancel()
	p, err := makePlan(ctx, m.commits, ours, theirs, m.Options, newLimits())
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return p, nil
}

func (m *merger) preview(ctx context.Context) (*plan, error) {
	ours, err := m.commits.peek(ctx, m.Into)
	if err != nil {
		return nil, err
	}
	if m.Commit != nil {
		m.commits.hold(m.Commit.ID, m.Commit)
		return m.plan(ctx, ours, m.Commit.ID)
	}
	theirs, err := m.commits.peek(ctx, m.From)
	if err != nil {
		return nil, err
	}
	return m.plan(ctx, ours, theirs)
}

func (m *merger) commit(ctx context.Context, s *sandbox.Sandbox, message string) (*sandbox.Commit, error) {
	commit, err := s.Commit(ctx, sandbox.CommitOptions{Message: message})
	if err != nil {
		return nil, err
	}
	m.commits.hold(commit.ID, commit)
	return commit, checkSettled(s, commit)
}

// carryOut plans again, as both guests have run on since the preview.
func (m *merger) carryOut(ctx context.Context) (*plan, error) {
	live, err := m.Into.SameDisk(ctx)
	if err != nil {
		return nil, err
	}
	if m.Commit == nil {
		if m.Commit, err = m.commit(ctx, m.From, "merged into "+m.Into.Name()); err != nil {
			return nil, err
		}
	}
	before, err := m.commit(ctx, m.Into, "before merge of "+m.Label)
	if err != nil {
		return nil, err
	}
	m.before = before.ID
	// If live still answers after this line, the generation is that of the commit.
	generation := m.Into.Info().Generation
	if _, err := live.StatFS(ctx); err != nil {
		return nil, err
	}
	p, err := m.plan(ctx, before.ID, m.Commit.ID)
	if err != nil {
		return nil, err
	}
	ctx, cancel := limitTime(context.WithoutCancel(ctx))
	defer cancel()
	if err := p.apply(ctx, live); err != nil {
		return nil, m.cutShort(cmp.Or(context.Cause(ctx), err))
	}
	// The files must be on the disk before the note is, or after a crash the next
	// merge would take them for merged and then deleted.
	if _, err := m.commits.peek(ctx, m.Into); err != nil {
		return nil, m.cutShort(err)
	}
	if err := m.Into.AddSource(ctx, sandbox.Source{ID: m.Commit.ID, Part: p.part().encode()}, generation); err != nil {
		return nil, m.cutShort(err)
	}
	return p, nil
}

func (m *merger) cutShort(err error) error {
	return fmt.Errorf("the merge is not complete: %w; merge again to finish it, or check out %s to undo it", err, sandbox.Short(m.before))
}

func (p *plan) result() Result {
	result := Result{Conflicts: p.conflicts, LeftOut: p.leftOut.sorted(), Paths: p.paths.sorted(), Elsewhere: p.elsewhere, Bases: p.bases}
	for _, s := range p.steps {
		change := ext4.Change{Kind: 'M', Path: s.path}
		if !s.was.exists() {
			change.Kind = 'A'
		} else if !s.now.exists() {
			change.Kind = 'D'
		}
		result.Changes = append(result.Changes, change)
	}
	slices.SortFunc(result.Changes, func(a, b ext4.Change) int { return cmp.Compare(a.Path, b.Path) })
	slices.SortFunc(result.Conflicts, func(a, b Conflict) int { return cmp.Compare(a.Path, b.Path) })
	return result
}
