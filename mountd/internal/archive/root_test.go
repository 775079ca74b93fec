package archive

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"os"
	"testing"
)

func TestARootLacksOnlyInitsLinkToTheHostName(t *testing.T) {
	for target, want := range map[string]bool{"../proc/sys/kernel/hostname": false, "name": true} {
		dir, root := newGuest(t)
		must(t, errors.Join(os.Mkdir(dir+"/etc", 0o755), os.Symlink(target, dir+"/etc/hostname")))
		var packed bytes.Buffer
		must(t, PackRoot(t.Context(), root, &packed))
		names := map[string]bool{}
		for archive := tar.NewReader(&packed); ; {
			header, err := archive.Next()
			if errors.Is(err, io.EOF) {
				break
			}
			must(t, err)
			names[header.Name] = true
		}
		if names["./etc/hostname"] != want || !names["./usr/bin/sh"] {
			t.Errorf("with a link to %s, the archive has %v", target, names)
		}
	}
}
