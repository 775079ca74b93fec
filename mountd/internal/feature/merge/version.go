package merge

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"strings"

	"harness/fs"
	"harness/mountd/internal/entry"
	"harness/mountd/internal/textmerge"
)

// Why a path is in conflict.
const (
	sameLines    = "both changed the same lines"
	bothChanged  = "both changed it, and it is not text"
	tooLong      = "both changed it, and it is too large to merge by lines"
	bothAdded    = "both added it"
	deletedHere  = "deleted here, changed there"
	deletedThere = "changed here, deleted there"
	otherType    = "it is another kind of file on each side"
	otherMode    = "both changed its mode, owner or extended attributes"
	bothInGit    = "both changed this git repository"
	holdsGit     = "their file would replace a folder that holds a git repository; move or delete that first"
	crossed      = "earlier merges settled it differently on each side"
	stillInUse   = "it changed here while the merge ran"
)

// A version is what one side has at a path, or a mixture of two sides. The zero
// value stands for nothing. A merge that changes nothing gives a value equal to ours.
type version struct {
	content *entry.Entry // its type, and its bytes or target
	perm    uint32
	owner   [2]uint32
	xattrs  *entry.Entry
}

func versionOf(e entry.Entry, read *budget) version {
	if !e.Exists() {
		return version{}
	}
	return version{new(read.metered(e)), e.Perm(), [2]uint32{e.UID, e.GID}, &e}
}

func (v version) exists() bool { return v.content != nil }

func (v version) isFolder() bool { return v.exists() && v.content.IsFolder() }

// isSpecial is true of pipes, sockets and devices.
func (v version) isSpecial() bool {
	return v.exists() && !v.isFolder() && !v.content.IsFile() && !v.content.IsLink()
}

func (v version) kind() uint32 {
	if !v.exists() {
		return 0
	}
	return v.content.Type()
}

// isDaemons is true of the extended attributes in which the daemon says something
// of one sandbox, such as how far it has synced. Each side keeps its own.
func isDaemons(xattr string) bool { return strings.HasPrefix(xattr, "user.harness.") }

// isSyncMark is true of the link that says how far a sandbox has synced, on a disk
// that takes no attributes, and of its draft. Each side keeps its own.
func isSyncMark(name string) bool { return strings.TrimSuffix(name, ".new") == "/.harness-sync" }

func (v version) mergedXattrs(ctx context.Context) (map[string]string, error) {
	xattrs, err := v.xattrs.Xattrs(ctx)
	maps.DeleteFunc(xattrs, func(name, _ string) bool { return isDaemons(name) })
	return xattrs, err
}

// A combiner merges the versions of one path. It remembers its first error, after
// which its answers mean nothing.
type combiner struct {
	ctx  context.Context
	text *budget
	err  error
}

// combine returns ours with what changed from base to theirs, or else ours and the
// reason for a conflict. A folder's entries are not its concern.
func (c *combiner) combine(base, ours, theirs version) (_ version, conflict string) {
	// A file that became a link was changed. One that became a folder was deleted.
	bothReplaced := base.kind() != ours.kind() && base.kind() != theirs.kind()
	if bothReplaced && (ours.kind() == theirs.kind() || base.isFolder() || ours.isFolder() || theirs.isFolder()) {
		base = version{}
	}
	switch {
	case ours.exists() && ours.kind() == theirs.kind():
		return c.combineAlike(base, ours, theirs)
	case !ours.exists() && !theirs.exists(), c.untouched(base, theirs):
		return ours, ""
	case c.untouched(base, ours):
		return theirs, ""
	case !ours.exists():
		return ours, deletedHere
	case !theirs.exists():
		return ours, deletedThere
	}
	return ours, otherType
}

// untouched reports whether a side has nothing that the other's deletion would lose.
func (c *combiner) untouched(base, side version) bool {
	if base.kind() != side.kind() || !side.exists() || side.isFolder() {
		return base.kind() == side.kind()
	}
	return base.perm == side.perm && base.owner == side.owner && c.sameXattrs(base, side) && c.sameContent(base, side)
}

// combineAlike merges content, mode, owner and attributes each by itself.
func (c *combiner) combineAlike(base, ours, theirs version) (version, string) {
	pick := func(same func(a, b version) bool) (version, bool) {
		switch {
		case same(ours, theirs), base.exists() && same(base, theirs):
			return ours, true
		case base.exists() && same(base, ours):
			return theirs, true
		}
		return ours, false
	}
	content, contentOK := pick(c.sameContent)
	perm, permOK := pick(func(a, b version) bool { return a.perm == b.perm })
	owner, ownerOK := pick(func(a, b version) bool { return a.owner == b.owner })
	xattrs, xattrsOK := pick(c.sameXattrs)
	merged := version{content.content, perm.perm, owner.owner, xattrs.xattrs}
	attrsOK := permOK && ownerOK && xattrsOK
	switch {
	case contentOK && attrsOK:
		return merged, ""
	case !base.exists() && ours.isFolder():
		return ours, ""
	case !base.exists():
		return ours, bothAdded
	case !attrsOK:
		return ours, otherMode
	}
	var conflict string
	if merged.content, conflict = c.combineLines(base, ours, theirs); conflict != "" {
		return ours, conflict
	}
	return merged, ""
}

func (c *combiner) combineLines(base, ours, theirs version) (_ *entry.Entry, conflict string) {
	var texts [3][]byte
	for i, v := range []version{base, ours, theirs} {
		if !v.content.IsFile() {
			return nil, bothChanged
		}
		if v.content.Size > textmerge.MaxSize {
			return nil, tooLong
		}
		var err error
		if texts[i], err = v.content.Content(c.ctx); !c.ok(err) || !textmerge.IsText(texts[i]) {
			return nil, bothChanged
		}
	}
	merged, clean, err := textmerge.Merge(c.ctx, texts[0], texts[1], texts[2])
	switch {
	case !c.ok(err) || !clean:
		return nil, sameLines
	case bytes.Equal(merged, texts[1]):
		return ours.content, ""
	}
	c.ok(c.text.spend(int64(len(merged))))
	file := text{fs.Attr{Mode: ours.content.Mode, Size: int64(len(merged))}, slices.Clone(merged)} // less the buffer's spare room
	return &entry.Entry{Node: file, Attr: file.attr}, ""
}

func (c *combiner) sameContent(a, b version) bool {
	if a.content == b.content {
		return true
	}
	same, err := entry.SameContent(c.ctx, *a.content, *b.content)
	return c.ok(err) && same
}

func (c *combiner) sameXattrs(a, b version) bool {
	x, errA := a.mergedXattrs(c.ctx)
	y, errB := b.mergedXattrs(c.ctx)
	return c.ok(errA) && c.ok(errB) && maps.Equal(x, y)
}

func (c *combiner) ok(err error) bool {
	if c.err == nil {
		c.err = err
	}
	return c.err == nil
}

// A text is a merged file, in memory.
type text struct {
	attr  fs.Attr
	bytes []byte
}

func (t text) Stat(context.Context) (fs.Attr, error) { return t.attr, nil }

func (t text) Open(context.Context, int) (fs.Handle, error) {
	return fs.ReadHandle(bytes.NewReader(t.bytes)), nil
}
