package image

import (
	"archive/tar"
	"path"
	"slices"
	"strings"
	"syscall"

	"harness/fs"
)

const (
	maxDepth    = 128
	maxLinkHops = 40

	whiteoutPrefix = ".wh."
	opaqueWhiteout = ".wh..wh..opq"
)

// An inode is one file of an image.
type inode struct {
	mode, uid, gid int
	mtime          int64
	xattrs         map[string]string
	target         string           // of a link
	content        string           // of a regular file: the host file that holds it
	size           int64            // of that
	names          map[string]*name // of a folder
}

func (n *inode) kind() int { return n.mode & syscall.S_IFMT }

// A name is an entry of a folder. Hard links share an inode.
type name struct {
	*inode
	layer int // the last one that wrote to it or below it
}

// A tree is a root filesystem in memory. Layers are applied here, where ".."
// and links have nothing outside the image to lead to.
type tree struct {
	root    *inode
	layer   int
	implied int // folders made because something lay in them
}

func newFolder() *inode { return &inode{mode: syscall.S_IFDIR | 0o755, names: map[string]*name{}} }

// splitName returns a member's folder and its name in that, "" for the root.
func splitName(member string) (dir, base string, err error) {
	clean := path.Clean(strings.TrimLeft(member, "/"))
	if clean == ".." || strings.HasPrefix(clean, "../") || len(clean) >= syscall.PathMax {
		return "", "", fs.Errorf(syscall.EINVAL, "the name leads out of the image or is too long")
	}
	if clean == "." {
		return "", "", nil
	}
	dir, base = path.Split(clean)
	if !fs.ValidName(base) {
		return "", "", fs.Errorf(syscall.EINVAL, "no file can have that name")
	}
	return dir, base, nil
}

// folder resolves dir as the guest would. With create it makes what is missing
// and claims the way for this layer; without, it returns nil for what is missing.
func (t *tree) folder(dir string, create bool) (*inode, error) {
	way, steps := []*inode{t.root}, strings.Split(dir, "/")
	for hops := 0; len(steps) > 0; {
		step, here := steps[0], way[len(way)-1]
		steps = steps[1:]
		switch {
		case step == "" || step == ".":
			continue
		case step == "..":
			way = way[:max(1, len(way)-1)]
			continue
		case here.names[step] != nil:
		case !create:
			return nil, nil
		case !fs.ValidName(step):
			return nil, fs.Errorf(syscall.EINVAL, "no folder can have the name %q", step)
		default:
			here.names[step] = &name{inode: newFolder()}
			t.implied++
		}
		next := here.names[step]
		switch {
		case next.kind() == syscall.S_IFLNK:
			if hops++; hops > maxLinkHops {
				return nil, fs.Errorf(syscall.ELOOP, "its links go round in a circle")
			}
			if path.IsAbs(next.target) {
				way = way[:1]
			}
			steps = slices.Concat(strings.Split(next.target, "/"), steps)
		case next.kind() != syscall.S_IFDIR && !create:
			return nil, nil
		case next.kind() != syscall.S_IFDIR:
			return nil, fs.Errorf(syscall.ENOTDIR, "%q on the way to it is not a folder", step)
		case len(way) == maxDepth:
			return nil, fs.Errorf(syscall.EFBIG, "an image may be at most %d folders deep", maxDepth)
		default:
			if way = append(way, next.inode); create {
				next.layer = t.layer
			}
		}
	}
	return way[len(way)-1], nil
}

// find returns a member's inode, or nil. It does not follow a link at the end.
func (t *tree) find(member string) (*inode, error) {
	dir, base, err := splitName(member)
	if err != nil {
		return nil, err
	}
	folder, err := t.folder(dir, false)
	if folder == nil || folder.names[base] == nil {
		return nil, err
	}
	return folder.names[base].inode, nil
}

// put gives n a name. A folder over a folder keeps what that holds; in every
// other case the old file goes, so nothing is written through a link. A nil n
// only clears the name.
func (t *tree) put(member string, n *inode) error {
	dir, base, err := splitName(member)
	if err != nil {
		return err
	}
	if base == "" {
		if n == nil || n.kind() != syscall.S_IFDIR {
			return fs.Errorf(syscall.EINVAL, "the root must be a folder")
		}
		n.names, t.root = t.root.names, n
		return nil
	}
	folder, err := t.folder(dir, true)
	if err != nil {
		return err
	}
	if n == nil {
		delete(folder.names, base)
		return nil
	}
	if old := folder.names[base]; old != nil && old.names != nil && n.names != nil {
		n.names = old.names
	}
	folder.names[base] = &name{n, t.layer}
	return nil
}

func (t *tree) link(header *tar.Header) error {
	n, err := t.find(header.Linkname)
	if err != nil {
		return err
	}
	if n == nil || n.kind() == syscall.S_IFDIR {
		return fs.Errorf(syscall.EINVAL, "it is a hard link to %q, which is no file of the image", header.Linkname)
	}
	return t.put(header.Name, n)
}

// whiteOut acts on a member if it is a whiteout. Wherever in its layer that
// stands, it hides only what lower layers made.
func (t *tree) whiteOut(member string) (was bool, err error) {
	dir, base, err := splitName(member)
	if err != nil || strings.Contains("/"+dir, "/"+whiteoutPrefix) {
		return true, err // AUFS keeps its own files in such folders
	}
	hidden, ok := strings.CutPrefix(base, whiteoutPrefix)
	if !ok {
		return false, nil
	}
	folder, err := t.folder(dir, base == opaqueWhiteout)
	switch {
	case folder == nil:
	case base == opaqueWhiteout:
		for entry := range folder.names {
			t.hide(folder, entry)
		}
	case folder.names[hidden] != nil:
		t.hide(folder, hidden)
	}
	return true, err
}

func (t *tree) hide(folder *inode, entry string) {
	n := folder.names[entry]
	if n.layer < t.layer {
		delete(folder.names, entry)
		return
	}
	for below := range n.names {
		t.hide(n.inode, below)
	}
}
