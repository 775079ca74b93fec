package devimage

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"harness/mountd/wire"
)

type cached []string

func (c cached) Images(context.Context) (images []wire.Image, _ error) {
	for _, name := range c {
		images = append(images, wire.Image{Name: name})
	}
	return images, nil
}

func TestDebianStandsInOnlyWhereDevCannotServe(t *testing.T) {
	for name, c := range map[string]struct {
		disk, failing string
		cache         cached
		tried, note   string
	}{
		"usual":           {tried: "dev"},
		"large disk":      {disk: "2G", tried: "dev"},
		"small disk":      {disk: "1G", tried: "debian", note: "a disk of 2G"},
		"offline":         {failing: "dev", cache: cached{"debian12", "debian", "devbox:1"}, tried: "dev debian", note: "it failed"},
		"just upgraded":   {failing: "dev", cache: cached{"busybox", "debian12"}, tried: "dev debian12", note: "is debian12"},
		"empty cache":     {failing: "dev", tried: "dev"},
		"another failure": {failing: "dev", cache: cached{"debian", "dev"}, tried: "dev"},
		"with a desktop":  {failing: "dev", cache: cached{"debian", "dev+computer_use"}, tried: "dev"},
	} {
		var tried []string
		box, err := Create(t.Context(), c.cache, c.disk, func(image string) (wire.Sandbox, error) {
			if tried = append(tried, image); image == c.failing {
				return wire.Sandbox{}, errors.New("it failed")
			}
			return wire.Sandbox{Image: image}, nil
		})
		notes := strings.Join(box.Notes, "\n")
		if !slices.Equal(tried, strings.Fields(c.tried)) || (err != nil) != (c.tried == c.failing) ||
			!strings.Contains(notes, c.note) || (notes == "") != (c.note == "") {
			t.Errorf("%s: tried %q, and got the notes %q and %v", name, tried, notes, err)
		}
	}
}
