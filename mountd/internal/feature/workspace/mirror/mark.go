package mirror

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"strings"
	"syscall"

	bolt "go.etcd.io/bbolt"

	"harness/fs"
)

// markName is the extended attribute of the guest's folder that names its position.
// A guest that lies there gains only what it could have by writing the files.
const markName = "user.harness.sync"

// markLink holds the mark, as its target, on a disk where the attribute could once
// not be set, as under Debian's runsc. It is at the disk's top, and from then on
// counts in place of the attribute. It is a link since the journal keeps a short
// target, and not a file's content. Package merge leaves it alone.
const (
	markLink  = ".harness-sync"
	markDraft = markLink + ".new"
)

// A position says how much of the log a guest's copy has seen: up to Seq, but at
// the paths in Behind only up to their own number.
type position struct {
	Seq    uint64
	Behind map[string]uint64
}

func (p position) at(name string) uint64 {
	if seq, ok := p.Behind[name]; ok {
		return seq
	}
	return p.Seq
}

func (p position) earliest() uint64 {
	seq := p.Seq
	for _, behind := range p.Behind {
		seq = min(seq, behind)
	}
	return seq
}

func (p position) equals(other position) bool {
	return p.Seq == other.Seq && maps.Equal(p.Behind, other.Behind)
}

// readMark returns "" if the folder has none.
func readMark(ctx context.Context, disk, folder fs.Dir) (string, error) {
	if link, err := findMarkLink(ctx, disk); err != nil {
		return "", err
	} else if link != nil {
		mark, err := link.Readlink(ctx)
		return mark, aboutMarkLink(err)
	}
	reader, err := as[fs.XattrReader](folder)
	if err != nil {
		return "", err
	}
	mark, err := reader.GetXattr(ctx, markName)
	if errors.Is(err, syscall.ENODATA) {
		return "", nil
	}
	return string(mark), about(".", err)
}

// findMarkLink returns nil if the disk has none.
func findMarkLink(ctx context.Context, disk fs.Dir) (fs.Link, error) {
	f, err := topOf(disk).find(ctx, markLink)
	if link, ok := f.node.(fs.Link); ok && f.attr.Type() == syscall.S_IFLNK {
		return link, nil
	}
	return nil, aboutMarkLink(err)
}

// position takes a mark that it does not know for the copy's. Replaying too much
// can make a conflict, but loses no edit. The first release added the mark before.
func (f *family) position(mark string) (p position, err error) {
	for name := range strings.FieldsSeq(mark) {
		if f.marks.Get([]byte(name)) != nil {
			return p, get(f.marks, name, &p)
		}
	}
	return p, nil
}

// mark stores a position under a new name, and then gives that to the guest. The
// guest's journal keeps the order, so no crash leaves the mark without the files.
func (l *ledger) mark(ctx context.Context, pair *Pair, p position) error {
	name := rand.Text()
	if err := l.update(func(tx *bolt.Tx) error { return set(familyIn(tx, pair.State.Family).marks, name, p) }); err != nil {
		return err
	}
	if err := writeMark(ctx, pair.Guest, name); err != nil {
		return err
	}
	pair.State.Mark = name
	return nil
}

func writeMark(ctx context.Context, guest Guest, mark string) error {
	disk, err := guest.Root(ctx)
	if err != nil {
		return err
	}
	link, err := findMarkLink(ctx, disk)
	if err != nil {
		return err
	}
	if link == nil {
		if err := setMarkXattr(ctx, guest, mark); !errors.Is(err, syscall.ENOTSUP) {
			return err
		}
	}
	return aboutMarkLink(replaceMarkLink(ctx, disk, mark))
}

func setMarkXattr(ctx context.Context, guest Guest, mark string) error {
	folder, err := guest.Live(ctx)
	if err != nil {
		return err
	}
	marker, err := as[fs.XattrWriter](folder)
	if err != nil {
		return err
	}
	return about(".", marker.SetXattr(ctx, markName, []byte(mark), 0))
}

func replaceMarkLink(ctx context.Context, disk fs.Dir, mark string) error {
	top, err := as[liveFolder](disk)
	if err != nil {
		return err
	}
	if err := top.Remove(ctx, markDraft, false); err != nil && !errors.Is(err, syscall.ENOENT) {
		return err
	}
	if _, err := top.Make(ctx, markDraft, fs.Spec{Mode: syscall.S_IFLNK | 0o777, Target: mark}); err != nil {
		return err
	}
	return top.Rename(ctx, markDraft, top, markLink)
}

func aboutMarkLink(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the guest's /%s: %w", markLink, err)
}
