package tree

import (
	"context"
	"fmt"
	"strings"

	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/egress"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/view/ctl"
	"harness/mountd/wire"
)

// resultFile has a line for each item of an operation's result. It shows no
// size, so that only a read runs the operation.
func resultFile[Out, Item any](t *tree, request ops.Typed[Out], items func(Out) []Item, line func(Item) string) textFile {
	return textFile{text: func(ctx, _ context.Context) (string, error) {
		result, err := ops.Ask(ctx, t.do, request)
		var text strings.Builder
		for _, item := range items(result) {
			fmt.Fprintln(&text, ctl.OneLine(line(item)))
		}
		return text.String(), err
	}}
}

func itself[Item any](items []Item) []Item { return items }

// listFile is a resultFile that is cheap to make, and so has a size.
func listFile[Item any](t *tree, request ops.Typed[[]Item], line func(Item) string) node {
	file := resultFile(t, request, itself, line)
	file.sized = always
	return file
}

func (t *tree) imagesFile() node {
	return listFile(t, ops.Images{}, func(image wire.Image) string { return fmt.Sprintf("%s %d %s", image.Digest, image.Size, image.Name) })
}

func (t *tree) netlogFile(s *sandbox.Sandbox) node {
	return listFile(t, ops.Netlog{On: ops.At(s)}, func(event wire.NetEvent) string { return egress.Entry(event).String() })
}
