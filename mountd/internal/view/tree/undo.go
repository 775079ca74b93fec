package tree

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/ops"
	"harness/mountd/wire"
)

func words(all ...string) string { return strings.Join(all, " ") }

func orNone(word string) string { return cmp.Or(word, "-") }

func (t *tree) removedFile() node {
	return resultFile(t, ops.Removed{}, itself, func(r wire.Removed) string {
		return words(r.ID, r.RemovedAt.Format(time.RFC3339), r.Until.Format(time.RFC3339), r.Name)
	})
}

func (t *tree) spaceFile() node {
	return resultFile(t, ops.Space{}, func(space wire.Space) []wire.Portion { return space.Parts }, func(part wire.Portion) string {
		return words(part.Kind, fmt.Sprint(part.Bytes), orNone(part.Name))
	})
}

func (t *tree) reflogFile(s *sandbox.Sandbox) node {
	return resultFile(t, ops.Reflog{On: ops.At(s)}, itself, func(m wire.Move) string {
		return words(m.Time.Format(time.RFC3339), m.Action, orNone(m.Ref), orNone(m.From), orNone(m.To), m.Message)
	})
}

func (t *tree) prunableFile(s *sandbox.Sandbox) node {
	request := ops.Prune{On: ops.At(s), Prune: wire.Prune{DryRun: true}}
	return resultFile(t, request, func(drop wire.Drop) []wire.Snapshot { return drop.Commits }, func(commit wire.Snapshot) string {
		return words(commit.ID, commit.CreatedAt.Format(time.RFC3339), commit.Message)
	})
}
