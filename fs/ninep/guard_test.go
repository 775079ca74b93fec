package ninep

import (
	"context"
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"

	"harness/fs"
	"harness/fs/local"
)

func TestAGuardIsAskedAboutEveryUse(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	check(t, errors.Join(os.Mkdir(dir+"/kept", 0o755), os.WriteFile(dir+"/kept/file", nil, 0o644), os.WriteFile(dir+"/free", nil, 0o644)))
	disk, err := local.Open(dir)
	check(t, err)
	defer disk.Close()
	conn, _ := serve(t, disk, ServeOptions{})
	client := connect(t, conn)
	refusal, reading := errors.New("refused"), true
	root := Root(func(context.Context) (*Client, func(), error) { return client, func() {}, nil }).
		WithGuard(func(_ context.Context, path string, changing bool) error {
			if strings.HasPrefix(path, "/kept") && (changing || !reading) {
				return refusal
			}
			return nil
		})
	find := func(folder Tree, name string) Tree {
		node, _, err := folder.Lookup(ctx, name)
		check(t, err)
		return node.(Tree)
	}
	kept, free := find(root, "kept"), find(root, "free")
	file := find(kept, "file")
	opened, err := file.Open(ctx, syscall.O_RDONLY)
	check(t, err)
	check(t, opened.Close())

	refused := func(name string, results ...any) {
		if err, _ := results[len(results)-1].(error); !errors.Is(err, refusal) {
			t.Errorf("%s gives %v", name, err)
		}
	}
	all := func(results ...any) []any { return results }
	refused("create", all(kept.Create(ctx, "new", syscall.O_WRONLY, 0o644))...)
	refused("make", all(kept.Make(ctx, "new", fs.Spec{Mode: syscall.S_IFDIR}))...)
	refused("link", all(kept.Link(ctx, "new", free))...)
	refused("write", all(file.Open(ctx, syscall.O_RDWR))...)
	refused("truncate", all(file.Open(ctx, syscall.O_TRUNC))...)
	refused("remove", kept.Remove(ctx, "file", false))
	refused("move in", root.Rename(ctx, "free", kept, "new"))
	refused("move out", kept.Rename(ctx, "file", root, "new"))
	refused("chmod", file.SetAttr(ctx, fs.Change{Perm: new(uint32(0))}))
	refused("setxattr", file.SetXattr(ctx, "user.a", []byte("b"), 0))
	reading = false
	refused("lookup", all(kept.Lookup(ctx, "file"))...)
	refused("list", all(kept.List(ctx))...)
	refused("read", all(file.Open(ctx, syscall.O_RDONLY))...)
}
