package repo

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"harness/fs"
)

// Moved says that a ref of the host's now follows a branch of the guest's.
type Moved struct {
	Dir      string // the repository, relative to the project's folder, which is "."
	Ref      string
	Old, New string   // Old is "" for a new ref
	Ahead    bool     // New descends from the host's HEAD, or that is unborn
	Kept     []string // the refs that now hold what this one replaced
}

// MovesRefs reports whether a change to a path in the guest's workspace may
// give Fetch something to do.
func MovesRefs(path string) bool {
	_, inside, found := strings.Cut("/"+path+"/", "/.git/")
	inside = "/" + inside
	return found && (inside == "/" || inside == "/refs/" || strings.HasSuffix(inside, "/HEAD/") || strings.HasSuffix(inside, "/packed-refs/") ||
		strings.Contains(inside, "/refs/heads/") || strings.Contains(inside, "/reftable/"))
}

// Fetch brings the branches of the guest's repositories, and a detached HEAD,
// to refs/remotes/harness/SANDBOX/ in their counterparts. A branch in which the
// guest has done nothing gets no ref, and one that it deletes keeps its ref. A
// repository that fails takes nothing, and does not hold up the others.
func Fetch(ctx context.Context, guest Guest, p Project) ([]Moved, error) {
	return inTime(ctx, func(ctx context.Context) ([]Moved, error) { return fetchAll(ctx, guest, p, true) })
}

// DryFetch returns what Fetch would, and leaves the host's repositories alone.
func DryFetch(ctx context.Context, guest Guest, p Project) ([]Moved, error) {
	return inTime(ctx, func(ctx context.Context) ([]Moved, error) { return fetchAll(ctx, guest, p, false) })
}

// A fetch is the work for one repository.
type fetch struct {
	pair
	quarantine
	number     string // names its files in the exchange
	namespace  string // of its refs
	ignoreCase bool
	moves      []move
	wants      []string // the tips that the host lacks
	request    []string // for the guest's pack-objects
}

func fetchAll(ctx context.Context, guest Guest, p Project, apply bool) ([]Moved, error) {
	pairs, err := p.pairs(ctx)
	if len(pairs) == 0 {
		return nil, err
	}
	x, err := openExchange(ctx, guest)
	if err != nil {
		return nil, err
	}
	defer x.close(ctx)
	if hasShell, err := x.has(ctx, "bin/sh"); !hasShell {
		return nil, err
	}
	var dirs []string
	for _, r := range pairs {
		dirs = append(dirs, r.dir)
	}
	if err := x.run(ctx, "listing the guest's branches", []string{"survey"}, dirs); err != nil {
		return nil, err
	}
	var failures []error
	fail := func(f *fetch, err error) {
		failures = append(failures, fmt.Errorf("the guest's commits were not fetched into %s: %w", f.Top, err))
	}
	var fetches []*fetch
	for i, r := range pairs {
		f := &fetch{pair: r, number: strconv.Itoa(i), namespace: refComponent(p.Sandbox)}
		// Worktrees of one repository share its refs, and in the guest they do not.
		if slices.ContainsFunc(pairs[:i], func(other pair) bool { return other.CommonDir == r.CommonDir }) {
			f.namespace += "+" + refComponent(r.dir)
		}
		defer f.discard()
		if err := f.prepare(ctx, x, p.Scratch); err != nil {
			fail(f, err)
		} else if len(f.moves) > 0 {
			fetches = append(fetches, f)
		}
	}
	if err := x.requestPacks(ctx, fetches, dirs); err != nil {
		return nil, errors.Join(append(failures, err)...)
	}
	var moved []Moved
	for _, f := range fetches {
		if err := f.finish(ctx, x, apply); err != nil {
			fail(f, err)
			continue
		}
		for _, m := range f.moves {
			moved = append(moved, m.Moved)
		}
	}
	return moved, errors.Join(failures...)
}

// prepare finds which refs are to move, and what to ask the guest for.
func (f *fetch) prepare(ctx context.Context, x exchange, scratch string) error {
	if err := x.failure(ctx, f.number); err != nil {
		return err
	}
	lines, err := x.lines(ctx, f.number+".refs")
	if len(lines) == 0 || lines[0] != "format "+f.Format {
		return err // With another kind of ID it is no counterpart, which Stranded reports.
	}
	listed, err := parseSurvey(lines[1:], f.Format)
	if err != nil {
		return err
	}
	refs, err := f.refs(ctx)
	if err != nil {
		return err
	}
	if f.moves = f.propose(listed, refs); len(f.moves) == 0 {
		return nil
	}
	if f.quarantine, err = newQuarantine(ctx, scratch, f.pair, refs); err != nil {
		return err
	}
	settings, err := f.Settings(ctx)
	if err != nil {
		return err
	}
	f.ignoreCase = settings.IgnoreCase
	candidates := listed.has
	for _, m := range f.moves {
		candidates = append(candidates, m.New)
		if m.Old != "" {
			candidates = append(candidates, m.Old)
		}
	}
	known, err := f.reachable(ctx, candidates)
	if err != nil {
		return err
	}
	if err := f.settle(ctx, known, listed.tips, refs); err != nil {
		return err
	}
	for _, m := range f.moves {
		if !known[m.New] {
			f.wants = append(f.wants, m.New)
		}
	}
	for _, id := range f.boundary {
		f.request = append(f.request, "--shallow "+id)
	}
	for id := range known {
		f.request = append(f.request, "^"+id)
	}
	f.request = append(f.request, f.wants...)
	return nil
}

// failure returns what the guest's git said, if it failed in one repository.
func (x exchange) failure(ctx context.Context, number string) error {
	said, err := x.lines(ctx, number+".failed")
	if len(said) > 0 {
		return fs.Errorf(syscall.ENOEXEC, "the guest's git failed, and said %.1000q", strings.Join(said, "\n"))
	}
	return err
}

func (x exchange) requestPacks(ctx context.Context, fetches []*fetch, dirs []string) error {
	fetches = slices.DeleteFunc(slices.Clone(fetches), func(f *fetch) bool { return len(f.wants) == 0 })
	if len(fetches) == 0 {
		return nil
	}
	err := x.unpack(ctx, func(w *tar.Writer) error {
		for _, f := range fetches {
			request := asLines(f.request)
			if err := addFile(w, exchangeDir+"/"+f.number+".request", request.Size(), request); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return x.run(ctx, "packing the guest's commits", []string{"pack"}, dirs)
}

// finish writes to the user's repository only once all is checked.
func (f *fetch) finish(ctx context.Context, x exchange, apply bool) error {
	var pack *os.File
	if len(f.wants) > 0 {
		err := x.failure(ctx, f.number)
		if err != nil {
			return err
		}
		if pack, err = os.Create(filepath.Join(f.draft.path, "incoming")); err != nil {
			return err
		}
		defer pack.Close()
		if err := x.copyOut(ctx, pack, exchangeDir+"/"+f.number+".pack", maxPackSize); err != nil {
			return err
		}
		if err := f.verify(ctx, pack, f.wants); err != nil {
			return err
		}
	}
	if err := f.compare(ctx); err != nil || !apply {
		return err
	}
	// From here it runs to its end: a git that is stopped leaves a temporary file.
	ctx = context.WithoutCancel(ctx)
	if pack != nil {
		if _, err := pack.Seek(0, 0); err != nil {
			return err
		}
		if err := f.Memory(maxMemory).Stdin(pack).Run(ctx, nil, indexPack()...); err != nil {
			return err
		}
	}
	return f.moveRefs(ctx)
}
