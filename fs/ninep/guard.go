package ninep

import "context"

// A Guard may refuse a use of a path. It is asked about a folder that is to be
// searched or listed, a file that is to be opened, and whatever is to be changed,
// made or removed.
type Guard func(ctx context.Context, path string, changing bool) error

// WithGuard returns the tree with a guard, in place of any that it had.
func (t Tree) WithGuard(guard Guard) Tree {
	t.guard = &guard
	return t
}

func (t Tree) checkUse(ctx context.Context, changing bool) error {
	if t.guard == nil {
		return nil
	}
	return (*t.guard)(ctx, t.path, changing)
}

// childToChange is child for a name that is to be made or removed.
func (t Tree) childToChange(ctx context.Context, name string) (Tree, error) {
	child, err := t.child(name)
	if err != nil {
		return Tree{}, err
	}
	return child, child.checkUse(ctx, true)
}
