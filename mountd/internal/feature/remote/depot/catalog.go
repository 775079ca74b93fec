package depot

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sync/errgroup"

	"harness/cas"
	"harness/fs"
	"harness/mountd/internal/feature/remote/bucket"
)

const (
	// These bound a catalog's memory, at 28 bytes an object.
	maxObjects = 1 << 25
	maxRecords = 256 << 20
	// recordCost is about what a map takes for a record, beside its bytes.
	recordCost = 128

	indexReaders = 16
)

// A Catalog is what a depot held at one time. It is a cas.Source, and never
// changes. The zero Catalog is that of an empty depot.
type Catalog struct {
	// Remedy, if set before use, is what errors advise against damage.
	Remedy string

	bucket  bucket.Reader
	packs   []cas.Hash
	places  []place // sorted by key
	commits map[cas.Hash]record
	weight  int    // of commits
	damage  string // the first file that was passed over
	// doubtful says that a file is damaged, or that a pack lacks its index. A
	// commit may then be listed without all of its objects.
	doubtful bool
}

type place struct {
	key          key
	length       uint16
	pack, offset uint32
}

// Load reads a depot's indexes, except those in the cache folder, to which it
// adds the rest. The cache may be "". It passes over damaged files.
func Load(ctx context.Context, b bucket.Reader, cache string) (*Catalog, error) {
	// In this order, every index has its pack listed.
	indexes, err := b.List(ctx, indexFolder)
	if err != nil {
		return nil, err
	}
	packs, err := b.List(ctx, packFolder)
	if err != nil {
		return nil, err
	}
	c := &Catalog{bucket: b, commits: map[cas.Hash]record{}}
	var mu sync.Mutex
	readers, ctx := errgroup.WithContext(ctx)
	readers.SetLimit(indexReaders)
	for name := range indexes {
		if id, err := cas.ParseHash(name); err != nil || id.String() != name {
			continue
		}
		readers.Go(func() error {
			x, err := loadIndex(ctx, b, cache, name)
			mu.Lock()
			defer mu.Unlock()
			switch kind := fs.Errno(err); {
			case kind == syscall.EIO || kind == syscall.ENOENT:
				c.damage = indexFolder + "/" + name
				return nil
			case err != nil:
				return err
			case len(x.objects) > 0 && packs[x.pack.String()] != x.packSize():
				c.damage, x.objects = packFolder+"/"+x.pack.String(), nil
			}
			return c.add(x)
		})
	}
	if err := readers.Wait(); err != nil {
		return nil, err
	}
	for _, pack := range c.packs {
		delete(packs, pack.String())
	}
	c.doubtful = c.damage != "" || len(packs) > 0
	return c.sorted(), nil
}

// Recall is Load from the cache alone, for when the depot may be out of reach.
func Recall(b bucket.Reader, cache string) *Catalog {
	c := &Catalog{bucket: b, commits: map[cas.Hash]record{}}
	files, _ := os.ReadDir(cache)
	for _, file := range files {
		if x, err := cachedIndex(cache, file.Name()); err == nil && c.add(x) != nil {
			break
		}
	}
	return c.sorted()
}

func checkedIndex(name string, content []byte) (index, error) {
	if cas.Hash(sha256.Sum256(content)).String() != name {
		return index{}, errMalformed
	}
	return parseIndex(content)
}

func cachedIndex(cache, name string) (index, error) {
	if cache == "" {
		return index{}, os.ErrNotExist
	}
	content, err := os.ReadFile(filepath.Join(cache, name))
	if err != nil {
		return index{}, err
	}
	return checkedIndex(name, content)
}

func loadIndex(ctx context.Context, b bucket.Reader, cache, name string) (index, error) {
	if x, err := cachedIndex(cache, name); err == nil {
		return x, nil
	}
	if err := ctx.Err(); err != nil {
		return index{}, err
	}
	content, _, err := b.Get(ctx, indexFolder+"/"+name, maxIndexBytes)
	if err != nil {
		return index{}, err
	}
	x, err := checkedIndex(name, content)
	if err == nil {
		remember(cache, name, content)
	}
	return x, err
}

// remember may fail, or leave half a file: its name gives that away.
func remember(cache, name string, content []byte) {
	if cache != "" && os.MkdirAll(cache, 0o700) == nil {
		_ = os.WriteFile(filepath.Join(cache, name), content, 0o600)
	}
}

func (c *Catalog) add(x index) error {
	for _, r := range x.commits {
		id := cas.Hash(sha256.Sum256(r.encoded))
		r.whole = r.whole || c.commits[id].whole
		c.commits[id] = r
		c.weight += len(r.encoded) + recordCost
	}
	if err := checkRoom(len(c.places)+len(x.objects), c.weight); err != nil {
		return err
	}
	var offset uint32
	for _, o := range x.objects {
		c.places = append(c.places, place{o.key, o.length, uint32(len(c.packs)), offset})
		offset += uint32(o.length)
	}
	c.packs = append(c.packs, x.pack)
	return nil
}

func checkRoom(objects, weight int) error {
	if objects > maxObjects || weight > maxRecords {
		return fs.Errorf(syscall.E2BIG, "a remote holds at most %d chunks and nodes, and %d MiB of commit records; use another prefix or folder",
			maxObjects, maxRecords>>20)
	}
	return nil
}

func (c *Catalog) sorted() *Catalog {
	slices.SortFunc(c.places, func(a, b place) int { return bytes.Compare(a.key[:], b.key[:]) })
	return c
}

func (c *Catalog) find(o cas.Object) (place, bool) {
	i, found := slices.BinarySearchFunc(c.places, keyOf(o), func(p place, k key) int { return bytes.Compare(p.key[:], k[:]) })
	if !found {
		return place{}, false
	}
	return c.places[i], true
}

// Offers implements cas.Source.
func (c *Catalog) Offers(o cas.Object) bool {
	_, found := c.find(o)
	return found
}

// Commit returns a commit, and whether its trees were sent too.
func (c *Catalog) Commit(id cas.Hash) (commit cas.Commit, whole bool, err error) {
	r, found := c.commits[id]
	if !found {
		return commit, false, fs.Errorf(syscall.EIO, "commit %s is missing", id)
	}
	return commit, r.whole, commit.UnmarshalBinary(r.encoded)
}

func (c *Catalog) errDamaged(key string) error {
	return damageError{key, cmp.Or(c.Remedy, "delete that file if it is there, and push again from a host that has the commit")}
}

// Blame adds what Load passed over to an error that it may have caused.
func (c *Catalog) Blame(err error) error {
	if _, named := errors.AsType[damageError](err); named || !errors.Is(err, syscall.EIO) {
		return err
	}
	if c.damage == "" {
		return fmt.Errorf("%w; %s", err, cmp.Or(c.Remedy, "push again from a host that has the commit"))
	}
	return fmt.Errorf("%w, and %w", err, c.errDamaged(c.damage))
}
