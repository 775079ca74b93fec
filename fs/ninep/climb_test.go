package ninep

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"harness/fs/ninep/internal/wire"
)

// climbing serves a Jail in which a/b/up leads to /up.
func climbing(t *testing.T) *peer {
	t.Parallel()
	dir := t.TempDir()
	writeFile(t, dir, "a/b/file", "")
	writeFile(t, dir, "c/d/file", "")
	check(t, os.Symlink("/up", filepath.Join(dir, "a/b/up")))
	return attached(t, folder{"jail": remote(t, dir)})
}

func (p *peer) rename(from *fid, name string, to *fid, newName string) {
	p.t.Helper()
	p.must(from.request(wire.Trenameat).Text(name).U32(to.id).Text(newName))
}

func (p *peer) wantTarget(link *fid, want string) {
	p.t.Helper()
	if got := p.must(link.request(wire.Treadlink)).Text(); got != want {
		p.t.Errorf("the link leads to %q, want %q", got, want)
	}
}

func wantASecond(t *testing.T, steps func()) {
	t.Helper()
	began := time.Now()
	if steps(); time.Since(began) < time.Second {
		t.Errorf("both were answered within %v", time.Since(began))
	}
}

func TestAFolderStaysWhileALinkClimbsOutOfIt(t *testing.T) {
	p := climbing(t)
	wantASecond(t, func() {
		p.wantTarget(p.walk("jail", "a", "b", "up"), "../../up")
		p.rename(p.walk("jail", "a"), "b", p.walk("jail"), "b")
	})
}

func TestAClimbingLinkWaitsForAFolderThatHasMoved(t *testing.T) {
	p := climbing(t)
	a := p.walk("jail", "a")
	wantASecond(t, func() {
		p.rename(p.walk("jail"), "a", p.walk("jail", "c"), "a")
		p.lastFid++
		p.must(a.request(wire.Twalk).U32(p.lastFid).U16(2).Text("b").Text("up"))
		p.wantTarget(&fid{id: p.lastFid}, "../../../up")
	})
}

func TestAClimbingLinkIsFoundAgainInItsNewFolder(t *testing.T) {
	p := climbing(t)
	up := p.walk("jail", "a", "b", "up")
	p.rename(p.walk("jail", "a", "b"), "up", p.walk("jail", "a", "b"), "renamed")
	p.wantTarget(up, "../../up")
	p.rename(p.walk("jail", "a", "b"), "renamed", p.walk("jail", "c"), "up")
	_, err := p.call(up.request(wire.Treadlink))
	wantKind(t, "the link as it was found in the old folder", err, syscall.ESTALE)
	p.wantTarget(p.walk("jail", "c", "up"), "../up")
}
