package repo

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/hostgit"
)

const (
	maxPackSize = 2 << 30
	maxObjects  = 2_000_000
	maxMemory   = 1 << 30 // for git, as a small pack can unfold to any size
)

// indexPack streams large files, for which sh/pack.sh makes no deltas.
func indexPack(options ...string) []string {
	return append([]string{"-c", "core.bigFileThreshold=64m", "index-pack", "--stdin", "--threads=1"}, options...)
}

// A quarantine is a draft that borrows the objects of a user's repository, and
// never writes there.
type quarantine struct {
	draft    draft
	held     []string // "^ID" for all that the user's refs hold
	boundary []string // of a shallow clone
	partial  bool
}

func newQuarantine(ctx context.Context, scratch string, r pair, refs []ref) (quarantine, error) {
	shallow, err := r.shallow(ctx)
	if err != nil {
		return quarantine{}, err
	}
	q := quarantine{boundary: strings.Fields(string(shallow)), partial: r.isPartial()}
	for _, ref := range refs {
		q.held = append(q.held, "^"+ref.id)
	}
	if r.Head != "" {
		q.held = append(q.held, "^"+r.Head)
	}
	if q.draft, err = newDraft(scratch, r.Format); err != nil {
		return q, err
	}
	q.draft.Git = q.draft.Memory(maxMemory)
	return q, q.draft.write(map[string]string{"shallow": string(shallow), "objects/info/alternates": quote(filepath.Join(r.CommonDir, "objects")) + "\n"})
}

func (q *quarantine) discard() {
	if q.draft.path != "" {
		q.draft.remove()
	}
}

// commits returns those of the IDs that name a commit.
func (q *quarantine) commits(ctx context.Context, ids []string) ([]string, error) {
	out, err := q.draft.Stdin(asLines(ids)).Output(ctx, "cat-file", "--batch-check=%(objectname) %(objecttype)")
	var commits []string
	for _, line := range hostgit.Split(out, "\n") {
		if id, ok := strings.CutSuffix(line, " commit"); ok {
			commits = append(commits, id)
		}
	}
	return commits, err
}

// reachable returns those of the IDs that are commits which the user's refs
// reach. Of any other, git does not promise the whole history.
func (q *quarantine) reachable(ctx context.Context, ids []string) (map[string]bool, error) {
	commits, err := q.commits(ctx, ids)
	if err != nil {
		return nil, err
	}
	loose, err := q.draft.Stdin(asLines(slices.Concat(commits, q.held))).Output(ctx, "rev-list", "--stdin")
	known := map[string]bool{}
	for _, id := range commits {
		known[id] = true
	}
	for _, id := range strings.Fields(loose) {
		delete(known, id)
	}
	return known, err
}

// descends is false if either ID is "".
func (q *quarantine) descends(ctx context.Context, id, ancestor string) (bool, error) {
	if id == "" || ancestor == "" {
		return false, nil
	}
	err := q.draft.Run(ctx, nil, "merge-base", "--is-ancestor", ancestor, id)
	if hostgit.ExitCode(err) == 1 {
		return false, nil
	}
	return err == nil, err
}

// verify takes a pack in, and makes the checks of a fetch under
// transfer.fsckObjects: each object is sound, and each tip has all it reaches.
func (q *quarantine) verify(ctx context.Context, pack *os.File, tips []string) error {
	var header [12]byte
	if _, err := pack.ReadAt(header[:], 0); err != nil || string(header[:4]) != "PACK" {
		return fs.Errorf(syscall.EINVAL, "what the guest sent is not a pack")
	}
	if count := binary.BigEndian.Uint32(header[8:]); count > maxObjects {
		return fs.Errorf(syscall.EFBIG, "they have %d objects, and the limit is %d", count, maxObjects)
	}
	if _, err := pack.Seek(0, 0); err != nil {
		return err
	}
	strictness := "--strict"
	if q.partial {
		strictness = "--fsck-objects" // A tree may name a file that only the server has.
	}
	if err := q.draft.Stdin(pack).Run(ctx, nil, indexPack(strictness)...); err != nil {
		return fmt.Errorf("their objects fail git's checks: %w", err)
	}
	commits, err := q.commits(ctx, tips)
	if err != nil {
		return err
	}
	if len(commits) != len(tips) {
		return fs.Errorf(syscall.EINVAL, "a branch of the guest's names something that is missing, or is not a commit")
	}
	revisions := slices.Concat(tips, q.held)
	if q.partial {
		err = q.repack(ctx, pack, revisions)
	} else {
		err = q.draft.Stdin(asLines(revisions)).Run(ctx, nil, "rev-list", "--objects", "--quiet", "--stdin")
	}
	if err != nil {
		return fmt.Errorf("their history is not whole: %w", err)
	}
	return nil
}

// repack makes up for --strict, which checks the links of all objects. It checks
// those that the revisions reach, and leaves no other object in the pack.
func (q *quarantine) repack(ctx context.Context, pack *os.File, revisions []string) error {
	list := func(options ...string) stage {
		return stage{q.draft.Git, append([]string{"-c", "remote.origin.promisor=true", "rev-list", "--objects", "--missing=allow-promisor", "--stdin"}, options...)}
	}
	// rev-list reads commits and trees, and takes a tree's word for what is a file.
	var types strings.Builder
	err := pipe(ctx, asLines(revisions), &types, list("--no-object-names", "--filter=object:type=blob", "--filter-provided-objects"),
		stage{q.draft.Git, []string{"cat-file", "--batch-check=%(objecttype)"}})
	if err != nil {
		return err
	}
	if strings.ReplaceAll(types.String(), "blob\n", "") != "" {
		return fs.Errorf(syscall.EINVAL, "a tree lists as a file something that is none")
	}
	if err := pack.Truncate(0); err != nil {
		return err
	}
	return pipe(ctx, asLines(revisions), io.NewOffsetWriter(pack, 0), list(),
		stage{q.draft.Git, []string{"pack-objects", "-q", "--stdout", "--window=0", "--threads=1", "--delta-base-offset"}})
}
