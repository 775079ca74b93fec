package tree_test

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"harness/mountd/internal/view/tree"
)

func TestAStrayOutlivesItsTimeAndTheDaemon(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		root := newRoot(t)
		shelf := filepath.Join(root.env.Host.Dir, "strays")
		kept := func(name, want string) string {
			t.Helper()
			found, _ := filepath.Glob(filepath.Join(shelf, "*", name))
			if len(found) != 1 {
				t.Fatalf("the shelf has %q", found)
			}
			if got, err := os.ReadFile(found[0]); string(got) != want {
				t.Errorf("%s holds %q, %v", name, got, err)
			}
			return found[0]
		}
		box := root.enter("box")
		box.write("old", "the only copy")
		root.env.Must(os.WriteFile(shelf, nil, 0o600))
		time.Sleep(11 * time.Minute)
		box.errSays(`"old" is not in a guest`) // it could not be kept elsewhere
		root.env.Must(os.Remove(shelf))
		time.Sleep(11 * time.Minute)
		path := kept("old", "the only copy") // with no call to the tree
		box.errSays(`"old" was not in a guest`)
		box.errSays(path)

		box.write("new", "this too")
		root.env.Must(root.Dir.(tree.Root).ShelveStrays())
		kept("new", "this too")
	})
}
