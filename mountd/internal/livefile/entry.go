package livefile

import (
	"context"
	"errors"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sync/errgroup"

	"harness/fs"
	"harness/fs/ninep"
)

const (
	// maxListed bounds a listing's memory, in which an entry counts entryCost beside its texts.
	maxListed = 32 << 20
	entryCost = 300
	// listedAtOnce is how many entries the guest is asked about together.
	listedAtOnce = 8
)

// An Entry describes a file, a folder or a link.
type Entry struct {
	Path         string
	Attr         fs.Attr
	Owner, Group string // names, or else numbers
	Target       string // where a link leads in the end, or what it says if that is nowhere
	TargetMode   uint32 // of what is there, or 0
	Xattrs       map[string]string
}

// A Describer describes the files of one operation.
type Describer struct {
	root          ninep.Tree
	xattrPrefix   string
	users, groups func() map[uint32]string
	listed        atomic.Int64
}

// NewDescriber returns one whose entries have the extended attributes with that prefix, if it is not empty.
func NewDescriber(ctx context.Context, root ninep.Tree, xattrPrefix string) *Describer {
	return &Describer{root: root, xattrPrefix: xattrPrefix,
		users:  sync.OnceValue(func() map[uint32]string { return readNames(ctx, root, "/etc/passwd") }),
		groups: sync.OnceValue(func() map[uint32]string { return readNames(ctx, root, "/etc/group") })}
}

// readNames gives no names if the file can't be read, as ls does.
func readNames(ctx context.Context, root ninep.Tree, file string) map[uint32]string {
	const mostRead, longestName = 1 << 20, 64
	place, err := Find(ctx, root, file, true)
	if err != nil {
		return nil
	}
	content, err := place.Content(ctx)
	if err != nil {
		return nil
	}
	defer content.Close()
	text := make([]byte, min(content.Size(), mostRead))
	n, _ := io.ReadFull(content, text)
	names := map[uint32]string{}
	for line := range strings.Lines(string(text[:n])) {
		if fields := strings.SplitN(line, ":", 4); len(fields) == 4 && len(fields[0]) <= longestName {
			if id, err := strconv.ParseUint(fields[2], 10, 32); err == nil && names[uint32(id)] == "" {
				names[uint32(id)] = fields[0]
			}
		}
	}
	return names
}

func nameOf(names map[uint32]string, id uint32) string {
	if name := names[id]; name != "" {
		return name
	}
	return strconv.FormatUint(uint64(id), 10)
}

// Describe describes what is at an absolute path. It does not go through a link at the end.
func (d *Describer) Describe(ctx context.Context, name string) (Entry, error) {
	place, err := Find(ctx, d.root, name, false)
	if errors.Is(err, syscall.ENOTDIR) || err == nil && !place.Exists() {
		err = syscall.ENOENT
	}
	if err != nil {
		return Entry{}, err
	}
	return d.describe(ctx, path.Clean(name), place.node, place.Attr)
}

func (d *Describer) describe(ctx context.Context, name string, node ninep.Tree, attr fs.Attr) (e Entry, err error) {
	e = Entry{Path: name, Attr: attr, Owner: nameOf(d.users(), attr.UID), Group: nameOf(d.groups(), attr.GID)}
	switch kind := attr.Type(); {
	case kind == syscall.S_IFLNK:
		// A link that loops, or leads where the caller can't look, is still a link.
		if target, err := Find(ctx, d.root, node.Path(), true); err == nil && target.Exists() {
			e.Target, e.TargetMode = target.Path(), target.Attr.Mode
			return e, nil
		}
		e.Target, err = node.Readlink(ctx)
	case d.xattrPrefix != "" && (kind == syscall.S_IFREG || kind == syscall.S_IFDIR):
		e.Xattrs, err = readXattrs(ctx, node, d.xattrPrefix)
	}
	return e, err
}

// List describes what is in a folder, to a depth of 1 or more. Entries come by
// name, and each folder before what is in it. It enters no link but the folder's own.
func (d *Describer) List(ctx context.Context, name string, depth int) ([]Entry, error) {
	place, err := Find(ctx, d.root, name, true)
	if err == nil {
		err = place.CheckFolder()
	}
	if err != nil {
		return nil, err
	}
	return d.list(ctx, nil, path.Clean(name), place.node, depth)
}

// CheckFolder refuses a place that holds anything else.
func (p *Place) CheckFolder() error {
	switch p.Attr.Type() {
	case syscall.S_IFDIR:
		return nil
	case 0:
		return syscall.ENOENT
	}
	return syscall.ENOTDIR
}

func (d *Describer) list(ctx context.Context, all []Entry, name string, folder ninep.Tree, depth int) ([]Entry, error) {
	entries, nodes, err := d.describeAll(ctx, name, folder)
	if err != nil {
		return all, err
	}
	for i, entry := range entries {
		if entry.Path == "" {
			continue
		}
		if all = append(all, entry); depth > 1 && entry.Attr.Type() == syscall.S_IFDIR {
			// A mount that can't be entered looks empty.
			if all, err = d.list(ctx, all, entry.Path, nodes[i], depth-1); unlessGone(err) != nil && !errors.Is(err, syscall.EREMOTE) {
				return all, err
			}
		}
	}
	return all, nil
}

// describeAll leaves empty the entries of files that have gone meanwhile.
func (d *Describer) describeAll(ctx context.Context, name string, folder ninep.Tree) ([]Entry, []ninep.Tree, error) {
	names, err := folder.List(ctx)
	if err == nil {
		err = d.spend(len(names) * entryCost)
	}
	if err != nil {
		return nil, nil, err
	}
	slices.SortFunc(names, func(a, b fs.Entry) int { return strings.Compare(a.Name, b.Name) })
	entries, nodes := make([]Entry, len(names)), make([]ninep.Tree, len(names))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(listedAtOnce)
	for i, listed := range names {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			node, attr, err := folder.Lookup(ctx, listed.Name)
			if err != nil {
				return unlessGone(err)
			}
			nodes[i] = node.(ninep.Tree)
			entry, err := d.describe(ctx, path.Join(name, listed.Name), nodes[i], attr)
			if err != nil {
				return unlessGone(err)
			}
			entries[i] = entry
			return d.spend(entry.size())
		})
	}
	return entries, nodes, group.Wait()
}

func (e Entry) size() int {
	size := len(e.Path) + len(e.Target)
	for name, value := range e.Xattrs {
		size += len(name) + len(value) + entryCost/4
	}
	return size
}

func (d *Describer) spend(size int) error {
	if d.listed.Add(int64(size)) > maxListed {
		return fs.Errorf(syscall.EOVERFLOW, "the listing is over %d MiB, or about 90,000 files; list less, or use a command, such as find", maxListed>>20)
	}
	return nil
}
