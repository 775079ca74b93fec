package fuse_test

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// A target that is right for one depth must not be followed from another. One
// ".." too many would reach the test tree's own status.
func TestLinkStaysInDuringRenames(t *testing.T) {
	for name, c := range map[string]struct{ start, from, to string }{
		"of its folder, up":   {"a/b", "a/b", "b"},
		"of its folder, down": {"a", "a", "c/a"},
		"of the link":         {"a", "a/link", "a/b/link"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := mountTree(t, "")
			r.expect("cd $D; mkdir -p a/b c; touch status; ln -s /status "+c.start+"/link", "")
			stop := r.keepFollowing("jail/"+c.start, "jail/status")
			defer stop()
			for start := time.Now(); time.Since(start) < 2*time.Second; {
				r.must(unix.Rename(r.mnt("jail/"+c.from), r.mnt("jail/"+c.to)))
				r.must(unix.Rename(r.mnt("jail/"+c.to), r.mnt("jail/"+c.from)))
			}
		})
	}
}

// keepFollowing follows dir/link, wherever dir moves, and expects to reach want.
func (r *rig) keepFollowing(dir, want string) (stop func()) {
	var inside unix.Stat_t
	r.must(unix.Stat(r.mnt(want), &inside))
	fd, err := unix.Open(r.mnt(dir), unix.O_PATH|unix.O_CLOEXEC, 0)
	r.must(err)
	var done atomic.Bool
	var escapes atomic.Int64
	follow := func() error {
		var reached unix.Stat_t
		err := unix.Fstatat(fd, "link", &reached, 0)
		if err == nil && reached.Ino != inside.Ino {
			escapes.Add(1)
		}
		return err
	}
	r.must(follow())
	var walkers sync.WaitGroup
	for range 8 {
		walkers.Go(func() {
			for !done.Load() {
				_ = follow() // the link may be away
			}
		})
	}
	return func() {
		done.Store(true)
		walkers.Wait()
		if err := follow(); err != nil || escapes.Load() > 0 {
			r.Errorf("%d walks left the Jail; the last gave %v", escapes.Load(), err)
		}
		r.must(unix.Close(fd))
	}
}
