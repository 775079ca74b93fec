package mirror

import (
	"context"
	"errors"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// An edit takes one path from a version to another.
type edit struct {
	Path     string
	From, To version
}

func (e edit) change() Change {
	switch {
	case !e.From.exists():
		return Change{'A', e.Path}
	case !e.To.exists():
		return Change{'D', e.Path}
	}
	return Change{'M', e.Path}
}

// A write is an edit that takes one system call to show.
type write struct {
	edit
	content source // To's
	draft   string // its name until it replaces the old file
	done    bool
}

// A writer changes one side. It returns errChanged if the path is no longer as planned.
type writer interface {
	write(context.Context, *write) error
}

// A batch has the writes to one side in an order that works: removals with the
// deepest first, then folders from the top, then all else.
type batch []*write

var draftPattern = regexp.MustCompile(`^\.harness-[A-Z2-7]{26}(-[0-9]+)?$`)

func draftName(id string, index int) string { return ".harness-" + id + "-" + strconv.Itoa(index) }

func isDraft(name string) bool {
	return strings.HasPrefix(name, ".harness-") && draftPattern.MatchString(name)
}

// newBatch takes edits that are sorted by path.
func newBatch(id string, edits []edit, content func(edit) source) batch {
	var removals, folders, files batch
	for _, e := range edits {
		if e.From.exists() && (!e.To.exists() || e.From.isFolder() != e.To.isFolder()) {
			removals = append(removals, &write{edit: edit{e.Path, e.From, version{}}})
			e.From = version{}
		}
		if e.To.isFolder() {
			folders = append(folders, &write{edit: e})
		} else if e.To.exists() {
			files = append(files, &write{edit: e, content: content(e)})
		}
	}
	slices.Reverse(removals)
	b := slices.Concat(removals, folders, files)
	for i, w := range b {
		w.draft = draftName(id, i)
	}
	return b
}

// run passes over the paths that have changed meanwhile, and stops at any other error.
func (b batch) run(ctx context.Context, to writer, done func(*write)) error {
	one := func(ctx context.Context, w *write) error {
		err := to.write(ctx, w)
		if w.done = err == nil; w.done {
			done(w)
		}
		if errors.Is(err, errChanged) {
			return nil
		}
		return about(w.Path, err)
	}
	rest := b
	notMade := map[string]bool{}
	for ; len(rest) > 0 && !rest[0].To.hasContent(); rest = rest[1:] {
		if w := rest[0]; !isBelow(w.Path, notMade) {
			if err := errors.Join(ctx.Err(), one(ctx, w)); err != nil {
				return err
			}
			// Where case is folded, what is in the way may be a folder that is ignored.
			notMade[w.Path] = w.To.isFolder() && !w.done
		}
	}
	return each(ctx, slices.DeleteFunc(slices.Clone(rest), func(w *write) bool { return isBelow(w.Path, notMade) }), one)
}

func isBelow(name string, folders map[string]bool) bool {
	for end := strings.LastIndexByte(name, '/'); end > 0; end = strings.LastIndexByte(name[:end], '/') {
		if folders[name[:end]] {
			return true
		}
	}
	return false
}

// outcome returns what was done, with one edit for each path, sorted.
func (b batch) outcome() []edit {
	var edits []edit
	at := map[string]int{}
	for _, w := range b {
		if i, again := at[w.Path]; w.done && again {
			edits[i].To = w.To
		} else if w.done {
			at[w.Path] = len(edits)
			edits = append(edits, w.edit)
		}
	}
	slices.SortFunc(edits, func(a, b edit) int { return strings.Compare(a.Path, b.Path) })
	return edits
}

func changesOf(edits []edit) (changes []Change) {
	for _, e := range edits {
		if !isDraft(path.Base(e.Path)) {
			changes = append(changes, e.change())
		}
	}
	return changes
}
