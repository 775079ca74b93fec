package merge

import (
	"context"
	"errors"
	"syscall"

	"harness/cas"
	"harness/fs"
	"harness/fs/ext4"
	"harness/mountd/internal/core/sandbox"
)

// commits is the history of the store, and of the instants that a merge has peeked at.
type commits struct {
	host *sandbox.Host
	// readable finds the commits whose files may be read.
	readable func(cas.Hash) *sandbox.Commit

	held     map[cas.Hash]*sandbox.Commit
	roots    map[cas.Hash]fs.Dir
	releases []func()
}

func newCommits(host *sandbox.Host, readable func(cas.Hash) *sandbox.Commit) *commits {
	return &commits{host: host, readable: readable, held: map[cas.Hash]*sandbox.Commit{}, roots: map[cas.Hash]fs.Dir{}}
}

// hold keeps a commit's disk from being collected, until close.
func (c *commits) hold(id cas.Hash, commit *sandbox.Commit) {
	disk := c.host.Store.OpenTree(commit.Disk())
	c.held[id], c.releases = commit, append(c.releases, func() { _ = disk.Close() })
}

// peek holds a sandbox's disk as it is now, under an ID that means nothing elsewhere.
func (c *commits) peek(ctx context.Context, s *sandbox.Sandbox) (cas.Hash, error) {
	commit, release, err := s.PeekDisk(ctx)
	if err != nil {
		return cas.Hash{}, err
	}
	defer release()
	id := cas.Hash{byte(len(c.held) + 1)}
	c.hold(id, commit)
	return id, checkSettled(s, commit)
}

// checkSettled refuses the disk of a running guest that may have left files half written.
func checkSettled(s *sandbox.Sandbox, commit *sandbox.Commit) error {
	if commit.Unfrozen() && s.Info().State == sandbox.Running {
		return fs.Errorf(syscall.EAGAIN, "%s did not write out its files in time; try again when it is less busy", s.Name())
	}
	return nil
}

func (c *commits) close() {
	for _, release := range c.releases {
		release()
	}
}

func (c *commits) lineage(id cas.Hash) (cas.Hash, []sandbox.Source, error) {
	commit := c.kept(id)
	if commit == nil {
		var err error
		if commit, err = c.host.ReadCommit(id); errors.Is(err, syscall.ENOENT) {
			return cas.Hash{}, nil, nil
		} else if err != nil {
			return cas.Hash{}, nil, err
		}
	}
	return commit.Parent, commit.Sources(), nil
}

func (c *commits) kept(id cas.Hash) *sandbox.Commit {
	if commit := c.held[id]; commit != nil {
		return commit
	}
	return c.readable(id)
}

func (c *commits) hasFiles(id cas.Hash) bool { return c.kept(id) != nil }

func (c *commits) files(id cas.Hash) (fs.Dir, error) {
	if root := c.roots[id]; root != nil {
		return root, nil
	}
	commit := c.kept(id)
	if commit == nil {
		return nil, fs.Errorf(syscall.ESTALE, "commit %s was dropped meanwhile; try again", sandbox.Short(id))
	}
	c.hold(id, commit)
	image, err := c.host.OpenDisk(commit)
	if err != nil {
		return nil, err
	}
	c.roots[id] = image.Root()
	return c.roots[id], nil
}

func (c *commits) changes(ctx context.Context, from, to cas.Hash) ([]ext4.Change, error) {
	for _, id := range []cas.Hash{from, to} {
		if _, err := c.files(id); err != nil {
			return nil, err
		}
	}
	return c.host.Changes(ctx, c.held[from], c.held[to])
}
