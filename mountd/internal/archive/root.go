package archive

import (
	"archive/tar"
	"context"
	"io"
	"syscall"

	"harness/fs"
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
func (p packer) describeFully(ctx context.Context, at *place, header *tar.Header) error {
	if at.attr.Type() == syscall.S_IFREG && at.attr.Nlink > 1 {
		if first, met := p.linked[at.attr.Ino]; met {
			header.Typeflag, header.Linkname = tar.TypeLink, first
			return nil
		}
		p.linked[at.attr.Ino] = header.Name
	}
	node, ok := at.node.(fs.XattrReader)
	if !ok {
		return nil
	}
	names, err := node.ListXattrs(ctx)
	if len(names) > 0 {
		header.PAXRecords = map[string]string{}
	}
	for i := 0; i < len(names) && err == nil; i++ {
		var value []byte
		value, err = node.GetXattr(ctx, names[i])
		header.PAXRecords["SCHILY.xattr."+names[i]] = string(value)
	}
	return err
}
