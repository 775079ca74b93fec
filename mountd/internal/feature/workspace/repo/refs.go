package repo

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"syscall"

	"harness/fs"
)

const (
	trackingRoot = "refs/remotes/harness/"
	// Below keptRoot, SANDBOX/ID holds a commit that a fetch would have left
	// unreachable. A reflog would not do: it expires, and goes with its ref.
	keptRoot = "refs/harness/kept/"
	maxMoves = 1000
)

// A move is a ref that is to be set.
type move struct {
	Moved
	source   string // the guest's name for it
	replaces []ref  // refs in its way, as a is in the way of a/b
}

func byName(refs []ref) map[string]string {
	ids := map[string]string{}
	for _, r := range refs {
		ids[r.name] = r.id
	}
	return ids
}

// tracking returns the host's name for a tip of the guest's.
func (f *fetch) tracking(tip ref) string {
	return trackingRoot + f.namespace + "/" + strings.TrimPrefix(tip.name, "refs/heads/")
}

// propose returns a move for each tip that differs from what the host has for it.
func (f *fetch) propose(listed survey, refs []ref) []move {
	host := byName(refs)
	host["HEAD"] = f.Head
	var moves []move
	for _, tip := range listed.tips {
		name := f.tracking(tip)
		old := host[name]
		untouched := old == "" && (tip.id == listed.seeded[tip.name] || tip.id == host[tip.name])
		if tip.id != old && !untouched {
			moves = append(moves, move{Moved: Moved{Dir: f.dir, Ref: name, Old: old, New: tip.id}, source: tip.name})
		}
	}
	return moves
}

// settle drops the moves that would tell the host nothing, and checks the rest.
func (f *fetch) settle(ctx context.Context, known map[string]bool, tips, refs []ref) error {
	if len(f.moves) > maxMoves {
		return fs.Errorf(syscall.E2BIG, "%d of its branches have changed, and the limit is %d; delete some in the guest", len(f.moves), maxMoves)
	}
	host := byName(refs)
	var moves []move
	for _, m := range f.moves {
		if m.Old == "" && known[m.New] {
			// The guest only looks at an old commit, or the host's branch has gone on.
			behind, err := f.descends(ctx, host[m.source], m.New)
			if err != nil {
				return err
			}
			if behind || m.source == "HEAD" {
				continue
			}
		}
		branch, isBranch := strings.CutPrefix(m.source, "refs/heads/")
		if m.source != "HEAD" && (!isBranch || !isBranchName(branch)) {
			return fs.Errorf(syscall.EINVAL, "%.200q cannot name a branch; rename it in the guest", branch)
		}
		moves = append(moves, m)
	}
	f.moves = moves
	// A ref that is up to date must not be replaced, or the two would take turns.
	var taken []string
	for _, tip := range tips {
		if name := f.tracking(tip); host[name] == tip.id {
			taken = append(taken, name)
		}
	}
	return f.findReplaced(taken, refs)
}

// collide reports whether two refs cannot both exist.
func (f *fetch) collide(a, b string) bool {
	if f.ignoreCase {
		a, b = strings.ToLower(a), strings.ToLower(b)
	}
	if len(a) > len(b) {
		a, b = b, a
	}
	return strings.HasPrefix(b, a) && (len(a) == len(b) || b[len(a)] == '/')
}

func (f *fetch) findReplaced(taken []string, refs []ref) error {
	own, replaced := trackingRoot+f.namespace+"/", map[string]bool{}
	for i := range f.moves {
		m := &f.moves[i]
		if at := slices.IndexFunc(taken, func(other string) bool { return f.collide(other, m.Ref) }); at >= 0 {
			return fs.Errorf(syscall.EINVAL, "%.200q and %.200q cannot both be fetched; rename one in the guest", taken[at][len(own):], m.Ref[len(own):])
		}
		taken = append(taken, m.Ref)
		for _, r := range refs {
			switch {
			case r.name == m.Ref || replaced[r.name] || !f.collide(r.name, m.Ref):
			case !strings.HasPrefix(r.name, own):
				return fs.Errorf(syscall.EEXIST, "its ref %s is in the way of %s; rename that", r.name, own)
			default:
				m.replaces, replaced[r.name] = append(m.replaces, r), true
			}
		}
	}
	return nil
}

// compare fills in what can be told only with the new commits at hand.
func (f *fetch) compare(ctx context.Context) error {
	for i := range f.moves {
		m := &f.moves[i]
		ahead, err := f.descends(ctx, m.New, f.Head)
		if err != nil {
			return err
		}
		m.Ahead = ahead || f.Head == ""
		forward, err := f.descends(ctx, m.New, m.Old)
		if err != nil {
			return err
		}
		if m.Old != "" && !forward {
			m.Kept = append(m.Kept, keptRoot+f.namespace+"/"+m.Old)
		}
		for _, r := range m.replaces {
			m.Kept = append(m.Kept, keptRoot+f.namespace+"/"+r.id)
		}
	}
	return nil
}

// moveRefs needs three transactions, as git cannot delete a and make a/b in one.
// In this order, each commit has a ref wherever the work stops. A ref that has
// changed meanwhile fails its transaction.
func (f *fetch) moveRefs(ctx context.Context) error {
	var keep, drop, set []string
	for _, m := range f.moves {
		for _, name := range m.Kept {
			keep = append(keep, fmt.Sprintf("update %s %s", name, path.Base(name)))
		}
		for _, r := range m.replaces {
			drop = append(drop, fmt.Sprintf("delete %s %s", r.name, r.id))
		}
		set = append(set, fmt.Sprintf("update %s %s %s", m.Ref, m.New, m.Old))
	}
	slices.Sort(keep)
	for _, commands := range [][]string{slices.Compact(keep), drop, set} {
		if len(commands) == 0 {
			continue
		}
		if err := f.Stdin(asLines(commands)).Run(ctx, nil, "update-ref", "--no-deref", "-m", "harness: fetch", "--stdin"); err != nil {
			return err
		}
	}
	return nil
}
