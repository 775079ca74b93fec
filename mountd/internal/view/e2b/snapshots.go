package e2b

import (
	"cmp"
	"crypto/rand"
	"net/http"
	"slices"
	"strings"

	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/view/e2b/call"
	"harness/mountd/internal/view/e2b/templates"
)

// A snapshot is a template, so package templates finds it for create, and deletes it.
type snapshot struct {
	SnapshotID string   `json:"snapshotID"`
	Names      []string `json:"names"`
}

func snapshotOf(image string) snapshot {
	id := templates.Reference(image)
	return snapshot{SnapshotID: id, Names: []string{id}}
}

func createSnapshot(c *call.Call) error {
	var body struct {
		Name   string `json:"name"`
		Memory *bool  `json:"memory"`
	}
	box, err := find(c, &body)
	if err != nil {
		return err
	}
	image, err := templates.ImageFor(cmp.Or(strings.TrimSpace(body.Name), "snapshot-"+rand.Text()[:12]))
	if err != nil {
		return err
	}
	if _, err := call.Ask(c, ops.CommitImage{On: on(box), Image: image, DiskOnly: !isNotFalse(body.Memory)}); err != nil {
		return err
	}
	return c.Send(http.StatusCreated, snapshotOf(image))
}

func listSnapshots(c *call.Call) error {
	images, err := call.Ask(c, ops.BuiltImages{})
	if err != nil {
		return err
	}
	source, name := c.R.URL.Query().Get("sandboxID"), c.R.URL.Query().Get("name")
	images = slices.DeleteFunc(images, func(b sandbox.Built) bool {
		id := templates.Reference(b.Name)
		untagged := id[:strings.LastIndex(id, ":")]
		return b.Origin == nil || source != "" && source != b.Origin.ID || name != "" && name != id && !strings.EqualFold(name, untagged)
	})
	return sendPage(c, images, func(b sandbox.Built) string { return placeOf(b.Made, b.Name) }, func(b sandbox.Built) snapshot { return snapshotOf(b.Name) })
}
