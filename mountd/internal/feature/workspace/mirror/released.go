package mirror

import (
	"bytes"
	"compress/gzip"
	"encoding/gob"
	"maps"
	"slices"
	"syscall"

	"harness/fs"
)

// A baseline is what the first release kept for each sandbox: a tree of
// generations, the copy first and parents before children.
type baseline struct {
	Format      int
	Generations []generation
}

// A generation is the outcome of a copy or a sync. Its ID was the guest's mark.
type generation struct {
	ID, Parent string
	Changed    map[string]struct{ Version version }
}

func decodeBaseline(stored []byte) (b baseline, err error) {
	r, err := gzip.NewReader(bytes.NewReader(stored))
	if err == nil {
		err = gob.NewDecoder(r).Decode(&b)
	}
	if err != nil || b.Format != 1 || len(b.Generations) == 0 {
		return b, fs.Errorf(syscall.EIO, "the file baseline in the sandbox's folder is damaged; move it away, and the next sync takes each difference for a conflict")
	}
	return b, nil
}

// before returns a path's version in the parent of a generation.
func (b baseline) before(index int, name string) version {
	want := b.Generations[index].Parent
	for _, g := range slices.Backward(b.Generations[:index]) {
		if g.ID != want {
			continue
		}
		if r, ok := g.Changed[name]; ok {
			return r.Version
		}
		want = g.Parent
	}
	return version{}
}

// takeBaseline starts a new family from the copy, and logs each later generation
// as a write of the sandbox's. What is ignored now is forgotten.
func (f *family) takeBaseline(stored []byte, sandbox string, filter *filter) error {
	if len(stored) == 0 {
		return nil
	}
	b, err := decodeBaseline(stored)
	if err != nil {
		return err
	}
	for i, g := range b.Generations {
		var edits []edit
		for _, name := range slices.Sorted(maps.Keys(g.Changed)) {
			was, now := b.before(i, name), g.Changed[name].Version
			if was == now {
				continue
			}
			out, err := filter.user.Excludes(name, was.isFolder() || now.isFolder())
			if err != nil {
				return err
			}
			if !out {
				edits = append(edits, edit{name, f.file(name).version, now})
			}
		}
		if i == 0 {
			err = f.remember(outcomeOf(edits))
		} else if err = f.note(Author{By: sandbox}, edits); err == nil {
			err = set(f.marks, g.ID, position{Seq: f.log.Sequence()})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
