package main

import (
	"errors"
	"path/filepath"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"harness/mountd/wire"
)

func imagesCommand() command {
	return command{name: "images", args: "[rm IMAGE… | tag IMAGE NAME]", most: -1, run: images, flags: outputFlags("their names"), suggest: []suggester{oneOf("rm", "tag"), oneOf()},
		summary:  "list the images, remove some, or give one another name",
		about:    "Sandboxes keep their disks. Unless it came from harness build, a removed image is\nfetched or made again at its next use.",
		examples: "harness images\nharness images rm ubuntu:24.04\nharness images tag app app:stable"}
}

func images(c *call) error {
	tags := c.arg(0) == "tag" && len(c.args) == 3
	if len(c.args) > 0 && !tags && (c.arg(0) != "rm" || len(c.args) == 1) {
		return c.misuse("give no argument, or rm and images, or tag, an image and a name")
	}
	s, err := c.connect()
	if err != nil {
		return err
	}
	if tags {
		_, err := s.TagImage(c.ctx(), c.arg(1), c.arg(2))
		return err
	}
	if len(c.args) > 0 {
		var failures []error
		for _, typed := range c.args[1:] {
			name, err := s.imageName(typed)
			if err == nil {
				err = s.RemoveImage(c.ctx(), name)
			}
			failures = append(failures, err)
		}
		return errors.Join(failures...)
	}
	all, err := s.Images(c.ctx())
	if err != nil {
		return err
	}
	return printList(c, all, func(i wire.Image) string { return i.Name }, table(all, []string{"NAME", "DIGEST", "SIZE", "CREATED"}, func(i wire.Image) []string {
		return []string{i.Name, shortID(strings.TrimPrefix(i.Digest, "sha256:")), humanize.IBytes(uint64(i.Size)), i.Made.UTC().Format(time.RFC3339)}
	}))
}

// imageName makes ./PATH absolute. No reference begins with a dot.
func (s session) imageName(typed string) (string, error) {
	if s.url == "" && strings.HasPrefix(typed, ".") {
		return filepath.Abs(typed)
	}
	return typed, nil
}
