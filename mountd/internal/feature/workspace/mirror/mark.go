package mirror

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"strings"
	"syscall"

	bolt "go.etcd.io/bbolt"

	"harness/fs"
)

// markName is the extended attribute of the guest's folder that names its position.
// A guest that lies there gains only what it could have by writing the files.
const markName = "user.harness.sync"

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
func readMark(ctx context.Context, root fs.Dir) (string, error) {
	reader, err := as[fs.XattrReader](root)
	if err != nil {
		return "", err
	}
	mark, err := reader.GetXattr(ctx, markName)
	if errors.Is(err, syscall.ENODATA) {
		return "", nil
	}
	return string(mark), about(".", err)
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
	root, err := pair.Guest.Live(ctx)
	if err != nil {
		return err
	}
	marker, err := as[fs.XattrWriter](root)
	if err == nil {
		err = marker.SetXattr(ctx, markName, []byte(name), 0)
	}
	// Debian's runsc sets no attribute. State.Mark then stands in, until a checkout.
	if errors.Is(err, syscall.ENOTSUP) {
		err = nil
	}
	if err == nil {
		pair.State.Mark = name
	}
	return about(".", err)
}
