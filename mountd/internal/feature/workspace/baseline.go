package workspace

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/rand"
	"encoding/gob"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"syscall"

	"harness/fs"
)

// A Baseline records what the host and the guest last agreed on. Only the
// latest is needed, also after the guest's disk was rewound or forked. An empty
// one says that they have nothing in common.
type Baseline []byte

// A record is one path's agreed version, and how each side's file looked then.
type record struct {
	Version     version
	Host, Guest stamp
}

type records map[string]record

// A rewound guest must be compared with what was agreed in its own past, or a
// sync would take back from the host all that later syncs had brought. So a
// baseline is a tree of generations, and the guest's folder names its own in an
// extended attribute, which is rewound with it. A guest that lies there can
// replace only content that it has been given.
const (
	markName       = "user.harness.sync"
	maxGenerations = 64
	baselineFormat = 1
)

// A generation is the outcome of a copy or a sync.
type generation struct {
	ID, Parent string  // both empty for the copy
	Changed    records // since the parent; the zero record for what is gone
}

// A history lists generations, the copy first and parents before children.
type history struct {
	Format      int
	Generations []generation
}

func newHistory(copied records) *history {
	return &history{baselineFormat, []generation{{Changed: copied}}}
}

func (b Baseline) decode() (*history, error) {
	if len(b) == 0 {
		return newHistory(records{}), nil
	}
	var h history
	var plain []byte
	r, err := gzip.NewReader(bytes.NewReader(b))
	if err == nil {
		plain, err = io.ReadAll(r)
	}
	if err == nil {
		err = gob.NewDecoder(bytes.NewReader(plain)).Decode(&h)
	}
	if err != nil || h.Format != baselineFormat || len(h.Generations) == 0 {
		return nil, fs.Errorf(syscall.EIO, "the workspace's baseline is damaged or from a newer release: copy the files out by hand")
	}
	return &h, nil
}

func (h *history) encode() (Baseline, error) {
	var out bytes.Buffer
	w, err := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(gob.NewEncoder(w).Encode(h), w.Close()); err != nil {
		return nil, err
	}
	return out.Bytes(), nil
}

func (h *history) index(id string) int {
	return slices.IndexFunc(h.Generations, func(g generation) bool { return g.ID == id })
}

// current returns the guest's generation. Without a known mark it is the copy:
// too old a generation only makes conflicts of what could have been changes.
func (h *history) current(ctx context.Context, guest fs.Dir) (string, error) {
	reader, ok := guest.(fs.XattrReader)
	if !ok {
		return "", nil
	}
	mark, err := reader.GetXattr(ctx, markName)
	if err != nil && !errors.Is(err, syscall.ENODATA) && !errors.Is(err, syscall.ENOTSUP) {
		return "", about(".", err)
	}
	// The second ID is the parent's, for when the newest baseline was never saved.
	own, parent, _ := strings.Cut(string(mark), " ")
	for _, id := range []string{own, parent} {
		if h.index(id) > 0 {
			return id, nil
		}
	}
	return "", nil
}

// at returns all the records of a generation.
func (h *history) at(id string) records {
	all := records{}
	i := h.index(id)
	if i > 0 {
		all = h.at(h.Generations[i].Parent)
	}
	for path, r := range h.Generations[max(i, 0)].Changed {
		if all[path] = r; !r.Version.exists() {
			delete(all, path)
		}
	}
	return all
}

// advance records changes to the generation id, and marks the guest.
func (h *history) advance(ctx context.Context, guest fs.Dir, id string, changed records) error {
	before := h.at(id)
	onlyStamps := true
	for path, r := range changed {
		onlyStamps = onlyStamps && r.Version == before[path].Version
	}
	if onlyStamps {
		h.restamp(id, changed)
		return nil
	}
	next := generation{rand.Text(), id, changed}
	h.Generations = append(h.Generations, next)
	for len(h.Generations) > maxGenerations || (len(h.Generations) > 2 && h.size() > 2*maxFiles) {
		h.forgetOldest()
	}
	marker, err := as[fs.XattrWriter](guest)
	if err == nil {
		err = marker.SetXattr(ctx, markName, []byte(next.ID+" "+id), 0)
	}
	return about(".", err)
}

// restamp replaces records by ones of the same version, which is all that
// later generations rely on.
func (h *history) restamp(id string, changed records) {
	g := &h.Generations[h.index(id)]
	if g.Changed == nil {
		g.Changed = records{}
	}
	maps.Copy(g.Changed, changed)
}

func (h *history) size() (count int) {
	for _, g := range h.Generations {
		count += len(g.Changed)
	}
	return count
}

// forgetOldest folds the first generation after the copy into its children.
func (h *history) forgetOldest() {
	oldest := h.Generations[1]
	h.Generations = slices.Delete(h.Generations, 1, 2)
	for i, g := range h.Generations {
		if g.Parent == oldest.ID {
			merged := maps.Clone(oldest.Changed)
			maps.Copy(merged, g.Changed)
			maps.DeleteFunc(merged, func(path string, r record) bool {
				return !r.Version.exists() && !h.Generations[0].Changed[path].Version.exists()
			})
			h.Generations[i] = generation{g.ID, oldest.Parent, merged}
		}
	}
}
