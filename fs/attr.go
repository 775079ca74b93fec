package fs

import (
	"syscall"
	"time"
)

// Attr is what stat(2) reports, and how the node may be cached.
type Attr struct {
	Mode uint32 // type and permissions, as in stat(2)
	// Ino is unique among the nodes below one Jail, except for hard links. It
	// is shown to users but never trusted. Zero lets the server number the
	// node by its path.
	Ino    uint64
	Size   int64
	Blocks int64 // of 512 bytes
	Nlink  uint32
	UID    uint32
	GID    uint32
	Rdev   uint64
	Atime  time.Time
	Mtime  time.Time
	Ctime  time.Time

	// Fingerprint, if not zero, is shared only by Frozen files that are alike in
	// content and attributes, in any Jail. They may show one inode number.
	Fingerprint uint64

	Caching Caching
	// Steady lets a client go on finding the node by its name for a moment after
	// that name has gone. The node's own calls then fail with ESTALE. A Steady
	// link's target may be kept until the client is told of a change.
	Steady bool
	// Jail marks the root of an untrusted tree. Servers show each link below
	// it through ContainTarget.
	Jail bool
}

// Type returns the S_IFMT bits of the mode.
func (a Attr) Type() uint32 { return a.Mode & syscall.S_IFMT }

// Caching says how much of a node a client may keep.
type Caching int

const (
	// Live nodes may change at any time. Names and attributes are asked for
	// at each use, and content is cached only from open to close.
	Live Caching = iota
	// Frozen nodes never change, so all of them may be cached.
	Frozen
	// Direct files have a true size and are never cached. A Direct link is not
	// read until someone asks for its target, so reading it may wait.
	Direct
	// Control files act when they are read or written. They are never cached,
	// their size means nothing, and a blocked call holds up no other opener.
	Control
)

// A Change lists the attributes to set. Nil fields stay as they are.
type Change struct {
	Perm  *uint32
	UID   *uint32
	GID   *uint32
	Size  *int64
	Atime *time.Time
	Mtime *time.Time
}

// Capacity is what statfs(2) reports.
type Capacity struct {
	BlockSize       uint32
	Blocks          uint64
	FreeBlocks      uint64
	AvailableBlocks uint64
	Files           uint64
	FreeFiles       uint64
}
