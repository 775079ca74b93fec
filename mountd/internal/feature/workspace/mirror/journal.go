package mirror

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"

	"harness/fs/atomicfile"
)

// A receipt lists what a sync, an undo or a redo wrote to the host's folder.
type receipt struct {
	Author
	ID, Name, Family string
	Branch           string
	Time             time.Time
	Edits            []edit

	// Stack is the bucket that it goes to. An undo or a redo also takes the receipt
	// with the key Reverses from the other, once all of that is reversed.
	Stack    string
	Reverses string
}

const (
	pendingKey   = "pending"
	progressFile = "progress"
	namePrefix   = "synced-by-" // of an empty file, which lets undo find the ledger by a sandbox's name
)

// writeHost carries out edits, in the order that lets it be killed at any point:
//
//  1. What they replace is stored.
//  2. Their list is stored, as the pending receipt.
//  3. Each is made, and then noted in the progress file.
//  4. The receipt is cut to those that were made, which the log takes in.
//
// It returns the edits that were made, also with an error.
func (at *site) writeHost(ctx context.Context, r receipt, content func(edit) source) ([]edit, error) {
	if len(r.Edits) == 0 {
		return nil, nil
	}
	r.ID, r.Time = rand.Text(), time.Now()
	edits, err := at.storeReplaced(ctx, r.Edits)
	if err != nil {
		return nil, err
	}
	if len(edits) < len(r.Edits) {
		r.Reverses = ""
	}
	progress, err := os.OpenFile(filepath.Join(at.dir, progressFile), os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer progress.Close()
	r.Edits = edits
	if err := at.begin(r); err != nil {
		return nil, err
	}
	b := newBatch(r.ID, r.Edits, content)
	// A line that is lost only leaves the question to the file itself.
	failure := b.run(ctx, hostWriter{at.host, at.hostRoom, &sync.Mutex{}}, func(w *write) { _, _ = fmt.Fprintln(progress, w.draft) })
	return b.outcome(), errors.Join(failure, at.settle(at.host, r, b))
}

// storeReplaced returns the edits whose files were still as planned.
func (at *site) storeReplaced(ctx context.Context, edits []edit) ([]edit, error) {
	writes := make(batch, len(edits))
	for i, e := range edits {
		writes[i] = &write{edit: e, done: !e.From.hasContent()}
	}
	err := each(ctx, writes, func(ctx context.Context, w *write) error {
		if w.done {
			return nil
		}
		err := at.objects.store(ctx, w.From, at.host.source(w.Path, w.From), at.homeRoom)
		w.done = err == nil
		if errors.Is(err, errChanged) {
			return nil
		}
		return about(w.Path, err)
	})
	return writes.outcome(), err
}

func (l *ledger) begin(r receipt) error {
	// Its time says which folder a sandbox of that name last wrote to.
	if err := atomicfile.Write(filepath.Join(l.dir, namePrefix+r.Name), nil); err != nil {
		return err
	}
	return l.update(func(tx *bolt.Tx) error { return set(tx.Bucket([]byte(metaBucket)), pendingKey, r) })
}

// settle ends the pending receipt.
func (l *ledger) settle(host *hostFolder, r receipt, b batch) error {
	// A rename that a power cut took back would look like an edit of the user's.
	folders := map[string]bool{}
	for _, w := range b {
		folders[path.Dir(w.Path)] = true
	}
	err := each(context.Background(), slices.Collect(maps.Keys(folders)), func(_ context.Context, dir string) error { return host.syncFolder(dir) })
	if err != nil {
		return err
	}
	r.Edits = b.outcome()
	whole := !slices.ContainsFunc(b, func(w *write) bool { return !w.done })
	return l.update(func(tx *bolt.Tx) error {
		err := tx.Bucket([]byte(metaBucket)).Delete([]byte(pendingKey))
		if whole && r.Reverses != "" {
			err = errors.Join(err, tx.Bucket([]byte(otherStack(r.Stack))).Delete([]byte(r.Reverses)))
		}
		if err != nil || len(r.Edits) == 0 {
			return err
		}
		stack := tx.Bucket([]byte(r.Stack))
		seq, err := stack.NextSequence()
		return errors.Join(err, set(stack, numbered(seq), r), logWrites(tx, r))
	})
}

func otherStack(name string) string {
	if name == undoBucket {
		return redoBucket
	}
	return undoBucket
}

func logWrites(tx *bolt.Tx, r receipt) error {
	f := familyIn(tx, r.Family)
	if f == nil {
		return nil
	}
	// An undo meets edits of the user's that no sync has seen yet.
	var unseen []edit
	for _, e := range r.Edits {
		if known := f.file(e.Path).version; known != e.From {
			unseen = append(unseen, edit{e.Path, known, e.From})
		}
	}
	return errors.Join(f.note(Author{}, unseen), f.note(r.Author, r.Edits))
}

// recover settles the receipt of a sync that was killed, if there is one.
func (l *ledger) recover(ctx context.Context, host *hostFolder) error {
	var r receipt
	if err := l.view(func(tx *bolt.Tx) error { return get(tx.Bucket([]byte(metaBucket)), pendingKey, &r) }); err != nil || r.ID == "" {
		return err
	}
	progress, _ := os.ReadFile(filepath.Join(l.dir, progressFile))
	noted := map[string]bool{}
	for line := range strings.Lines(string(progress)) {
		noted[line] = true
	}
	b := newBatch(r.ID, r.Edits, func(edit) source { return nil })
	err := each(ctx, b, func(ctx context.Context, w *write) error {
		host.removeDraft(path.Dir(w.Path), w.draft)
		// The user may have edited the file since.
		now, err := host.version(ctx, w.Path)
		w.done = now == w.To || now != w.From && noted[w.draft+"\n"]
		return about(w.Path, err)
	})
	if err != nil {
		return err
	}
	return l.settle(host, r, b)
}
