package tree

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"unicode"

	"harness/cas"
	"harness/fs"
	"harness/mountd/internal/core/sandbox"
)

// A changesFile compares a commit with its parent or, if that was dropped,
// with the nearest ancestor that was not.
type changesFile struct {
	isFile
	t      *tree
	s      *sandbox.Sandbox
	commit *sandbox.Commit
}

func (f changesFile) text(ctx context.Context) (string, error) {
	parent, err := f.s.Before(f.commit)
	if err != nil {
		return "", err
	}
	key := [2]cas.Root{1: f.commit.Disk()}
	if parent != nil {
		key[0] = parent.Disk()
	}
	return cached(f.t.caches.changes, key, func() (string, error) {
		changes, err := f.t.host.Changes(ctx, parent, f.commit)
		var text strings.Builder
		for _, change := range changes {
			// The guest chooses the names, and must not be able to forge a line.
			if strings.ContainsFunc(change.Path, unicode.IsControl) {
				change.Path = strconv.Quote(change.Path)
			}
			fmt.Fprintf(&text, "%c\t%s\n", change.Kind, change.Path)
		}
		return text.String(), err
	})
}

// Stat leaves it to Open to say what is wrong with a damaged disk.
func (f changesFile) Stat(ctx context.Context) (fs.Attr, error) {
	text, _ := f.text(ctx)
	return newAttr(syscall.S_IFREG|0o444, int64(len(text)), f.commit.Time, fs.Direct), ctx.Err()
}

func (f changesFile) Open(ctx context.Context, flags int) (fs.Handle, error) {
	text, err := f.text(ctx)
	if err != nil {
		return nil, reportDamage(f.s, f.commit, err)
	}
	return fixedFile{text: text}.Open(ctx, flags)
}
