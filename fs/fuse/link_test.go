package fuse_test

import (
	"context"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"harness/fs"
)

// A steadyLink leads wherever was last written to the file beside it.
type steadyLink struct {
	w *world

	mu      sync.Mutex
	target  string
	changed func()
}

func (l *steadyLink) Stat(context.Context) (fs.Attr, error) {
	return fs.Attr{Mode: syscall.S_IFLNK | 0o777, Size: 4, Steady: true}, nil
}

func (l *steadyLink) Readlink(context.Context) (string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.w.note("readlink")
	if l.target == "gone" {
		return "", syscall.ESTALE
	}
	return l.target, nil
}

type relink struct {
	discard
	link *steadyLink
}

func (r relink) Write(_ context.Context, p []byte, _ int64) (int, error) {
	r.link.mu.Lock()
	r.link.target = strings.TrimSpace(string(p))
	r.link.mu.Unlock()
	r.link.changed()
	return len(p), nil
}

func (d dressed) Readlink(ctx context.Context) (string, error) {
	d.w.note("readlink")
	return d.node.(fs.Link).Readlink(ctx)
}

func TestSteadyLinkIsReadOnceForEachChange(t *testing.T) {
	t.Parallel()
	r := mountTree(t, "")
	r.expect(`for to in here away; do echo $to > relink; readlink steady; sleep 0.05; readlink steady; done`, "here\nhere\naway\naway")
	if got := r.count("readlink"); got != 2 {
		t.Errorf("the tree was asked %d times", got)
	}
	r.refuse(`echo gone > relink; readlink -v steady`, syscall.ESTALE)
}

func TestSteadyLinkIsNeverBehindItsLastChange(t *testing.T) {
	r := mountTree(t, "")
	ctx, stop := context.WithCancel(r.Context())
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop()
	for range 3 {
		readers.Go(func() {
			for ctx.Err() == nil {
				_, _ = os.Readlink(r.mnt("steady"))
			}
		})
	}
	for i := range 200 {
		want := []string{"here", "away"}[i%2]
		r.must(os.WriteFile(r.mnt("relink"), []byte(want), 0))
		if got, err := os.Readlink(r.mnt("steady")); got != want {
			t.Fatalf("change %d: read %q, %v", i, got, err)
		}
	}
}

func TestFrozenLinkIsReadOnce(t *testing.T) {
	t.Parallel()
	r := mountTree(t, "")
	r.expect(`ln -s there $D/link; readlink frozen/link frozen/link frozen/link`, "there\nthere\nthere")
	if got := r.count("readlink"); got != 1 {
		t.Errorf("the tree was asked %d times", got)
	}
}

func TestLiveLinkFollowsItsTargetAndItsDepth(t *testing.T) {
	t.Parallel()
	mountTree(t, "").expect(`
		mkdir $D/a $D/b; ln -s /one $D/a/link; readlink jail/a/link
		ln -sfn /other $D/a/link; readlink jail/a/link
		cd jail/a; mv ../a ../b; readlink link; stat -c %s link`, "../one\n../other\n../../other\n11")
}

// Cut to the shorter one's size, the longer target would leave the Jail.
func TestReplacedLinkIsReadWhole(t *testing.T) {
	r := mountTree(t, "")
	targets := []string{"ab", "..long"}
	replace := func(i int) {
		r.must(os.Symlink(targets[i%2], r.disk("new")))
		r.must(os.Rename(r.disk("new"), r.disk("link")))
	}
	replace(0)
	ctx, stop := context.WithCancel(r.Context())
	var replacer sync.WaitGroup
	defer replacer.Wait()
	defer stop()
	replacer.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			replace(i)
		}
	})
	for range 500 {
		if got, err := os.Readlink(r.mnt("jail/link")); !slices.Contains(targets, got) {
			t.Fatalf("read %q, %v", got, err)
		}
	}
}
