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

// listFile has a line for each item of an operation's result.
func listFile[Item any](t *tree, request ops.Typed[[]Item], line func(Item) string) node {
	return textFile{sized: always, text: func(ctx, _ context.Context) (string, error) {
		items, err := ops.Ask(ctx, t.do, request)
		var text strings.Builder
		for _, item := range items {
			fmt.Fprintln(&text, ctl.OneLine(line(item)))
		}
		return text.String(), err
	}}
}

func (t *tree) imagesFile() node {
	return listFile(t, ops.Images{}, func(image wire.Image) string { return fmt.Sprintf("%s %d %s", image.Digest, image.Size, image.Name) })
}

func (t *tree) netlogFile(s *sandbox.Sandbox) node {
	return listFile(t, ops.Netlog{On: ops.At(s)}, func(event wire.NetEvent) string { return egress.Entry(event).String() })
}
