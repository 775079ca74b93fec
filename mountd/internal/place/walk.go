package place

import (
	"context"
	"path"
	"strings"
	"syscall"

	"harness/fs"
)

// MaxLinks is how many links one path may lead through, as in Linux.
const MaxLinks = 40

// Walk follows a path as the guest's kernel would. A link in last place is
// followed only with follow, or if a slash comes after it.
func (p *Place) Walk(ctx context.Context, name string, follow bool) (*Place, error) {
	at := p.startOf(name)
	for names, links := strings.Split(name, "/"), 0; len(names) > 0; {
		step := names[0]
		names = names[1:]
		if !at.IsDir() {
			return nil, syscall.ENOTDIR
		}
		if step == ".." && at.Parent != nil {
			at = at.Parent
		}
		if step == "" || step == "." || step == ".." {
			continue
		}
		next, err := at.Child(ctx, step)
		if err != nil {
			return nil, err
		}
		if next.Attr.Type() != syscall.S_IFLNK || len(names) == 0 && !follow {
			at = next
			continue
		}
		if links++; links > MaxLinks {
			return nil, syscall.ELOOP
		}
		target, err := next.Target(ctx)
		if err != nil {
			return nil, err
		}
		at, names = at.startOf(target), append(strings.Split(target, "/"), names...)
	}
	return at, nil
}

func (p *Place) startOf(name string) *Place {
	for path.IsAbs(name) && p.Parent != nil {
		p = p.Parent
	}
	return p
}

// Find is Walk from the top of a tree. Its error has the name.
func Find(ctx context.Context, root fs.Dir, name string, follow bool) (*Place, error) {
	top, err := Root(ctx, root)
	if err != nil {
		return nil, err
	}
	found, err := top.Walk(ctx, name, follow)
	return found, About(name, err)
}
