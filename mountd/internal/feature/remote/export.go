package remote

import (
	"cmp"
	"context"
	"io"
	"os"
	"strings"
	"syscall"

	"harness/cas"
	"harness/fs"
	"harness/fs/atomicfile"
	"harness/mountd/internal/archive"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/remote/bucket"
	"harness/mountd/internal/feature/remote/depot"
)

// An Export writes one file. After an error, what it has written is not whole.
type Export func(context.Context, io.Writer) error

// Export plans a file of a sandbox. In the format "harness", which is the
// default, it holds all branches or, given a ref, that one commit. In "tar" and
// "oci" it holds the files of a ref, or of head.
func (r *Remotes) Export(s *sandbox.Sandbox, ref, format string) (Export, error) {
	host := r.host
	format = cmp.Or(strings.ToLower(format), "harness")
	if format == "harness" && ref == "" {
		refs, err := outgoing(s, "")
		if err == nil {
			err = sandbox.CheckBranches(refs.Branches)
		}
		return r.exportHistory(s.Name(), refs, shipmentOf(host, s, refs)), err
	}
	_, commit, err := s.Resolve(cmp.Or(ref, "HEAD"))
	if err != nil {
		return nil, err
	}
	switch format {
	case "harness":
		return r.exportHistory(s.Name(), depot.Refs{Branch: "main", Branches: map[string]cas.Hash{"main": commit.ID}},
			depot.Shipment{Store: host.Store, Tips: []cas.Hash{commit.ID}, Whole: func(id cas.Hash) bool { return id == commit.ID }}), nil
	case "tar":
		return r.exportFiles(commit), nil
	case "oci":
		return r.exportImage(s.Name(), commit), nil
	}
	return nil, fs.Errorf(syscall.EINVAL, "the format is %.40q, and must be harness, tar or oci", format)
}

// exportHistory writes a depot that has one sandbox, as a tar archive.
func (r *Remotes) exportHistory(name string, refs depot.Refs, shipment depot.Shipment) Export {
	return func(ctx context.Context, w io.Writer) error {
		file := bucket.WriteArchive(w)
		if err := depot.Stamp(ctx, file); err != nil {
			return err
		}
		if err := new(depot.Catalog).Send(ctx, file, "", shipment); err != nil {
			return err
		}
		if err := depot.PutRefs(ctx, file, name, refs); err != nil {
			return err
		}
		return file.Close()
	}
}

func (r *Remotes) exportFiles(commit *sandbox.Commit) Export {
	return func(ctx context.Context, w io.Writer) error {
		defer r.store.OpenTree(commit.Disk()).Close()
		disk, err := r.host.OpenDisk(commit)
		if err != nil {
			return err
		}
		return archive.PackRoot(ctx, disk.Root(), w)
	}
}

// SaveExport writes an export to a file of the daemon's host, whole or not at all.
func (r *Remotes) SaveExport(export Export, path string) error {
	if err := r.checkPath(path); err != nil {
		return err
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fs.Errorf(syscall.EEXIST, "%.200q is there, and is not a plain file; name a file", path)
	}
	begun := false
	err := atomicfile.Stream(path, 0o600, func(w io.Writer) error {
		begun = true
		return r.transfer(func(ctx context.Context) error { return export(ctx, w) })
	})
	if err != nil && !begun {
		return fs.Errorf(fs.Errno(err), "%.200q cannot be written: %w; check its folder", path, fs.Errno(err))
	}
	return err
}
