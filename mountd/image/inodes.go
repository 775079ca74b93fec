package image

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"harness/fs"
	"harness/fs/ext4"
)

// A script tells debugfs the owners, modes, times and extended attributes that
// a layout could not hold. It knows files by number, so their names are never
// part of a command.
type script struct {
	bytes.Buffer
	dir    string            // where debugfs runs
	values map[string]string // the file there that holds each attribute's value
}

// setInodes makes the disk's inodes like the stage's.
func setInodes(ctx context.Context, disk string, files *stage) error {
	f, err := os.Open(disk)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	filesystem, err := ext4.Open(f, info.Size())
	if err != nil {
		return err
	}
	s := &script{dir: filepath.Join(files.dir, "xattrs"), values: map[string]string{}}
	if err := os.Mkdir(s.dir, 0o700); err != nil {
		return err
	}
	const rootInode = 2
	if err := s.describe(ctx, filesystem.Root(), rootInode, files.root); err != nil {
		return err
	}
	return s.run(ctx, disk)
}

func (s *script) describe(ctx context.Context, onDisk fs.Node, number uint64, n *inode) error {
	fmt.Fprintf(s, "sif <%[1]d> mode 0%[2]o\nsif <%[1]d> uid %[3]d\nsif <%[1]d> gid %[4]d\nsif <%[1]d> mtime @%[5]d\n", number, n.mode, n.uid, n.gid, n.mtime)
	for xattr, value := range n.xattrs {
		if s.values[value] == "" {
			s.values[value] = strconv.Itoa(len(s.values))
			if err := os.WriteFile(filepath.Join(s.dir, s.values[value]), []byte(value), 0o600); err != nil {
				return err
			}
		}
		fmt.Fprintf(s, "ea_set -f %s <%d> \"%s\"\n", s.values[value], number, strings.ReplaceAll(xattr, `"`, `""`))
	}
	for entry, child := range n.names {
		node, attr, err := onDisk.(fs.Dir).Lookup(ctx, entry)
		if err != nil {
			return fs.Errorf(syscall.EIO, "mke2fs did not copy %q: %w", entry, err)
		}
		if err := s.describe(ctx, node, attr.Ino, child.inode); err != nil {
			return err
		}
	}
	return nil
}

func (s *script) run(ctx context.Context, disk string) error {
	var complaints bytes.Buffer
	cmd := debugfs().command(ctx, "-w", "-f", "-", disk)
	cmd.Dir, cmd.Stdin, cmd.Stderr = s.dir, s, &complaints
	err := run(ctx, cmd)
	// debugfs exits with 0 when a command fails. All is well if it printed only its banner.
	if _, rest, _ := strings.Cut(complaints.String(), "\n"); rest != "" && ctx.Err() == nil {
		return fs.Errorf(syscall.EIO, "debugfs could not set owners and modes: %s", lastLines(rest))
	}
	return err
}
