package remote

import (
	"context"
	"errors"
	"maps"
	"slices"
	"syscall"

	"harness/cas"
	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/remote/bucket"
	"harness/mountd/internal/feature/remote/depot"
)

// recordsAtOnce keeps a transaction of commit records within the store's limit.
const recordsAtOnce = 256 << 10

// An offer is one sandbox as a depot has it.
type offer struct {
	depot.Refs
	catalog *depot.Catalog
}

func readOffer(ctx context.Context, b bucket.Reader, cache, name string) (o offer, err error) {
	stamped, err := depot.Stamped(ctx, b)
	if err != nil {
		return o, err
	}
	if !stamped {
		return o, fs.Errorf(syscall.ENOENT, "nothing has been pushed there; check its URL")
	}
	// The branches come first: all that they need was there before them.
	o.Refs, _, err = depot.ReadRefs(ctx, b, name)
	if errors.Is(err, syscall.ENOENT) {
		return o, fs.Errorf(syscall.ENOENT, "it has no sandbox %s; check the name, or push it first", name)
	}
	if err == nil {
		err = sandbox.CheckBranches(o.Branches)
	}
	if err == nil {
		o.catalog, err = depot.Load(ctx, b, cache)
	}
	return o, err
}

// A receipt holds what has come of an offer in the store, until it is closed.
type receipt struct {
	sandbox.Arrival
	tx          *cas.Tx
	catalog     *depot.Catalog
	roots, held []cas.Root
}

// receive stores the commits that lead to the offer's branches, with the nodes
// of their trees. It passes over what into has; that may be nil.
func (o offer) receive(ctx context.Context, host *sandbox.Host, into *sandbox.Sandbox) (*receipt, error) {
	c := &receipt{Arrival: sandbox.Arrival{Branches: o.Branches}, tx: host.Store.Begin(), catalog: o.catalog}
	records, err := c.list(host, into)
	if err == nil {
		err = c.tx.ReceiveNodes(ctx, o.catalog, c.roots, c.held)
	}
	if err == nil {
		err = c.putRecords(records)
	}
	if err != nil {
		c.close()
		return nil, o.catalog.Blame(err)
	}
	return c, nil
}

// list checks the commits that are new, and returns them parents first.
func (c *receipt) list(host *sandbox.Host, into *sandbox.Sandbox) (records []cas.Commit, err error) {
	seen := map[cas.Hash]bool{}
	for _, name := range slices.Sorted(maps.Keys(c.Branches)) {
		tip, start := c.Branches[name], len(records)
		if into != nil && host.Descends(into.Tip(name), tip) {
			continue
		}
		if _, whole, err := c.catalog.Commit(tip); err == nil && !whole {
			return nil, fs.Errorf(syscall.EIO, "the trees of commit %s are missing", sandbox.Short(tip))
		}
		for id := tip; !id.IsZero() && !seen[id]; {
			seen[id] = true
			if into != nil && into.Kept(id) != nil {
				base, _ := host.Store.Commit(id) // If it has just gone, there is more to fetch.
				c.held = slices.AppendSeq(c.held, maps.Values(base.Trees))
				break
			}
			commit, whole, err := c.catalog.Commit(id)
			if err == nil && whole {
				err = sandbox.CheckCommit(id, commit)
				c.Commits, c.roots = append(c.Commits, id), slices.AppendSeq(c.roots, maps.Values(commit.Trees))
			}
			if err != nil {
				return nil, err
			}
			records, id = append(records, commit), commit.Parent
		}
		slices.Reverse(records[start:])
	}
	return records, nil
}

func (c *receipt) putRecords(records []cas.Commit) error {
	size := 0
	for _, commit := range records {
		encoded, _ := commit.MarshalBinary()
		if size += len(encoded); size > recordsAtOnce {
			if err := c.tx.Commit(); err != nil {
				return err
			}
			size = len(encoded)
		}
		if _, err := c.tx.PutRecord(commit); err != nil {
			return err
		}
	}
	return c.tx.Commit()
}

// complete fetches the chunks too. What comes before a failure stays for the next try.
func (c *receipt) complete(ctx context.Context) error {
	err := c.tx.ReceiveChunks(ctx, c.catalog, c.roots, c.held)
	return errors.Join(c.catalog.Blame(err), c.tx.Commit())
}

func (c *receipt) close() { c.tx.Close() }

// Pull brings a sandbox's branches up to those of [REMOTE[/NAME]]. Nothing
// changes until all has arrived.
func (r *Remotes) Pull(ctx context.Context, s *sandbox.Sandbox, from string, boot bool) error {
	p, err := r.placeOf(s, from)
	if err != nil {
		return err
	}
	if err := s.AwaitCreation(ctx); err != nil {
		return err
	}
	return r.transfer(func(ctx context.Context) error {
		o, err := readOffer(ctx, p.bucket, p.cache, p.sandbox)
		if err != nil {
			return about(p.name, err)
		}
		c, err := o.receive(ctx, r.host, s)
		if err != nil {
			return about(p.name, err)
		}
		defer c.close()
		if err := c.complete(ctx); err != nil {
			return about(p.name, err)
		}
		c.Boot = boot
		return s.Merge(ctx, c.Arrival, p.name)
	})
}
