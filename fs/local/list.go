package local

import (
	"context"
	"encoding/binary"

	"golang.org/x/sys/unix"

	"harness/fs"
)

// Offsets in struct linux_dirent64, whose inode numbers package os drops.
const (
	direntLength = 16
	direntType   = 18
	direntName   = 19
)

func (n node) List(ctx context.Context) ([]fs.Entry, error) {
	dir, err := ask(n, func(fd int) (int, error) {
		return unix.Openat(fd, ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	})
	if err != nil {
		return nil, err
	}
	defer release(dir)

	var entries []fs.Entry
	buffer := make([]byte, 16<<10)
	for ctx.Err() == nil {
		length, err := unix.Getdents(dir, buffer)
		if err != nil {
			return nil, err
		}
		if length == 0 {
			return entries, nil
		}
		entries = appendEntries(entries, dir, buffer[:length])
	}
	return nil, ctx.Err()
}

func appendEntries(entries []fs.Entry, dir int, records []byte) []fs.Entry {
	for len(records) > 0 {
		record := records[:binary.NativeEndian.Uint16(records[direntLength:])]
		records = records[len(record):]
		entry := fs.Entry{
			Name: unix.ByteSliceToString(record[direntName:]),
			Type: uint32(record[direntType]) << 12, // DTTOIF
			Ino:  binary.NativeEndian.Uint64(record),
		}
		if !fs.ValidName(entry.Name) {
			continue
		}
		if record[direntType] == unix.DT_UNKNOWN {
			var st unix.Stat_t
			if unix.Fstatat(dir, entry.Name, &st, unix.AT_SYMLINK_NOFOLLOW) != nil {
				continue // removed meanwhile
			}
			entry.Type = st.Mode & unix.S_IFMT
		}
		entries = append(entries, entry)
	}
	return entries
}
