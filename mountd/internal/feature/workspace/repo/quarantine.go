package repo

import (
	"context"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"harness/fs"
	"harness/mountd/internal/hostgit"
)

const (
	maxPackSize = 2 << 30
	maxObjects  = 2_000_000
	// A small pack can unfold to any size, so git's memory and time are bounded too.
	maxAllocation = "1g"
	maxVerifyTime = 10 * time.Minute
)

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
	ctx, cancel := context.WithTimeout(ctx, maxVerifyTime)
	defer cancel()
	index := []string{"index-pack", "--stdin", "--threads=1", "--strict"}
	connect := []string{"rev-list", "--objects", "--quiet", "--stdin"}
	if q.partial {
		// A tree may name a file that only the server has.
		index[3] = "--fsck-objects"
		connect = slices.Concat([]string{"-c", "remote.origin.promisor=true"}, connect, []string{"--missing=allow-promisor"})
	}
	git := q.draft.Env("GIT_ALLOC_LIMIT=" + maxAllocation)
	if err := git.Stdin(pack).Run(ctx, nil, index...); err != nil {
		return fmt.Errorf("their objects fail git's checks: %w", err)
	}
	commits, err := q.commits(ctx, tips)
	if err != nil {
		return err
	}
	if len(commits) != len(tips) {
		return fs.Errorf(syscall.EINVAL, "a branch of the guest's names something that is missing, or is not a commit")
	}
	if err := git.Stdin(asLines(slices.Concat(tips, q.held))).Run(ctx, nil, connect...); err != nil {
		return fmt.Errorf("their history is not whole: %w", err)
	}
	return nil
}
