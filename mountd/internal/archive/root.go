package archive

import (
	"archive/tar"
	"context"
	"io"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/place"
)

// PackRoot is Pack for a whole filesystem that stands still. It keeps hard links
// and extended attributes, without which some programs in it would not work.
func PackRoot(ctx context.Context, root fs.Dir, w io.Writer) error {
	source, err := Find(ctx, root, "/")
	if err != nil {
		return err
	}
	return packer{archive: tar.NewWriter(w), buffer: make([]byte, bufferSize), linked: map[uint64]string{}}.pack(ctx, w, source.top, ".")
}

// isInitsHostname knows the link that a guest's init makes at each boot. A container
// engine mounts a file at that path, and runc refuses a mount that leads into /proc.
func isInitsHostname(path, target string) bool {
	return path == "/etc/hostname" && target == "../proc/sys/kernel/hostname"
}

// describeFully adds to a header what only PackRoot keeps.
func (p packer) describeFully(ctx context.Context, at *place.Place, header *tar.Header) error {
	if at.Attr.Type() == syscall.S_IFREG && at.Attr.Nlink > 1 {
		if first, met := p.linked[at.Attr.Ino]; met {
			header.Typeflag, header.Linkname = tar.TypeLink, first
			return nil
		}
		p.linked[at.Attr.Ino] = header.Name
	}
	pairs, err := at.Xattrs(ctx)
	if len(pairs) > 0 {
		header.PAXRecords = map[string]string{}
	}
	for _, pair := range pairs {
		header.PAXRecords["SCHILY.xattr."+pair[0]] = pair[1]
	}
	return err
}
