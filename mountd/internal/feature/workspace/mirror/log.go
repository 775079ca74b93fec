package mirror

import (
	"context"
	"slices"

	"harness/fs"
)

// A loggedEdit is one that the guest's files have not seen.
type loggedEdit struct {
	edit
	// One that is not replayed is the guest's own, or one that it has turned its back on.
	replayed bool
	entry    *entry
	// common is the folder as the guest and the edit's author last both had it. It
	// is set for the first edit that any sandbox has synced since, and synced is
	// then the host's version that this folder had last seen.
	common fs.Dir
	synced version
}

func isReplayed(e loggedEdit) bool { return e.replayed }

// readLog finds what the guest has not seen. It returns those paths, and the
// others that have changed on the host since the last snapshot.
func (r *run) readLog(ctx context.Context, f *family) (paths []string, err error) {
	state := r.pair.State
	mark, err := readMark(ctx, r.guest.Disk(), r.guest.Root())
	if err != nil {
		return nil, err
	}
	r.isMarked = mark != ""
	// The guest has put a new folder in the place of the old.
	if !r.isMarked && r.pair.Rewound.Before(state.Time) {
		mark = state.Mark
	}
	if r.position, err = f.position(mark); err != nil {
		return nil, err
	}
	entries, err := f.since(min(r.position.earliest(), state.Seq))
	if err != nil {
		return nil, err
	}
	r.since = map[string][]loggedEdit{}
	var origins []string
	for _, entry := range entries {
		replayed := r.pair.replays(entry)
		for _, e := range entry.Edits {
			unseen := entry.Seq > r.position.at(e.Path)
			if unseen {
				r.since[e.Path] = withEdit(r.since[e.Path], loggedEdit{edit: e, replayed: replayed, entry: &entry})
			}
			if unseen && replayed && entry.Origin != "" && !slices.Contains(origins, entry.Origin) {
				origins = append(origins, entry.Origin)
			}
			if unseen || entry.Seq > state.Seq {
				paths = append(paths, e.Path)
			}
		}
	}
	for _, origin := range origins {
		if err := r.noteCommon(ctx, f, origin); err != nil {
			return nil, err
		}
	}
	return paths, nil
}

// withEdit adds an edit to those of its path. Where the guest had won a conflict,
// an undo counts as the user's edit once more, until a redo.
func withEdit(since []loggedEdit, e loggedEdit) []loggedEdit {
	base, overruled := e.entry.Overruled[e.Path]
	last := len(since) - 1
	switch {
	case !overruled || e.replayed || !e.entry.Undoes:
	case e.entry.Reopens:
		e.From, e.replayed = base, true
	case last >= 0 && since[last].entry.Reopens:
		return since[:last]
	}
	return append(since, e)
}

// replays reports whether an entry that the guest has not seen is owed to it.
func (p *Pair) replays(e entry) bool {
	return e.By == "" || e.By != p.ID && e.Time.After(p.Rewound) && e.Time.After(p.State.Forked[e.By])
}

// noteCommon prepares for a relative's edits of files that both had changed, and
// nobody had synced, when they parted. The host never had the version that both
// descend from.
func (r *run) noteCommon(ctx context.Context, f *family, origin string) error {
	disk, common := r.guest.Common(ctx, origin)
	if common == nil {
		return nil
	}
	mark, err := readMark(ctx, disk, common)
	if err != nil {
		return ctx.Err() // a commit that was dropped may be gone in part
	}
	parted, err := f.position(mark)
	if err != nil {
		return err
	}
	entries, err := f.since(parted.earliest())
	synced, taken := map[string]version{}, map[string]bool{}
	for _, entry := range entries {
		for _, e := range entry.Edits {
			if entry.Seq <= parted.at(e.Path) || taken[e.Path] {
				continue
			}
			if _, ok := synced[e.Path]; !ok {
				synced[e.Path] = e.From
			}
			taken[e.Path] = entry.By != ""
			since := r.since[e.Path]
			if at := slices.IndexFunc(since, func(l loggedEdit) bool { return l.entry.Seq == entry.Seq }); at >= 0 && entry.Origin == origin {
				since[at].common, since[at].synced = common, synced[e.Path]
			}
		}
	}
	return err
}
