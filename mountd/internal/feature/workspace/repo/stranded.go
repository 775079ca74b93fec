package repo

import (
	"context"
	"slices"
	"strings"
)

// Stranded names the commits and stashes in the guest's workspace that neither
// the host nor a remote has, as in "a stash in /workspace". Call it after Fetch.
// It takes the guest's word, so it guards against oversight alone.
func Stranded(ctx context.Context, guest Guest, p Project) ([]string, error) {
	return inTime(ctx, func(ctx context.Context) ([]string, error) { return findStranded(ctx, guest, p) })
}

func findStranded(ctx context.Context, guest Guest, p Project) ([]string, error) {
	x, err := openExchange(ctx, guest)
	if err != nil {
		return nil, err
	}
	defer x.close(ctx)
	if hasShell, err := x.has(ctx, "bin/sh"); !hasShell {
		return nil, err
	}
	if err := x.run(ctx, "looking for the guest's unsaved commits", []string{"work", "stranded"}, nil); err != nil {
		return nil, err
	}
	// Each line is "ID PHRASE".
	lines, err := x.lines(ctx, "stranded")
	if len(lines) == 0 {
		return nil, err
	}
	pairs, err := p.pairs(ctx)
	if err != nil {
		return nil, err
	}
	for _, r := range pairs {
		if lines, err = r.without(ctx, p.Scratch, lines); err != nil {
			return nil, err
		}
	}
	for i, line := range lines {
		_, lines[i], _ = strings.Cut(line, " ")
	}
	return printable(slices.Compact(lines)), nil
}

// without drops the lines that begin with a commit which the repository has.
func (r pair) without(ctx context.Context, scratch string, lines []string) ([]string, error) {
	q, err := newQuarantine(ctx, scratch, r, nil)
	defer q.discard()
	if err != nil {
		return nil, err
	}
	var ids []string
	for _, line := range lines {
		if id, _, _ := strings.Cut(line, " "); isID(id, r.Format) {
			ids = append(ids, id)
		}
	}
	commits, err := q.commits(ctx, ids)
	slices.Sort(commits)
	return slices.DeleteFunc(lines, func(line string) bool {
		id, _, _ := strings.Cut(line, " ")
		_, found := slices.BinarySearch(commits, id)
		return found
	}), err
}
