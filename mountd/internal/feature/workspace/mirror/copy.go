package mirror

import (
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"

	"harness/fs"
)

// Copy fills a new guest's folder, with permissions, times and links, and gives
// the pair its first State. Once the files are there it calls filled, which may
// add git folders.
func (all *Ledgers) Copy(ctx context.Context, pair *Pair, filled func(Layout, LeftOut) error) error {
	started := time.Now()
	at, err := all.visit(ctx, pair.Folder)
	if err != nil {
		return err
	}
	// Others may use the folder while the guest is filled, which takes long.
	release := sync.OnceFunc(at.ledger.close)
	defer at.host.close()
	defer release()
	filter, err := at.newFilter(ctx, at.project, pair.Include)
	if err != nil {
		return err
	}
	s := &scan{host: at.host, filter: filter, first: true}
	if err = s.run(ctx); err == nil {
		err = at.guardRules(ctx, s, nil, nil)
	}
	release()
	if err != nil {
		return err
	}
	pair.State = State{Family: pair.ID, Branch: at.project.branch(), Time: started}
	if err := all.fill(ctx, pair, s); err != nil {
		return err
	}
	layout, err := s.layout()
	if err == nil {
		err = filled(layout, s.measureLeftOut(ctx))
	}
	if err != nil {
		return err
	}
	snapshot, err := pair.Guest.Snapshot(ctx)
	if err != nil {
		return err
	}
	defer snapshot.Close()
	pair.State.Snapshot, err = snapshot.Keep()
	return err
}

func (all *Ledgers) fill(ctx context.Context, pair *Pair, s *scan) error {
	root, err := pair.Guest.Live(ctx)
	if err != nil {
		return err
	}
	// What the image has there is found by the walk that a change of rules leads to.
	if own, err := root.List(ctx); err != nil {
		return about(".", err)
	} else if len(own) == 0 {
		pair.State.Rules = s.filter.digest()
	}
	c := copier{host: s.host, files: s.fresh, folders: map[string]fs.Node{".": root}}
	if err := c.run(ctx); err != nil {
		return err
	}
	l, err := all.open(ctx, pair.Folder)
	if err != nil {
		return err
	}
	defer l.close()
	err = l.update(func(tx *bolt.Tx) error {
		f, err := newFamily(tx, pair.ID)
		if err != nil {
			return err
		}
		return f.remember(c.files)
	})
	if err != nil {
		return err
	}
	return l.mark(ctx, pair, position{})
}

// A copier completes the records of a first scan with the sums of what it copies.
type copier struct {
	host *hostFolder

	mu      sync.Mutex
	files   map[string]record
	folders map[string]fs.Node
}

func (c *copier) run(ctx context.Context) error {
	var levels [maxDepth][]string
	for _, name := range slices.Sorted(maps.Keys(c.files)) {
		depth := strings.Count(name, "/")
		levels[depth] = append(levels[depth], name)
	}
	for _, level := range levels {
		if err := each(ctx, level, func(ctx context.Context, name string) error { return about(name, c.copy(ctx, name)) }); err != nil {
			return err
		}
	}
	// Filling a folder moves its time, so these come last.
	delete(c.folders, ".")
	return each(ctx, slices.Collect(maps.Keys(c.folders)), func(ctx context.Context, name string) error {
		return about(name, c.copyTime(ctx, name, c.folders[name]))
	})
}

func (c *copier) copy(ctx context.Context, name string) error {
	c.mu.Lock()
	r, parent := c.files[name], c.folders[path.Dir(name)]
	c.mu.Unlock()
	dir, err := as[liveFolder](parent)
	if err != nil {
		return err
	}
	node, got, err := overwrite(ctx, dir, path.Base(name), r.version, c.host.source(name, r.version))
	switch {
	case errors.Is(err, errChanged): // it has just gone
		r, err = record{}, dir.Remove(ctx, path.Base(name), false)
		if errors.Is(err, syscall.ENOENT) {
			err = nil
		}
	case err == nil && got.hasContent():
		r.version, err = got, c.copyTime(ctx, name, node)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.files[name] = r
	if r.isFolder() {
		c.folders[name] = node
	}
	return err
}

func (c *copier) copyTime(ctx context.Context, name string, node fs.Node) error {
	st, err := c.host.stat(name)
	if err != nil || st.Mode == 0 {
		return err
	}
	return setAttr(ctx, node, fs.Change{Mtime: new(time.Unix(st.Mtim.Unix()))})
}

// overwrite is create for a folder that the guest's image may have filled already.
func overwrite(ctx context.Context, dir liveFolder, name string, v version, from source) (fs.Node, version, error) {
	node, got, err := create(ctx, dir, name, v, from, false)
	if !errors.Is(err, syscall.EEXIST) {
		return node, got, err
	}
	old, err := topOf(dir).find(ctx, name)
	if err != nil {
		return nil, v, err
	}
	if old.folder() != nil && v.isFolder() {
		return old.node, v, setAttr(ctx, old.node, fs.Change{Perm: new(v.perm())})
	}
	if err := dir.Remove(ctx, name, old.folder() != nil); err != nil {
		return nil, v, err
	}
	return create(ctx, dir, name, v, from, false)
}
