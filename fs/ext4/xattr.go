package ext4

import (
	"bytes"
	"encoding/binary"
	"math"
)

const (
	xattrMagic           = 0xea020000
	xattrBlockHeaderSize = 32
	xattrEntrySize       = 16

	accessACL  = "system.posix_acl_access"
	defaultACL = "system.posix_acl_default"
)

// xattrs returns an inode's extended attributes. The values are as stored, and
// the caller must not change them.
func (i *Image) xattrs(n *inode) (map[string][]byte, error) {
	found := map[string][]byte{}
	if inline := n.raw[n.fieldsEnd():]; len(inline) > 4 && le32(inline, 0) == xattrMagic {
		if !parseXattrs(found, inline[4:], 0) {
			return nil, damaged("inode %d has malformed extended attributes", n.number)
		}
	}
	number := n.xattrBlock()
	if number == 0 {
		return found, nil
	}
	data, err := i.block(number)
	if err != nil {
		return nil, err
	}
	seed := i.seed.addNumber(uint32(number)).addNumber(uint32(number >> 32))
	if i.checksums && seed.addBlanking(data, 0x10, 4) != checksum(le32(data, 0x10)) {
		return nil, damaged("the extended attributes of inode %d fail their checksum", n.number)
	}
	if le32(data, 0) != xattrMagic || !parseXattrs(found, data, xattrBlockHeaderSize) {
		return nil, damaged("inode %d has a malformed block of extended attributes", n.number)
	}
	return found, nil
}

// parseXattrs adds the entries that start at an offset in area, and reports
// whether they are well formed.
func parseXattrs(found map[string][]byte, area []byte, at int) bool {
	for at+4 <= len(area) && le32(area, at) != 0 {
		nameEnd := at + xattrEntrySize + int(area[at])
		if nameEnd > len(area) || le32(area, at+4) != 0 {
			return false
		}
		var value []byte
		if start, size := int64(le16(area, at+2)), int64(le32(area, at+8)); size > 0 {
			if start+size > int64(len(area)) {
				return false
			}
			value = area[start : start+size]
		}
		suffix := area[at+xattrEntrySize : nameEnd]
		if bytes.IndexByte(suffix, 0) >= 0 {
			return false
		}
		if prefix := xattrPrefix(area[at+1]); prefix != "" {
			found[prefix+string(suffix)] = value
		}
		at = (nameEnd + 3) &^ 3
	}
	return true
}

// xattrPrefix returns "" for the namespaces that the kernel does not show.
func xattrPrefix(index byte) string {
	prefixes := [...]string{1: "user.", 2: accessACL, 3: defaultACL, 4: "trusted.", 6: "security.", 10: "gnu."}
	if int(index) >= len(prefixes) {
		return ""
	}
	return prefixes[index]
}

// expandACL turns a stored ACL, in which only the entries for named users and
// groups have an id, into the form that getxattr(2) returns.
func expandACL(stored []byte) ([]byte, bool) {
	const storedVersion, shownVersion, namedUser, namedGroup = 1, 2, 0x2, 0x8
	if len(stored) < 4 || len(stored)%4 != 0 || le32(stored, 0) != storedVersion {
		return nil, false
	}
	acl := binary.LittleEndian.AppendUint32(nil, shownVersion)
	for rest := stored[4:]; len(rest) > 0; {
		switch tag := le16(rest, 0); {
		case tag != namedUser && tag != namedGroup:
			acl, rest = binary.LittleEndian.AppendUint32(append(acl, rest[:4]...), math.MaxUint32), rest[4:]
		case len(rest) < 8:
			return nil, false
		default:
			acl, rest = append(acl, rest[:8]...), rest[8:]
		}
	}
	return acl, true
}
