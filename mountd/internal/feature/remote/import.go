package remote

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/remote/bucket"
	"harness/mountd/internal/feature/remote/depot"
	"harness/mountd/internal/spool"
)

// ImportFile makes a running sandbox of an export on the daemon's host.
func (r *Remotes) ImportFile(path string, order Order) (*sandbox.Sandbox, error) {
	if err := r.checkPath(path); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return nil, fs.Errorf(syscall.EINVAL, "%.200q is not a plain file; for a folder, use remote add and clone", path)
	}
	return r.importFrom(file, info.Size(), order)
}

// Import makes a running sandbox of an export that is streamed.
func (r *Remotes) Import(stream io.Reader, order Order) (*sandbox.Sandbox, error) {
	if order.Name != "" {
		if err := order.check(r.host); err != nil {
			return nil, err
		}
	}
	copied, err := spool.New(r.dir, r.store.Room)
	if err != nil {
		return nil, err
	}
	defer copied.Close()
	if _, err := io.Copy(copied, stream); err != nil {
		return nil, err
	}
	return r.importFrom(copied.Reader(), copied.Size(), order)
}

func (r *Remotes) importFrom(file io.ReaderAt, size int64, order Order) (s *sandbox.Sandbox, err error) {
	host := r.host
	aboutFile := func(err error) error { return fmt.Errorf("the file cannot be imported: %w", err) }
	err = r.transfer(func(ctx context.Context) error {
		name, o, err := readExport(ctx, file, size)
		if err != nil {
			return aboutFile(err)
		}
		order.Name = cmp.Or(order.Name, name)
		if err := order.check(host); err != nil {
			return err
		}
		start, err := order.of(o, func(*sandbox.Sandbox) error { return nil })
		if err != nil {
			return aboutFile(err)
		}
		c, err := o.receive(ctx, host, nil)
		if err != nil {
			return aboutFile(err)
		}
		defer c.close()
		if err := c.complete(ctx); err != nil {
			return aboutFile(err)
		}
		c.Boot = order.Boot
		s, err = host.Clone(start, c.Arrival)
		return err
	})
	return s, err
}

func readExport(ctx context.Context, file io.ReaderAt, size int64) (name string, o offer, err error) {
	files, err := bucket.ReadArchive(file, size)
	if err != nil {
		return "", o, err
	}
	if stamped, err := depot.Stamped(ctx, files); !stamped {
		return "", o, cmp.Or(err, fs.Errorf(syscall.EINVAL, "it is not an export of harness; a root filesystem or an OCI image goes to create image=FILE"))
	}
	names, _ := depot.Names(ctx, files)
	if len(names) != 1 {
		return "", o, fs.Errorf(syscall.EIO, "it has %d sandboxes and not 1, so it is damaged or cut short; copy or export it again", len(names))
	}
	name = slices.Collect(maps.Keys(names))[0]
	if o, err = readOffer(ctx, files, "", name); err == nil {
		o.catalog.Remedy = "copy or export it again"
	}
	return name, o, err
}
