package livefile

import (
	"context"
	"errors"
	"strings"
	"syscall"

	"harness/fs"
	"harness/fs/ninep"
)

// MaxXattrs is the most bytes, in names and values, of the extended attributes that are read or set for one file.
const MaxXattrs = 4096

// readXattrs returns the extended attributes whose names have a prefix, without it.
func readXattrs(ctx context.Context, node ninep.Tree, prefix string) (found map[string]string, err error) {
	names, err := listXattrs(ctx, node, prefix)
	size := 0
	for _, name := range names {
		value, err := node.GetXattr(ctx, prefix+name)
		if errors.Is(err, syscall.ENODATA) {
			continue
		}
		if size += len(prefix) + len(name) + len(value); err != nil || size > MaxXattrs {
			return found, err
		}
		if found == nil {
			found = map[string]string{}
		}
		found[name] = string(value)
	}
	return found, err
}

func listXattrs(ctx context.Context, node ninep.Tree, prefix string) (names []string, err error) {
	all, err := node.ListXattrs(ctx)
	if errors.Is(err, syscall.ENOTSUP) {
		return nil, nil
	}
	for _, name := range all {
		if rest, ok := strings.CutPrefix(name, prefix); ok && len(names) < MaxXattrs/len(prefix) {
			names = append(names, rest)
		}
	}
	return names, err
}

// CheckXattrs refuses what SetXattrs could not set.
func CheckXattrs(prefix string, xattrs map[string]string) error {
	size := 0
	for name, value := range xattrs {
		if name == "" || len(prefix+name) > syscall.NAME_MAX {
			return fs.Errorf(syscall.EINVAL, "a key of a file's metadata has 1 to %d bytes", syscall.NAME_MAX-len(prefix))
		}
		if size += len(prefix) + len(name) + len(value); size > MaxXattrs {
			return fs.Errorf(syscall.EINVAL, "a file's metadata has at most %d bytes, counting %d more for each key", MaxXattrs, len(prefix))
		}
	}
	return nil
}

// SetXattrs replaces the extended attributes whose names have a prefix, on a file that Overwrite wrote.
func (p *Place) SetXattrs(ctx context.Context, prefix string, xattrs map[string]string) (err error) {
	var old []string
	if p.Exists() { // before it was written
		if old, err = listXattrs(ctx, p.node, prefix); err != nil {
			return err
		}
	}
	for _, name := range old {
		if err := p.node.RemoveXattr(ctx, prefix+name); err != nil && !errors.Is(err, syscall.ENODATA) {
			return err
		}
	}
	for name, value := range xattrs {
		err := p.node.SetXattr(ctx, prefix+name, []byte(value), 0)
		if errors.Is(err, syscall.ENOTSUP) {
			err = fs.Errorf(syscall.ENOTSUP, "its filesystem keeps no extended attributes; under gVisor, use a newer runsc")
		}
		if err != nil {
			return fs.Errorf(fs.Errno(err), "the file was written, but not its metadata: %w", err)
		}
	}
	return nil
}
