package merge

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"iter"
	"path"
	"slices"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/entry"
	"harness/mountd/internal/patch"
)

// errInUse says that a path is no longer as the commit before the merge has it.
// Replacing it would lose what no commit holds.
var errInUse = errors.New(stillInUse)

// A liveFolder is a folder of the running guest.
type liveFolder interface {
	fs.Dir
	fs.Creator
	fs.Maker
	fs.Remover
	fs.Renamer
}

// A writer carries out steps.
type writer struct {
	ctx     context.Context
	folders map[string]liveFolder
}

// apply changes the live disk. A step whose path is in use becomes a conflict.
func (p *plan) apply(ctx context.Context, root fs.Dir) error {
	w := writer{ctx, map[string]liveFolder{"/": root.(liveFolder)}}
	inUse := pathSet{}
	var done []step
	for _, s := range p.steps {
		if inUse.nearest(s.path) != "" {
			continue
		}
		switch err := w.take(s); {
		case err == nil:
			done = append(done, s)
		case errors.Is(err, errInUse):
			inUse[s.path], p.conflicts = true, append(p.conflicts, Conflict{s.path, stillInUse})
		default:
			return fmt.Errorf("%s: %w", patch.Quote(s.path), err)
		}
	}
	p.steps = done
	return nil
}

func (w writer) folder(name string) (liveFolder, error) {
	if known := w.folders[name]; known != nil {
		return known, nil
	}
	parent, err := w.folder(path.Dir(name))
	if err != nil {
		return nil, err
	}
	found, err := w.lookUp(parent, path.Base(name))
	if err != nil {
		return nil, err
	}
	if !found.IsFolder() {
		return nil, errInUse
	}
	w.folders[name] = found.Node.(liveFolder)
	return w.folders[name], nil
}

func (w writer) lookUp(folder liveFolder, name string) (entry.Entry, error) {
	return entry.Entry{Node: folder, Attr: fs.Attr{Mode: syscall.S_IFDIR}}.Below(w.ctx, name)
}

// expect returns what is at a name, if that is still the version that was planned with.
func (w writer) expect(folder liveFolder, name string, was version) (entry.Entry, error) {
	live, err := w.lookUp(folder, name)
	switch {
	case err != nil:
		return live, err
	case live.Type() != was.kind():
		return live, errInUse
	case was.exists() && !was.isFolder() && (live.Mode != was.content.Mode || live.Size != was.content.Size || !live.Mtime.Equal(was.content.Mtime)):
		return live, errInUse
	}
	return live, nil
}

func (w writer) take(s step) error {
	folder, err := w.folder(path.Dir(s.path))
	if err != nil {
		return err
	}
	name := path.Base(s.path)
	if s.now.exists() && !s.now.isFolder() && s.now.content != s.was.content {
		return w.replace(folder, name, s)
	}
	live, err := w.expect(folder, name, s.was)
	if err != nil {
		return err
	}
	if s.now.kind() != s.was.kind() {
		if err := w.remove(folder, name, s.was); err != nil || !s.now.exists() {
			return err
		}
		if live.Node, err = folder.Make(w.ctx, name, fs.Spec{Mode: syscall.S_IFDIR | s.now.perm}); err != nil {
			return err
		}
		w.folders[s.path] = live.Node.(liveFolder)
	}
	return w.setAttrs(live.Node, s.now, s.was.exists() && s.was.xattrs != s.now.xattrs)
}

func (w writer) remove(folder liveFolder, name string, was version) error {
	if !was.exists() {
		return nil
	}
	err := folder.Remove(w.ctx, name, was.isFolder())
	if errors.Is(err, syscall.ENOTEMPTY) {
		return errInUse
	}
	return err
}

// draftName is the same each time, so that a merge clears up after one that was killed.
func draftName(name string) string {
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf(".harness-merge-%x", sum[:8])
}

// replace makes a file or a link beside its place, so that nobody sees a part of it.
func (w writer) replace(folder liveFolder, name string, s step) (err error) {
	draft := draftName(name)
	defer func() {
		if err != nil {
			_ = folder.Remove(context.WithoutCancel(w.ctx), draft, false)
		}
	}()
	node, err := w.make(folder, draft, *s.now.content)
	if errors.Is(err, syscall.EEXIST) && folder.Remove(w.ctx, draft, false) == nil {
		node, err = w.make(folder, draft, *s.now.content)
	}
	if err != nil {
		return err
	}
	if err := w.setAttrs(node, s.now, false); err != nil {
		return err
	}
	if _, err := w.expect(folder, name, s.was); err != nil {
		return err
	}
	if s.was.isFolder() {
		if err := w.remove(folder, name, s.was); err != nil {
			return err
		}
	}
	return folder.Rename(w.ctx, draft, folder, name)
}

func (w writer) make(folder liveFolder, name string, content entry.Entry) (fs.Node, error) {
	if content.IsLink() {
		target, err := content.Content(w.ctx)
		if err != nil {
			return nil, err
		}
		return folder.Make(w.ctx, name, fs.Spec{Mode: syscall.S_IFLNK, Target: string(target)})
	}
	node, handle, err := folder.Create(w.ctx, name, syscall.O_WRONLY|syscall.O_CREAT|syscall.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	defer handle.Close()
	var end int64
	err = content.Pieces(w.ctx, func(piece []byte, off int64) error {
		for start, run := range dataRuns(piece) {
			end = off + int64(start+len(run))
			if n, err := handle.(fs.Writer).Write(w.ctx, run, off+int64(start)); err != nil {
				return err
			} else if n < len(run) {
				return io.ErrShortWrite
			}
		}
		return nil
	})
	if err == nil && end < content.Size {
		err = node.(fs.Changer).SetAttr(w.ctx, fs.Change{Size: &content.Size})
	}
	return node, err
}

const blockSize = 4096

// dataRuns yields the stretches of a piece that are not blocks of zeros, by their offset.
func dataRuns(piece []byte) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		var zeros [blockSize]byte
		start, at := 0, 0
		for block := range slices.Chunk(piece, blockSize) {
			if bytes.Equal(block, zeros[:len(block)]) {
				if start < at && !yield(start, piece[start:at]) {
					return
				}
				start = at + len(block)
			}
			at += len(block)
		}
		if start < at {
			yield(start, piece[start:])
		}
	}
}

// setAttrs sets the extended attributes last, as a change of owner clears a file's capabilities.
func (w writer) setAttrs(node fs.Node, v version, dropOtherXattrs bool) error {
	change := fs.Change{UID: &v.owner[0], GID: &v.owner[1]}
	if !v.content.IsLink() {
		change.Perm = &v.perm
	}
	if err := node.(fs.Changer).SetAttr(w.ctx, change); err != nil {
		return err
	}
	xattrs, err := v.mergedXattrs(w.ctx)
	if err != nil {
		return err
	}
	if dropOtherXattrs {
		present, err := node.(fs.XattrReader).ListXattrs(w.ctx)
		if err != nil {
			return err
		}
		for _, name := range present {
			if _, wanted := xattrs[name]; !wanted && !isDaemons(name) {
				if err := node.(fs.XattrWriter).RemoveXattr(w.ctx, name); err != nil {
					return err
				}
			}
		}
	}
	for name, value := range xattrs {
		if err := node.(fs.XattrWriter).SetXattr(w.ctx, name, []byte(value), 0); err != nil {
			return err
		}
	}
	return nil
}
