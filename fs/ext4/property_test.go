package ext4

import (
	"flag"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"
)

// An editor makes random, valid changes to a disk.
type editor struct {
	t        *rapid.T
	disk     *disk
	contents []string
	types    map[string]uint32 // of the paths in play
	script   []string
}

func (e *editor) pick(types ...uint32) string {
	var paths []string
	for _, p := range slices.Sorted(maps.Keys(e.types)) {
		if slices.Contains(types, e.types[p]) {
			paths = append(paths, p)
		}
	}
	if len(paths) == 0 {
		return ""
	}
	return rapid.SampledFrom(paths).Draw(e.t, "path")
}

func (e *editor) do(format string, args ...any) {
	e.script = append(e.script, fmt.Sprintf(format, args...))
}

func (e *editor) flush() {
	e.t.Logf("debugfs %q", e.script)
	e.disk.debugfs(e.script...)
	e.script = nil
}

func (e *editor) below(folder string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(e.types)), func(p string) bool {
		return !strings.HasPrefix(p+"/", folder+"/")
	})
}

func (e *editor) remove(top string) {
	for _, p := range slices.Backward(e.below(top)) {
		if e.types[p] == syscall.S_IFDIR {
			e.do("rmdir %s", p)
		} else {
			e.do("rm %s", p)
		}
		delete(e.types, p)
	}
}

// freshPath returns a free path, for which it may remove what was there.
func (e *editor) freshPath() string {
	p := path.Join(e.pick(syscall.S_IFDIR), rapid.SampledFrom([]string{"a", "b", "b-", "c"}).Draw(e.t, "name"))
	e.remove(p)
	return p
}

func (e *editor) create() {
	p, content := e.freshPath(), rapid.SampledFrom(e.contents).Draw(e.t, "content")
	e.types[p] = rapid.SampledFrom([]uint32{syscall.S_IFREG, syscall.S_IFDIR, syscall.S_IFREG, syscall.S_IFLNK}).Draw(e.t, "type")
	switch e.types[p] {
	case syscall.S_IFDIR:
		e.do("mkdir %s", p)
	case syscall.S_IFLNK:
		e.do("symlink %s %s", p, strings.Repeat(content, rapid.IntRange(1, 3).Draw(e.t, "length")))
	default:
		e.do("write %s %s", content, p)
	}
}

// link gives something a second name, and with move takes the first away.
func (e *editor) link(move bool) {
	to := e.freshPath()
	from := e.pick(syscall.S_IFREG, syscall.S_IFLNK, syscall.S_IFDIR)
	if from == "/" || strings.HasPrefix(to, from+"/") || !move && e.types[from] == syscall.S_IFDIR {
		return
	}
	e.do("ln %s %s", from, to)
	if move {
		e.do("unlink %s", from)
	}
	for _, p := range e.below(from) {
		e.types[to+strings.TrimPrefix(p, from)] = e.types[p]
		if move {
			delete(e.types, p)
		}
	}
	e.flush()
	e.disk.fsck("-fy") // sets the link counts and ".."
}

func (e *editor) modify() {
	file, either := e.pick(syscall.S_IFREG), e.pick(syscall.S_IFREG, syscall.S_IFDIR)
	n := rapid.IntRange(0, 2).Draw(e.t, "n")
	switch how := rapid.IntRange(0, 6).Draw(e.t, "how"); {
	case how == 0 && file != "":
		e.do("zap_block -f %s -o 1 -l 1 -p %d 0", file, n)
	case how == 1 && file != "":
		e.do("punch %s %d %d", file, n+1, n+1)
	case how == 2 && file != "":
		e.do("sif %s size %d", file, 30_000+n)
	case how == 3:
		e.do("sif %s mode 0%o", either, e.types[either]|uint32(0o755-n))
	case how == 4:
		e.do("sif %s uid %d", either, n<<16)
	case how == 5:
		e.do("ea_set %s user.a %s", either, strings.Repeat("x", 1+200*n))
	default:
		e.do("sif %s mtime 2030010%d", either, n+1)
	}
}

func (e *editor) edit(most int) {
	for range rapid.IntRange(1, most).Draw(e.t, "edits") {
		switch action := rapid.IntRange(0, 9).Draw(e.t, "action"); {
		case action%3 == 0:
			e.create()
		case action == 4, action == 5:
			e.link(action == 4)
		case action == 7:
			e.freshPath()
		default:
			e.modify()
		}
	}
	e.flush()
	e.disk.fsck("-fy")
}

func TestDiffAgreesWithAWalk(t *testing.T) {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		check(t, seed.Set("1"))
	}
	// The ballast is never edited, so Diff has no business reading its content.
	const ballast = 300
	source := scratch(t)
	for n := range ballast {
		writeFile(t, fmt.Sprintf("%s/ballast/%d/%d", source, n%3, n), noise(0, 10))
	}
	base := format(t, source, 16<<20, "-g", "1024", "-G", "2", "-N", "512")
	contents := []string{hostFile(t, noise(1, 10)), hostFile(t, noise(2, 10)), hostFile(t, noise(3, 15_000))}
	rapid.Check(t, func(t *rapid.T) {
		e := &editor{t: t, disk: base.clone(t), contents: contents, types: map[string]uint32{"/": syscall.S_IFDIR}}
		for range 6 {
			e.create()
		}
		e.edit(10)
		before := e.disk.clone(t)
		e.edit(5)
		matchNaiveDiff(t, before, e.disk)
		// At worst it reads each inode once, 16 to a block. A walk reads 2*ballast blocks.
		changes, read := diffDisks(t, before, e.disk)
		if most := 40 + ballast/16 + 2*len(differingChunks(before, e.disk)) + 2*strings.Count(changes, " "); read > int64(most) {
			t.Fatalf("read %d blocks for %q, want at most %d", read, changes, most)
		}
	})
}
