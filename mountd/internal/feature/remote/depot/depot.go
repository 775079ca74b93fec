// Package depot keeps history in a bucket: packs of objects, indexes that say
// what is in them, and for each sandbox a list of its branches. It knows nothing
// of machines. docs/remotes.md has the format.
//
// A pack is written before its index, a commit's record after the indexes of all
// that it needs, and a branch last. So whatever a transfer leaves behind is
// true, and the next one builds on it. Only the lists of branches ever change.
// Nothing that is read is trusted.
package depot

import (
	"context"
	"encoding/json"
	"errors"
	"syscall"

	"harness/cas"
	"harness/fs"
	"harness/mountd/internal/feature/remote/bucket"
)

const (
	formatKey     = "format"
	formatText    = "harness remote 1\n"
	packFolder    = "packs"
	indexFolder   = "indexes"
	sandboxFolder = "sandboxes"

	maxRefsBytes = 2 << 20
)

// Stamped reports whether the bucket is a depot, and refuses one of another version.
func Stamped(ctx context.Context, b bucket.Reader) (bool, error) {
	text, _, err := b.Get(ctx, formatKey, 1<<10)
	switch {
	case errors.Is(err, syscall.ENOENT):
		return false, nil
	case err == nil && string(text) != formatText:
		return false, fs.Errorf(syscall.ENOTSUP, "it has the format %.40q and this harness reads %q; use a newer harness", text, formatText)
	}
	return err == nil, err
}

// Stamp makes a bucket a depot.
func Stamp(ctx context.Context, b bucket.Writer) error {
	return b.Put(ctx, formatKey, []byte(formatText))
}

// Refs are the branches of one sandbox.
type Refs struct {
	Branch   string              `json:"branch"` // that a clone starts on
	Branches map[string]cas.Hash `json:"branches"`
}

func refsKey(name string) string { return sandboxFolder + "/" + name }

// Names lists the sandboxes.
func Names(ctx context.Context, b bucket.Reader) (map[string]int64, error) {
	return b.List(ctx, sandboxFolder)
}

// ReadRefs returns a sandbox's branches, and their version for SwapRefs.
func ReadRefs(ctx context.Context, b bucket.Reader, name string) (refs Refs, version string, err error) {
	text, version, err := b.Get(ctx, refsKey(name), maxRefsBytes)
	if err != nil {
		return refs, "", err
	}
	if json.Unmarshal(text, &refs) != nil || refs.Branches[refs.Branch].IsZero() {
		return Refs{}, "", fs.Errorf(syscall.EIO, "%s is damaged; delete it there, and push again from a host that has the sandbox", refsKey(name))
	}
	return refs, version, nil
}

func (r Refs) encode() []byte {
	text, _ := json.MarshalIndent(r, "", "  ") // It has only strings.
	return append(text, '\n')
}

// SwapRefs returns ESTALE if they no longer have that version.
func SwapRefs(ctx context.Context, b bucket.Bucket, name string, refs Refs, version string) error {
	return b.Swap(ctx, refsKey(name), refs.encode(), version)
}

// PutRefs is for a depot that has one writer.
func PutRefs(ctx context.Context, b bucket.Writer, name string, refs Refs) error {
	return b.Put(ctx, refsKey(name), refs.encode())
}
