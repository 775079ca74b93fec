package workspace

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"harness/fs"
	"harness/mountd/internal/feature/workspace/mirror"
	"harness/mountd/internal/feature/workspace/repo"
)

// copy gives a new guest the folder's files, and a repository of its own.
func (c *session) copy(ctx context.Context) error {
	if _, err := c.guest.root.Make(ctx, workspaceName, fs.Spec{Mode: syscall.S_IFDIR | 0o755}); err != nil && !errors.Is(err, syscall.EEXIST) {
		return fmt.Errorf("making %s: %w", workspaceDir, err)
	}
	r := Report{Sandbox: c.pair.Name, Folder: c.pair.Folder}
	err := c.ledgers.Copy(ctx, &c.pair, func(layout mirror.Layout, left mirror.LeftOut) error {
		if r.Notes = describeLeftOut(layout, left); layout.NoGit {
			return nil
		}
		notes, err := repo.Seed(ctx, c.guest, c.project(layout))
		r.Notes = append(r.Notes, notes...)
		return err
	})
	if err != nil {
		return fmt.Errorf("copying the workspace: %w", err)
	}
	c.remember(c.guest.s, r)
	return c.save()
}

func describeLeftOut(layout mirror.Layout, left mirror.LeftOut) (notes []string) {
	if len(layout.LeftOut) > 0 {
		over := ""
		if left.More {
			over = "over "
		}
		notes = append(notes, fmt.Sprintf("left out %s%s (%s): %s; --include PATTERN takes some in",
			over, english.Plural(left.Files, "ignored file", ""), humanize.IBytes(uint64(left.Bytes)), mirror.List(layout.LeftOut)))
	}
	notes = append(notes, describeGuarded(layout)...)
	if len(left.Tracked) > 0 && !layout.NoGit {
		notes = append(notes, fmt.Sprintf("git tracks %s, so the guest can still read that in the history; add .git to .harnessignore to give it none",
			mirror.List(left.Tracked)))
	}
	return notes
}
