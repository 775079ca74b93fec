package workspace

import (
	"context"
	"encoding/json"
	"slices"

	"harness/cas"
	"harness/fs"
	"harness/mountd/internal/core/sandbox"
)

const (
	// pastCommits is how many of the newest are searched for an older text.
	pastCommits = 20
	// maxAncestors bounds the search for the commit at which two sandboxes parted.
	maxAncestors = 1000
)

// Past gives the newest commits, and the first.
func (g guest) Past(ctx context.Context) (past []fs.Dir) {
	commits := slices.SortedFunc(slices.Values(g.s.Commits()), func(a, b *sandbox.Commit) int { return b.Time.Compare(a.Time) })
	if len(commits) > pastCommits {
		commits = slices.Delete(commits, pastCommits, len(commits)-1)
	}
	for _, commit := range commits {
		if _, folder, err := g.open(ctx, commit); err == nil {
			past = append(past, folder)
		}
	}
	return past
}

func (g guest) open(ctx context.Context, commit *sandbox.Commit) (top, folder fs.Dir, err error) {
	image, err := g.host.OpenDisk(commit)
	if err != nil {
		return nil, nil, err
	}
	folder, err = workspaceIn(ctx, image.Root())
	return image.Root(), folder, err
}

// parents has a commit's parent, and the instants at which forks were made since.
func parents(commit *sandbox.Commit) []cas.Hash {
	ids := []cas.Hash{commit.Parent}
	for _, source := range commit.Sources() {
		if len(source.Part) == 0 {
			ids = append(ids, source.ID)
		}
	}
	return ids
}

func (s *snapshot) Origin() string {
	origin, _ := json.Marshal(parents(s.disk)) // hashes always encode
	return string(origin)
}

func (s *snapshot) Common(ctx context.Context, origin string) (disk, folder fs.Dir) {
	var tips []cas.Hash
	if json.Unmarshal([]byte(origin), &tips) != nil {
		return nil, nil
	}
	var newest *sandbox.Commit
	theirs := s.ancestors(tips)
	for id, commit := range s.ancestors(parents(s.disk)) {
		if theirs[id] != nil && (newest == nil || commit.Time.After(newest.Time)) {
			newest = commit
		}
	}
	if newest == nil {
		return nil, nil
	}
	disk, folder, _ = s.open(ctx, newest) // without it there is only a conflict more
	return disk, folder
}

func (g guest) ancestors(queue []cas.Hash) map[cas.Hash]*sandbox.Commit {
	all := map[cas.Hash]*sandbox.Commit{}
	for ; len(queue) > 0 && len(all) < maxAncestors; queue = queue[1:] {
		if all[queue[0]] != nil {
			continue
		}
		if commit, err := g.host.ReadCommit(queue[0]); err == nil {
			all[commit.ID], queue = commit, append(queue, parents(commit)...)
		}
	}
	return all
}
