package wire

import (
	"math"
	"syscall"
	"time"

	"harness/fs"
)

// BasicAttrs asks Tgetattr for what stat(2) reports.
const BasicAttrs = 0x7ff

// What one entry of a listing takes beside its name, and at most in all.
const (
	EntryOverhead = 24
	MaxEntrySize  = EntryOverhead + 255
)

// The bits that say which fields of Tsetattr count. A time that is set but not
// given is the present.
const (
	setPerm = 1 << iota
	setUID
	setGID
	setSize
	setAtime
	setMtime
	_ // ctime, which follows by itself
	givenAtime
	givenMtime
)

func knownType(mode uint32) bool {
	switch mode & syscall.S_IFMT {
	case syscall.S_IFREG, syscall.S_IFDIR, syscall.S_IFLNK,
		syscall.S_IFIFO, syscall.S_IFSOCK, syscall.S_IFCHR, syscall.S_IFBLK:
		return true
	}
	return false
}

func (d *Decoder) time() time.Time {
	seconds, nanoseconds := d.U64(), d.U64()
	return time.Unix(int64(seconds), int64(min(nanoseconds, 999_999_999)))
}

func (d *Decoder) stat() fs.Attr {
	attr := fs.Attr{Mode: d.U32() & 0xffff, UID: d.U32(), GID: d.U32()}
	attr.Nlink, attr.Rdev, attr.Size = uint32(min(d.U64(), math.MaxUint32)), d.U64(), d.Size()
	d.U64() // block size
	attr.Blocks = d.Size()
	attr.Atime, attr.Mtime, attr.Ctime = d.time(), d.time(), d.time()
	d.take(32) // birth time, generation and data version
	d.require(knownType(attr.Mode))
	return attr
}

// Attr takes the body of Rgetattr.
func (d *Decoder) Attr() fs.Attr {
	d.U64() // which fields are valid
	ino := d.QID()
	attr := d.stat()
	attr.Ino = ino
	return attr
}

// WalkedAttr takes the body of Rwalkgetattr, for a walk of so many names. With
// no names, it has no inode number.
func (d *Decoder) WalkedAttr(names int) fs.Attr {
	d.U64() // which fields are valid
	attr := d.stat()
	d.require(int(d.U16()) == names)
	for range names {
		attr.Ino = d.QID()
	}
	return attr
}

// Capacity takes the body of Rstatfs.
func (d *Decoder) Capacity() fs.Capacity {
	d.U32() // the filesystem's type
	return fs.Capacity{
		BlockSize: d.U32(), Blocks: d.U64(), FreeBlocks: d.U64(), AvailableBlocks: d.U64(),
		Files: d.U64(), FreeFiles: d.U64(),
	}
}

// A Page is one part of a listing.
type Page struct {
	Entries []fs.Entry // those with a valid name and type
	Next    uint64     // the offset of the next page
	Size    int        // in bytes
}

// Page takes the body of Rreaddir.
func (d *Decoder) Page() Page {
	records := Decoder{rest: d.Data()}
	page := Page{Size: len(records.rest)}
	for len(records.rest) > 0 {
		entry := fs.Entry{Ino: records.QID()}
		page.Next = records.U64()
		entry.Type = uint32(records.U8()) << 12 & syscall.S_IFMT
		entry.Name = records.Text()
		if fs.ValidName(entry.Name) && knownType(entry.Type) {
			page.Entries = append(page.Entries, entry)
		}
	}
	d.require(!records.bad)
	return page
}

// Change appends the fields of Tsetattr that follow the fid.
func (m Message) Change(change fs.Change) Message {
	var valid uint32
	perm, uid := flagged(&valid, setPerm, change.Perm), flagged(&valid, setUID, change.UID)
	gid, size := flagged(&valid, setGID, change.GID), flagged(&valid, setSize, change.Size)
	atime := flagged(&valid, setAtime|givenAtime, change.Atime)
	mtime := flagged(&valid, setMtime|givenMtime, change.Mtime)
	return m.U32(valid).U32(perm).U32(uid).U32(gid).U64(uint64(size)).
		U64(uint64(atime.Unix())).U64(uint64(atime.Nanosecond())).
		U64(uint64(mtime.Unix())).U64(uint64(mtime.Nanosecond()))
}

// Change takes the fields of Tsetattr that follow the fid.
func (d *Decoder) Change(now time.Time) fs.Change {
	valid := d.U32()
	change := fs.Change{
		Perm:  optional(valid&setPerm, d.U32()&0o7777),
		UID:   optional(valid&setUID, d.U32()),
		GID:   optional(valid&setGID, d.U32()),
		Size:  optional(valid&setSize, int64(d.U64())),
		Atime: optional(valid&setAtime, d.time()),
		Mtime: optional(valid&setMtime, d.time()),
	}
	d.require(change.Size == nil || *change.Size >= 0)
	if valid&givenAtime == 0 {
		change.Atime = optional(valid&setAtime, now)
	}
	if valid&givenMtime == 0 {
		change.Mtime = optional(valid&setMtime, now)
	}
	return change
}

func flagged[T any](valid *uint32, bits uint32, field *T) (value T) {
	if field != nil {
		*valid |= bits
		value = *field
	}
	return value
}

func optional[T any](bit uint32, value T) *T {
	if bit == 0 {
		return nil
	}
	return &value
}
