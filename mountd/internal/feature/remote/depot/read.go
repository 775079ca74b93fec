package depot

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"slices"
	"sync"
	"syscall"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"

	"harness/cas"
	"harness/fs"
)

const (
	// Bytes that nobody wants are read too, if that saves a request.
	maxGap   = 16 << 10
	maxRange = 2 << 20

	rangeReaders = 8
)

// A damageError names a file that is not what its name or its index says.
type damageError struct{ key, remedy string }

func (e damageError) Error() string { return e.key + " is damaged or missing; " + e.remedy }
func (damageError) Unwrap() error   { return syscall.EIO }

type located struct {
	object cas.Object
	place
}

func (p place) end() uint32 { return p.offset + uint32(p.length) }

// Read implements cas.Source.
func (c *Catalog) Read(ctx context.Context, wanted []cas.Object, deliver func(cas.Object, []byte) error) error {
	all := make([]located, len(wanted))
	for i, o := range wanted {
		at, found := c.find(o)
		if !found {
			return fs.Errorf(syscall.EIO, "%s is missing", o)
		}
		all[i] = located{o, at}
	}
	slices.SortFunc(all, func(a, b located) int { return cmp.Or(cmp.Compare(a.pack, b.pack), cmp.Compare(a.offset, b.offset)) })
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderMaxMemory(1<<20))
	if err != nil {
		return err
	}
	defer decoder.Close()
	u := unpacker{decoder: decoder, deliver: deliver}

	// One bad range must not cost the others, so none cancels them. But if the
	// depot is out of reach, there is no use in asking for more.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var readers errgroup.Group
	readers.SetLimit(rangeReaders)
	for len(all) > 0 && ctx.Err() == nil {
		run := all[:runLength(all)]
		all = all[len(run):]
		readers.Go(func() error {
			err := c.readRun(ctx, run, &u)
			if _, damaged := errors.AsType[damageError](err); err != nil && !damaged {
				cancel(err)
			}
			return err
		})
	}
	err = readers.Wait()
	return cmp.Or(context.Cause(ctx), err)
}

// runLength counts the first objects that one request should get.
func runLength(all []located) int {
	n := 1
	for n < len(all) && all[n].pack == all[0].pack && all[n].offset <= all[n-1].end()+maxGap && all[n].end()-all[0].offset <= maxRange {
		n++
	}
	return n
}

func (c *Catalog) readRun(ctx context.Context, run []located, u *unpacker) error {
	name, start := packFolder+"/"+c.packs[run[0].pack].String(), run[0].offset
	data, err := c.bucket.GetRange(ctx, name, int64(start), int64(run[len(run)-1].end()-start))
	if errors.Is(err, syscall.ENOENT) {
		return c.errDamaged(name)
	}
	if err != nil {
		return err
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	var damage error
	for _, l := range run {
		content, sound := u.unpack(l.object, data[l.offset-start:l.end()-start])
		if !sound {
			damage = c.errDamaged(name)
		} else if err := u.deliver(l.object, content); err != nil {
			return err
		}
	}
	return damage
}

// An unpacker delivers one object at a time.
type unpacker struct {
	mu      sync.Mutex
	decoder *zstd.Decoder
	chunk   [cas.ChunkSize]byte
	deliver func(cas.Object, []byte) error
}

func (u *unpacker) unpack(o cas.Object, content []byte) (_ []byte, sound bool) {
	var err error
	if o.Level == 0 && len(content) < cas.ChunkSize {
		content, err = u.decoder.DecodeAll(content, u.chunk[:0])
	}
	return content, err == nil && sha256.Sum256(content) == o.Hash
}
