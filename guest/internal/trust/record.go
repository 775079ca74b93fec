package trust

import (
	"bytes"
	"fmt"
	"os"
	"strings"
)

const recordName = "/etc/" + ownName

// A record says what to take out of the disk. It is written before the first
// change, and removed after the last has been undone.
type record struct {
	ca      *authority
	folders []string // that were made
	homes   []string // of Java, besides the usual ones
}

func (d disk) writeRecord(r *record) error {
	text := bytes.Clone(r.ca.pem)
	for _, folder := range r.folders {
		text = fmt.Appendf(text, "folder %s\n", folder)
	}
	for _, home := range r.homes {
		text = fmt.Appendf(text, "java %s\n", home)
	}
	// ext4 stores a file that replaces another before any later change, with no sync.
	err := d.create(recordName, func(at string) error { return writeFile(at, nil, 0o644) })
	if err == nil {
		err = d.inFolder(recordName, func(at string) error {
			info, err := os.Lstat(at)
			if err != nil {
				return err
			}
			return replaceFile(at, text, info)
		})
	}
	if err != nil {
		d.readRecord() // which removes an empty one
	}
	return err
}

// readRecord returns nil if there is none.
func (d disk) readRecord() *record {
	text, _, err := d.read(recordName)
	if err != nil {
		return nil
	}
	r := new(record)
	if r.ca, err = parseAuthority(text); err != nil {
		_ = d.remove(recordName) // it was never written in full, so nothing followed it
		return nil
	}
	for line := range strings.Lines(string(text)) {
		switch kind, name, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " "); kind {
		case "folder":
			r.folders = append(r.folders, name)
		case "java":
			r.homes = append(r.homes, name)
		}
	}
	return r
}
