package mirror

import (
	"crypto/sha256"
	"encoding/binary"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"harness/mountd/internal/textmerge"
)

// A version is what a sync compares. The zero version is an absent file.
type version struct {
	Mode uint32
	Size int64             // of a regular file
	Sum  [sha256.Size]byte // of the content or the link's target
}

// shape returns a version that lacks only its sum. Special files are absent.
func shape(mode uint32, size int64) version {
	v := version{Mode: mode & (syscall.S_IFMT | 0o777)}
	// Owners keep the access that the next sync needs.
	switch {
	case v.isFolder():
		v.Mode |= 0o700
	case v.isRegular():
		v.Mode, v.Size = v.Mode|0o400, size
	case v.isLink():
		v.Mode |= 0o777
	default:
		return version{}
	}
	return v
}

func plainFolder() version { return shape(syscall.S_IFDIR|0o755, 0) }

func (v version) kind() uint32     { return v.Mode & syscall.S_IFMT }
func (v version) perm() uint32     { return v.Mode & 0o777 }
func (v version) exists() bool     { return v.Mode != 0 }
func (v version) isFolder() bool   { return v.kind() == syscall.S_IFDIR }
func (v version) isLink() bool     { return v.kind() == syscall.S_IFLNK }
func (v version) isRegular() bool  { return v.kind() == syscall.S_IFREG }
func (v version) hasContent() bool { return v.isRegular() || v.isLink() }

func (v version) isMergeable() bool { return v.isRegular() && v.Size <= textmerge.MaxSize }

// sameContent reports whether two versions differ in their permissions at most.
func (v version) sameContent(other version) bool {
	return v.kind() == other.kind() && v.Sum == other.Sum
}

// A stamp changes whenever its file does. The zero stamp vouches for nothing.
type stamp struct {
	Ino          uint64
	Mtime, Ctime int64
}

// clockTick is the most that a filesystem may round times by.
const clockTick = 2 * time.Second

// stampOf returns zero for a file so new that another write might not show in its times.
func stampOf(st *unix.Stat_t, now time.Time) stamp {
	if st.Ctim.Nano() > now.Add(-clockTick).UnixNano() {
		return stamp{}
	}
	return stamp{st.Ino, st.Mtim.Nano(), st.Ctim.Nano()}
}

// A record is a file of the host, as it was last seen.
type record struct {
	version
	stamp stamp
}

const recordSize = 4 + 8 + sha256.Size + 3*8

func (r record) encode() []byte {
	b := binary.BigEndian.AppendUint32(make([]byte, 0, recordSize), r.Mode)
	for _, n := range []uint64{uint64(r.Size), r.stamp.Ino, uint64(r.stamp.Mtime), uint64(r.stamp.Ctime)} {
		b = binary.BigEndian.AppendUint64(b, n)
	}
	return append(b, r.Sum[:]...)
}

// decodeRecord takes anything of another size for an absent file.
func decodeRecord(b []byte) record {
	if len(b) != recordSize {
		return record{}
	}
	number := func(i int) uint64 { return binary.BigEndian.Uint64(b[4+8*i:]) }
	return record{version{binary.BigEndian.Uint32(b), int64(number(0)), [sha256.Size]byte(b[36:])},
		stamp{number(1), int64(number(2)), int64(number(3))}}
}
