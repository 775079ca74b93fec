package merge

import (
	"context"
	"syscall"
	"time"

	"harness/fs"
	"harness/mountd/internal/entry"
)

// A guest chooses what is on its disk, and may ask for merges itself.
const (
	maxPaths     = 200_000  // that changed on their side, and the folders that lead there
	maxNames     = 32 << 20 // of those paths together
	maxText      = 64 << 20 // of all the texts that are merged line by line
	maxRead      = 32 << 30 // a thousand links to one file are read a thousand times
	maxAncestors = 100_000
	maxLineage   = 64 << 20 // of the sources that those commits name
	maxTime      = 30 * time.Minute
)

// A budget is what is left of one limit.
type budget struct {
	left    int64
	refusal error
}

func newBudget(limit int64, format string, args ...any) *budget {
	return &budget{limit, fs.Errorf(syscall.EFBIG, format, args...)}
}

func (b *budget) spend(amount int64) error {
	if b.left -= amount; b.left < 0 {
		return b.refusal
	}
	return nil
}

// limits are those of one plan.
type limits struct{ paths, names, text, read, ancestors, lineage *budget }

func newLimits() limits {
	const advice = "; merge a few folders at a time, or have .gitignore name what is generated"
	const history = "the two histories are too long to search: a merge reads at most %d commits, and %d MiB of their sources"
	return limits{
		paths:     newBudget(maxPaths, "a merge takes at most %d paths"+advice, maxPaths),
		names:     newBudget(maxNames, "the paths of a merge may take at most %d MiB"+advice, maxNames>>20),
		text:      newBudget(maxText, "a merge combines at most %d MiB of text that changed on both sides"+advice, maxText>>20),
		read:      newBudget(maxRead, "a merge reads at most %d GiB of files"+advice, maxRead>>30),
		ancestors: newBudget(maxAncestors, history, maxAncestors, maxLineage>>20),
		lineage:   newBudget(maxLineage, history, maxAncestors, maxLineage>>20),
	}
}

func (l limits) keepPath(path string) error {
	if len(path) >= syscall.PathMax {
		return fs.Errorf(syscall.ENAMETOOLONG, "the path %.80q… is too long to merge: a path has less than %d bytes", path, syscall.PathMax)
	}
	if err := l.paths.spend(1); err != nil {
		return err
	}
	return l.names.spend(int64(len(path)))
}

func limitTime(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, maxTime,
		fs.Errorf(syscall.ETIMEDOUT, "a merge may take at most %d minutes; merge a few folders at a time", int(maxTime.Minutes())))
}

// metered returns an entry whose bytes count against the budget as they are read.
func (b *budget) metered(e entry.Entry) entry.Entry {
	if e.IsFile() {
		e.Node = meteredFile{e.Node.(fs.File), b}
	}
	return e
}

type meteredFile struct {
	fs.File
	budget *budget
}

func (f meteredFile) Open(ctx context.Context, flags int) (fs.Handle, error) {
	handle, err := f.File.Open(ctx, flags)
	return meteredHandle{handle, f.budget}, err
}

type meteredHandle struct {
	fs.Handle
	budget *budget
}

func (h meteredHandle) Read(ctx context.Context, p []byte, off int64) (int, error) {
	if err := h.budget.spend(int64(len(p))); err != nil {
		return 0, err
	}
	return h.Handle.Read(ctx, p, off)
}

func (h meteredHandle) NextData(ctx context.Context, off int64) (int64, error) {
	if sparse, ok := h.Handle.(fs.Sparse); ok {
		return sparse.NextData(ctx, off)
	}
	return off, nil
}
