package depot

import (
	"cmp"
	"context"
	"crypto/sha256"
	"maps"
	"slices"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"

	"harness/cas"
	"harness/mountd/internal/feature/remote/bucket"
)

const packWriters = 3

// A Shipment is history on its way to a depot.
type Shipment struct {
	Store *cas.Store
	Tips  []cas.Hash
	// Whole says which commits go with their trees. Of the others only the
	// records go, which the IDs of their descendants depend on.
	Whole func(cas.Hash) bool
}

// Send writes what the catalog lacks of a shipment. The cache is as for Load.
func (c *Catalog) Send(ctx context.Context, b bucket.Writer, cache string, shipment Shipment) error {
	records, roots, err := c.lacking(shipment)
	if err != nil {
		return err
	}
	for _, root := range roots {
		defer shipment.Store.OpenTree(root).Close()
	}
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithEncoderCRC(false))
	if err != nil {
		return err
	}
	defer encoder.Close()
	uploads, uploadCtx := errgroup.WithContext(ctx)
	uploads.SetLimit(packWriters)
	p := packer{catalog: c, bucket: b, cache: cache, encoder: encoder, uploads: uploads, packed: map[key]struct{}{}}
	err = shipment.Store.Walk(uploadCtx, roots, func(objects []cas.Object) error {
		return shipment.Store.ReadObjects(uploadCtx, p.claim(objects), func(o cas.Object, content []byte) error { return p.add(uploadCtx, o, content) })
	})
	if err == nil {
		p.finishPack(uploadCtx)
	}
	if err := cmp.Or(uploads.Wait(), err); err != nil {
		return err
	}
	return p.sendRecords(ctx, records)
}

// lacking returns the records to send, parents first, and the trees to look
// through. It looks for every record and for the tips' trees, so a push mends what it can.
func (c *Catalog) lacking(shipment Shipment) (records []record, roots []cas.Root, err error) {
	seen := map[cas.Hash]bool{}
	for _, tip := range shipment.Tips {
		start := len(records)
		for id := tip; !id.IsZero() && (!seen[id] || id == tip); {
			there, listed := c.commits[id]
			if there.whole && id != tip && !c.doubtful {
				commit, _, err := c.Commit(id)
				if err != nil {
					return nil, nil, err
				}
				seen[id], id = true, commit.Parent
				continue
			}
			commit, err := shipment.Store.Commit(id)
			if err != nil {
				return nil, nil, err
			}
			whole := shipment.Whole(id)
			if whole {
				for _, name := range slices.Sorted(maps.Keys(commit.Trees)) {
					roots = append(roots, commit.Trees[name])
				}
			}
			if !seen[id] && (!listed || whole && !there.whole) {
				encoded, _ := commit.MarshalBinary()
				records = append(records, record{whole, encoded})
			}
			seen[id], id = true, commit.Parent
		}
		slices.Reverse(records[start:])
	}
	return records, roots, nil
}

// A packer fills one pack at a time, and uploads it while it fills the next.
type packer struct {
	catalog *Catalog
	bucket  bucket.Writer
	cache   string
	encoder *zstd.Encoder
	uploads *errgroup.Group
	packed  map[key]struct{}

	data    []byte
	objects []listing
}

// claim returns the objects that are neither in the depot nor on their way.
func (p *packer) claim(objects []cas.Object) []cas.Object {
	return slices.DeleteFunc(objects, func(o cas.Object) bool {
		if _, packed := p.packed[keyOf(o)]; packed || p.catalog.Offers(o) {
			return true
		}
		p.packed[keyOf(o)] = struct{}{}
		return false
	})
}

func (p *packer) add(ctx context.Context, o cas.Object, content []byte) error {
	start := len(p.data)
	if o.Level == 0 {
		p.data = p.encoder.EncodeAll(content, p.data)
	}
	if o.Level > 0 || len(p.data)-start >= cas.ChunkSize {
		p.data = append(p.data[:start], content...)
	}
	p.objects = append(p.objects, listing{keyOf(o), uint16(len(p.data) - start)})
	if len(p.data) < packBytes && len(p.objects) < packObjects {
		return nil
	}
	if err := checkRoom(len(p.catalog.places)+len(p.packed)+packObjects, 0); err != nil {
		return err
	}
	p.finishPack(ctx)
	return ctx.Err()
}

func (p *packer) finishPack(ctx context.Context) {
	data, objects := p.data, p.objects
	if p.data, p.objects = nil, nil; len(objects) == 0 {
		return
	}
	p.uploads.Go(func() error {
		name := cas.Hash(sha256.Sum256(data))
		if err := p.bucket.Put(ctx, packFolder+"/"+name.String(), data); err != nil {
			return err
		}
		return p.sendIndex(ctx, index{pack: name, objects: objects})
	})
}

func (p *packer) sendIndex(ctx context.Context, x index) error {
	content := x.encode()
	name := cas.Hash(sha256.Sum256(content)).String()
	if err := p.bucket.Put(ctx, indexFolder+"/"+name, content); err != nil {
		return err
	}
	remember(p.cache, name, content)
	return nil
}

func (p *packer) sendRecords(ctx context.Context, records []record) error {
	weight := p.catalog.weight
	for len(records) > 0 {
		n := 0
		for start := weight; n < len(records) && weight-start < recordBytes; n++ {
			weight += len(records[n].encoded) + recordCost
		}
		if err := checkRoom(len(p.catalog.places)+len(p.packed), weight); err != nil {
			return err
		}
		if err := p.sendIndex(ctx, index{commits: records[:n]}); err != nil {
			return err
		}
		records = records[n:]
	}
	return nil
}
