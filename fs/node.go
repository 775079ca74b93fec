// Package fs is the small node interface that every file tree in harness
// speaks. Its subpackages serve such a tree (fuse, ninep) or provide one
// (ninep, ext4, local). None of them knows about sandboxes.
//
// A node stands for a place, not for an object: it is a cheap value that holds
// nothing open, so it is never released. After a rename, a server looks the
// moved nodes up again. Only a Handle holds on to a file.
//
// What a node is follows from its Attr.Mode, never from its Go type: one type
// may implement Dir, File and Link at once. Whatever changes a tree is an
// optional interface, and a server refuses the calls that a node lacks.
//
// A server checks every name with ValidName before it passes it on, in both
// directions. It ends a call's context only when the caller has really given
// up. An error's kind is the syscall.Errno that it wraps.
package fs

import "context"

// A Node is a file, a folder, a link or a special file.
type Node interface {
	Stat(ctx context.Context) (Attr, error)
}

// A Dir is a folder. Lookup may find names that List leaves out.
type Dir interface {
	Node
	Lookup(ctx context.Context, name string) (Node, Attr, error)
	// List returns the entries, without "." and "..".
	List(ctx context.Context) ([]Entry, error)
}

// An Entry is one name in a folder.
type Entry struct {
	Name string
	Type uint32 // the S_IFMT bits of the mode
	Ino  uint64 // as in Attr
}

// A File can be opened. The flags are those of open(2), and the node itself
// acts on O_TRUNC, O_APPEND and O_NONBLOCK.
type File interface {
	Node
	Open(ctx context.Context, flags int) (Handle, error)
}

// A Link is a symbolic link. Readlink returns the target as it is stored.
type Link interface {
	Node
	Readlink(ctx context.Context) (string, error)
}

// A Creator is a folder in which a regular file can be made and opened.
type Creator interface {
	Create(ctx context.Context, name string, flags int, perm uint32) (Node, Handle, error)
}

// A Maker is a folder in which folders, links and special files can be made.
type Maker interface {
	Make(ctx context.Context, name string, spec Spec) (Node, error)
}

// A Spec describes what Make makes.
type Spec struct {
	Mode   uint32 // type and permissions
	Rdev   uint64 // of a device
	Target string // of a link
}

// A Remover is a folder whose entries can be removed, as by unlink(2) or, with
// dir set, by rmdir(2).
type Remover interface {
	Remove(ctx context.Context, name string, dir bool) error
}

// A Renamer is a folder whose entries can be moved, replacing what is there.
// A destination in another tree is refused with EXDEV.
type Renamer interface {
	Rename(ctx context.Context, name string, to Node, newName string) error
}

// A Linker is a folder in which an existing file can get another name.
type Linker interface {
	Link(ctx context.Context, name string, existing Node) (Node, error)
}

// A Changer is a node or a handle whose attributes can be set.
type Changer interface {
	SetAttr(ctx context.Context, change Change) error
}

// An XattrReader is a node with extended attributes.
type XattrReader interface {
	GetXattr(ctx context.Context, name string) ([]byte, error)
	ListXattrs(ctx context.Context) ([]string, error)
}

// An XattrWriter is a node whose extended attributes can be changed. The flags
// are those of setxattr(2).
type XattrWriter interface {
	SetXattr(ctx context.Context, name string, value []byte, flags int) error
	RemoveXattr(ctx context.Context, name string) error
}

// A Volume is a node that knows the capacity of its filesystem.
type Volume interface {
	StatFS(ctx context.Context) (Capacity, error)
}
