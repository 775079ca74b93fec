// Package livefile reads and replaces whole files of a running guest, by path.
// Links are followed as the guest would follow them, and never lead out of it.
// A reader sees the old file or the new one, never a part.
package livefile

import (
	"context"
	"errors"
	"path"
	"strings"
	"syscall"

	"harness/fs"
	"harness/fs/ninep"
)

const maxLinks = 40

// A Place is where a path leads. Nothing need be there.
type Place struct {
	folder  ninep.Tree // the deepest on the way that exists
	missing []string   // the folders between that and name
	name    string     // "" if the place is folder itself
	node    ninep.Tree
	// Attr is that of what is there, and zero if nothing is.
	Attr fs.Attr
}

// Exists reports whether something was there when the place was found.
func (p *Place) Exists() bool { return p.Attr.Mode != 0 }

// Find walks a path from the root. With follow, a link at its end is followed too.
func Find(ctx context.Context, root ninep.Tree, text string, follow bool) (*Place, error) {
	if len(text) >= syscall.PathMax {
		return nil, syscall.ENAMETOOLONG
	}
	folders, names := []ninep.Tree{root}, split(text)
	for links := 0; len(names) > 0; {
		folder, name := folders[len(folders)-1], names[0]
		if names = names[1:]; name == ".." {
			folders = folders[:max(1, len(folders)-1)]
			continue
		}
		found, attr, err := folder.Lookup(ctx, name)
		if errors.Is(err, syscall.ENOENT) {
			return absent(folder, append([]string{name}, names...))
		}
		if err != nil {
			return nil, err
		}
		node := found.(ninep.Tree)
		switch {
		case attr.Type() == syscall.S_IFLNK && (follow || len(names) > 0):
			if links++; links > maxLinks {
				return nil, syscall.ELOOP
			}
			target, err := node.Readlink(ctx)
			if err != nil {
				return nil, err
			}
			if names = append(split(target), names...); path.IsAbs(target) {
				folders = folders[:1]
			}
		case len(names) == 0:
			return &Place{folder: folder, name: name, node: node, Attr: attr}, nil
		case attr.Type() != syscall.S_IFDIR:
			return nil, syscall.ENOTDIR
		default:
			folders = append(folders, node)
		}
	}
	folder := folders[len(folders)-1]
	attr, err := folder.Stat(ctx)
	return &Place{folder: folder, node: folder, Attr: attr}, err
}

func split(text string) (names []string) {
	for name := range strings.SplitSeq(text, "/") {
		if name != "" && name != "." {
			names = append(names, name)
		}
	}
	return names
}

func absent(folder ninep.Tree, names []string) (*Place, error) {
	for _, name := range names {
		if !fs.ValidName(name) {
			return nil, fs.Errorf(syscall.EINVAL, "%.80q cannot be the name of a file", name)
		}
	}
	last := len(names) - 1
	return &Place{folder: folder, missing: names[:last], name: names[last]}, nil
}

// List returns the entries of the folder that is there.
func (p *Place) List(ctx context.Context) ([]fs.Entry, error) { return p.node.List(ctx) }

// Remove durably removes the file, link or empty folder that is there.
func (p *Place) Remove(ctx context.Context) error {
	switch {
	case !p.Exists():
		return syscall.ENOENT
	case p.name == "":
		return syscall.EBUSY
	}
	if err := p.folder.Remove(ctx, p.name, p.Attr.Type() == syscall.S_IFDIR); err != nil {
		return err
	}
	return p.folder.Sync(ctx)
}

// CheckRegular refuses a place that holds anything but a file.
func (p *Place) CheckRegular() error {
	switch p.Attr.Type() {
	case syscall.S_IFREG:
		return nil
	case 0:
		return syscall.ENOENT
	case syscall.S_IFDIR:
		return syscall.EISDIR
	}
	return fs.Errorf(syscall.EINVAL, "it is not a regular file; use it from inside the guest")
}
