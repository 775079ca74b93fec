// Package repo gives a guest a git repository of its own, and gets its commits
// out again: to the user's repository by Fetch, or to a server by Push.
//
// The guest is hostile. The host's git never opens a git folder or a
// configuration that the guest wrote: it takes lists, which are checked here,
// and packs, which it checks in a scratch folder first. The user's repository
// gains objects, and refs below refs/remotes/harness and refs/harness. Nothing
// else in it changes, and no commit that was fetched becomes unreachable.
//
// Calls on one guest must not overlap.
package repo

import (
	"archive/tar"
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"
	"time"
	"unicode"

	"github.com/kballard/go-shellquote"

	"harness/fs"
	"harness/mountd/internal/archive"
	"harness/mountd/internal/hostgit"
)

// A Guest is a running machine, whose project is in /workspace.
type Guest interface {
	// Run runs an sh script in the folder that Root returns, as the owner of what is
	// made there. If it fails, the error begins with what, and has the end of the output.
	Run(ctx context.Context, what, script string, env ...string) error
	Root(ctx context.Context) (fs.Dir, error)
}

// These two are in the guest's root, and sh/common.sh names them too.
const (
	workspaceDir = "workspace"
	exchangeDir  = ".harness-git"
)

const (
	maxListSize = 4 << 20
	maxTime     = 15 * time.Minute
)

// inTime bounds work that a guest could draw out for ever.
func inTime[T any](ctx context.Context, work func(context.Context) (T, error)) (T, error) {
	late := fs.Errorf(syscall.ETIMEDOUT, "the guest's commits could not be read within %v", maxTime)
	ctx, cancel := context.WithTimeoutCause(ctx, maxTime, late)
	defer cancel()
	result, err := work(ctx)
	if err != nil && errors.Is(context.Cause(ctx), late) {
		err = late
	}
	return result, err
}

//go:embed sh
var scripts embed.FS

// An exchange is a flat folder in the guest, through which scripts take and give files.
type exchange struct {
	guest Guest
	root  fs.Dir
}

func openExchange(ctx context.Context, guest Guest) (exchange, error) {
	root, err := guest.Root(ctx)
	if err != nil {
		return exchange{}, err
	}
	x := exchange{guest, root}
	x.close(ctx) // A call that was killed has left its files.
	return x, nil
}

// close is best effort: what stays is removed by the next call.
func (x exchange) close(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	node, _, _ := x.lookup(ctx, exchangeDir)
	if dir, ok := node.(fs.Dir); ok {
		entries, _ := dir.List(ctx)
		for _, e := range entries {
			_ = remove(ctx, dir, e.Name, false)
		}
		_ = remove(ctx, x.root, exchangeDir, true)
	}
}

func remove(ctx context.Context, dir fs.Node, name string, isDir bool) error {
	remover, ok := dir.(fs.Remover)
	if !ok {
		return syscall.EROFS
	}
	return remover.Remove(ctx, name, isDir)
}

// run runs the named files of sh/, after common.sh, as one script with the given arguments.
func (x exchange) run(ctx context.Context, what string, files, args []string, env ...string) error {
	script := []byte("set -- " + shellquote.Join(args...) + "\n")
	for _, name := range append([]string{"common"}, files...) {
		text, err := scripts.ReadFile("sh/" + name + ".sh")
		if err != nil {
			return err
		}
		script = append(script, text...)
	}
	// The script's user may not be able to make it.
	if maker, ok := x.root.(fs.Maker); ok {
		if _, err := maker.Make(ctx, exchangeDir, fs.Spec{Mode: syscall.S_IFDIR | 0o755}); err != nil && !errors.Is(err, syscall.EEXIST) {
			return fmt.Errorf("%s: %w", what, err)
		}
	}
	return x.guest.Run(ctx, what, string(script), env...)
}

// has reports whether a path leads to something in the guest.
func (x exchange) has(ctx context.Context, name string) (bool, error) {
	_, err := archive.Find(ctx, x.root, "/"+name)
	if isMissing(err) {
		return false, nil
	}
	return err == nil, err
}

func isMissing(err error) bool {
	return errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ENOTDIR)
}

// lookup follows no link.
func (x exchange) lookup(ctx context.Context, name string) (node fs.Node, attr fs.Attr, err error) {
	node, attr = x.root, fs.Attr{Mode: syscall.S_IFDIR}
	for step := range strings.SplitSeq(name, "/") {
		dir, ok := node.(fs.Dir)
		if !ok || attr.Type() != syscall.S_IFDIR {
			return nil, attr, syscall.ENOTDIR
		}
		if node, attr, err = dir.Lookup(ctx, step); err != nil {
			return nil, attr, err
		}
	}
	return node, attr, nil
}

// copyOut fails with EFBIG if the guest's file is longer than limit.
func (x exchange) copyOut(ctx context.Context, w io.Writer, name string, limit int64) error {
	node, attr, err := x.lookup(ctx, name)
	if err != nil {
		return err
	}
	file, ok := node.(fs.File)
	switch {
	case !ok || attr.Type() != syscall.S_IFREG:
		return fs.Errorf(syscall.EINVAL, "the guest's /%s is not a regular file", name)
	case attr.Size > limit:
		return fs.Errorf(syscall.EFBIG, "the guest's git gave %d bytes in /%s, and the limit is %d", attr.Size, name, limit)
	}
	handle, err := file.Open(ctx, syscall.O_RDONLY)
	if err != nil {
		return err
	}
	defer handle.Close()
	buffer := make([]byte, max(0, min(attr.Size, 1<<20)))
	for at := int64(0); at < attr.Size; {
		n, err := handle.Read(ctx, buffer[:min(attr.Size-at, int64(len(buffer)))], at)
		if err != nil || n == 0 {
			return errors.Join(err, fs.Errorf(syscall.EIO, "the guest's /%s ended early", name))
		}
		if _, err := w.Write(buffer[:n]); err != nil {
			return err
		}
		at += int64(n)
	}
	return nil
}

// lines reads a list that a script gave. A missing one is empty.
func (x exchange) lines(ctx context.Context, name string) ([]string, error) {
	var text strings.Builder
	if err := x.copyOut(ctx, &text, exchangeDir+"/"+name, maxListSize); err != nil && !isMissing(err) {
		return nil, err
	}
	return hostgit.Split(text.String(), "\n"), nil
}

// unpack writes files below the guest's root, in the order in which fill adds them.
func (x exchange) unpack(ctx context.Context, fill func(*tar.Writer) error) error {
	r, w := io.Pipe()
	filled := make(chan struct{})
	go func() {
		defer close(filled)
		files := tar.NewWriter(w)
		err := fill(files)
		if err == nil {
			err = files.Close()
		}
		w.CloseWithError(err)
	}()
	err := archive.Unpack(ctx, x.root, "/", r)
	r.Close()
	<-filled
	return err
}

func addFile(w *tar.Writer, name string, size int64, content io.Reader) error {
	if err := w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: size, ModTime: time.Now()}); err != nil {
		return err
	}
	_, err := io.Copy(w, content)
	return err
}

// printable makes a guest's phrases few, short, and safe on a terminal.
func printable(phrases []string) []string {
	const most = 10
	var shown []string
	for _, phrase := range phrases[:min(len(phrases), most)] {
		shown = append(shown, strings.Map(func(r rune) rune {
			if unicode.IsPrint(r) {
				return r
			}
			return '?'
		}, fmt.Sprintf("%.800s", phrase)))
	}
	if len(phrases) > most {
		shown = append(shown, fmt.Sprintf("%d more", len(phrases)-most))
	}
	return shown
}

// asLines returns the input of a git that reads one item a line.
func asLines(items []string) *strings.Reader { return joined(items, "\n") }

func joined(items []string, end string) *strings.Reader {
	if len(items) == 0 {
		return strings.NewReader("")
	}
	return strings.NewReader(strings.Join(items, end) + end)
}
