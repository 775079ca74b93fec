package ext4

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
)

func differingChunks(a, b *disk) (changed []Extent) {
	for _, off := range slices.Compact(slices.Sorted(slices.Values(append(a.stored(), b.stored()...)))) {
		if off >= min(a.size, b.size) || !bytes.Equal(a.bytesAt(off, 4096), b.bytesAt(off, 4096)) {
			changed = append(changed, Extent{off, 4096})
		}
	}
	return changed
}

func naiveDiff(before, after map[string]summary) (changes []Change) {
	both := maps.Clone(before)
	maps.Copy(both, after)
	for _, path := range slices.Sorted(maps.Keys(both)) {
		x, was := before[path]
		y, is := after[path]
		switch {
		case !was:
			changes = append(changes, Change{'A', path})
		case !is:
			changes = append(changes, Change{'D', path})
		case x != y:
			changes = append(changes, Change{'M', path})
		}
	}
	return changes
}

func render(changes []Change) string {
	var words []string
	for _, c := range changes {
		words = append(words, string(c.Kind)+c.Path)
	}
	return strings.Join(words, " ")
}

// diffDisks returns the changes, and how many 4 KiB blocks it read for them.
func diffDisks(t tester, a, b *disk) (string, int64) {
	t.Helper()
	a.read.Store(0)
	b.read.Store(0)
	changes, err := Diff(t.Context(), a.open(), b.open(), differingChunks(a, b))
	check(t, err)
	return render(changes), (a.read.Load() + b.read.Load()) / 4096
}

// matchNaiveDiff checks both directions.
func matchNaiveDiff(t tester, a, b *disk) {
	t.Helper()
	before, after := a.tree(), b.tree()
	if got, _ := diffDisks(t, a, b); got != render(naiveDiff(before, after)) {
		t.Fatalf("got %q, want %q", got, render(naiveDiff(before, after)))
	}
	if got, _ := diffDisks(t, b, a); got != render(naiveDiff(after, before)) {
		t.Fatalf("backwards: got %q, want %q", got, render(naiveDiff(after, before)))
	}
}

func TestDiff(t *testing.T) {
	source := scratch(t)
	for _, path := range []string{"d/f", "d/sub/g", "d-x", "e/h"} {
		writeFile(t, source+"/"+path, noise(1, 9000))
	}
	check(t, os.Link(source+"/d/sub/g", source+"/e/g2"))
	check(t, os.Symlink("old", source+"/link"))
	writeIslands(t, source+"/islands", 8, 40_960)
	base := format(t, source, 16<<20)
	large := func(seed uint64) string { return "ea_set -f " + hostFile(t, noise(seed, 500)) + " e/h user.large" }
	base.debugfs(large(1), "mknod null c 1 3")
	same, other := hostFile(t, noise(1, 9000)), hostFile(t, noise(2, 9000))

	for _, c := range []struct{ name, script, want string }{
		{"nothing", "", ""},
		{"times", "sif d/f atime 20300101;sif d/f ctime 20300101;sif d/f mtime 20300101;sif d mtime 20300101", ""},
		{"same content", "rm d/f;write " + same + " d/f", ""},
		{"same content elsewhere", "rm d/f;write " + other + " new;write " + same + " d/f", "A/new"},
		{"zeros for a hole", "fallocate islands 0 5", ""},
		{"reused inode, same name", "rm d/f;write " + other + " d/f", "M/d/f"},
		{"reused inode, new name", "rm d/f;write " + same + " e/new", "D/d/f A/e/new"},
		{"file to folder", "rm d/f;mkdir d/f;mkdir d/f/in", "M/d/f A/d/f/in"},
		{"renamed folder", "ln d r;unlink d", "D/d D/d/f D/d/sub D/d/sub/g A/r A/r/f A/r/sub A/r/sub/g"},
		{"swapped folders", "ln d t;unlink d;ln e d;unlink e;ln t e;unlink t",
			"D/d/f A/d/g2 A/d/h D/d/sub D/d/sub/g A/e/f D/e/g2 D/e/h A/e/sub A/e/sub/g"},
		{"new hard link", "ln d/f f2;sif d/f links_count 2", "A/f2"},
		{"hard links", "sif e/g2 size 8999", "M/d/sub/g M/e/g2"},
		{"data block alone", "zap_block -f e/g2 -o 7 -l 1 -p 1 1", "M/d/sub/g M/e/g2"},
		{"slack after the end", "zap_block -f d/f -o 4000 -l 1 -p 1 2", ""},
		{"extent block alone", "extent_open islands;goto_block 20;replace_node --uninit 20 1 " +
			fmt.Sprint(base.blockOf("islands", 20)) + ";extent_close", "M/islands"},
		{"mode and owner", "sif d/f mode 0100600;sif d-x uid 70000;sif d gid 5;sif / mode 040700", "M/ M/d M/d-x M/d/f"},
		{"xattr in the inode", "ea_set d/f user.a b;ea_set e user.a b", "M/d/f M/e"},
		{"xattr block alone", large(2), "M/e/h"},
		{"link target", "rm link;symlink link new", "M/link"},
		{"device number", "sif null block[0] 0x105", "M/null"},
	} {
		t.Run(c.name, func(t *testing.T) {
			edited := base.clone(t)
			edited.debugfs(strings.Split(c.script, ";")...)
			edited.fsck("-fn")
			if got, _ := diffDisks(t, base, edited); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
			matchNaiveDiff(t, base, edited)
		})
	}
}

func TestDiffOfSharedXattrBlock(t *testing.T) {
	a := format(t, "", 16<<20, "-O", "^metadata_csum")
	a.debugfs("mknod x p", "mknod y p", "ea_set -f "+hostFile(t, noise(1, 500))+" x user.large")
	block := mustFind(t, a.open(), "x").inode.xattrBlock()
	a.debugfs(fmt.Sprint("sif y file_acl ", block), "sif y blocks 8")
	a.write(block*4096+4, []byte{2})
	a.fsck("-fn")
	b := a.clone(t)
	b.debugfs("sif x atime 20300101")
	b.flip(block*4096 + 4000)
	if got, _ := diffDisks(t, a, b); got != "M/x M/y" {
		t.Errorf("got %q", got)
	}
}

func TestDiffOfUnrelatedDisks(t *testing.T) {
	source := sampleSource(t)
	a := format(t, source, 32<<20)
	writeFile(t, source+"/0first/new", []byte("shifts the inode numbers"))
	writeFile(t, source+"/sizes/4096", noise(2, 4096))
	check(t, os.RemoveAll(source+"/a/b"))
	for _, options := range []string{"", "-b 1024", "-N 100", "-O ^resize_inode", "-O ^flex_bg", "-O ^has_journal"} {
		t.Run(options, func(t *testing.T) { matchNaiveDiff(t, a, format(t, source, 32<<20, strings.Fields(options)...)) })
	}
	matchNaiveDiff(t, a, format(t, source, 200<<20))
}

func TestDiffFromNothing(t *testing.T) {
	d := format(t, sampleSource(t), 16<<20)
	tree := d.tree()
	got, err := Diff(t.Context(), nil, d.open(), nil)
	if want := naiveDiff(map[string]summary{"/": tree["/"]}, tree); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", render(got), err, render(want))
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Diff(ended, nil, d.open(), nil); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v from a cancelled Diff", err)
	}
}

func TestDiffSkipsHoles(t *testing.T) {
	a := format(t, "", 16<<20)
	a.debugfs("write "+hostFile(t, []byte("start"))+" f", fmt.Sprint("sif f size ", int64(15)<<40))
	b := a.clone(t)
	b.debugfs("fallocate f 1000000 1000001")
	if got, read := diffDisks(t, a, b); got != "" || read > 30 {
		t.Errorf("got %q after reading %d blocks", got, read)
	}
}

// populousSource has ten files in each folder, three levels down.
func populousSource(t tester, files int) string {
	source := scratch(t)
	for n := range files {
		writeFile(t, fmt.Sprintf("%s/usr/p%d/q%d/f%d", source, n/100, n/10%10, n%10), fmt.Append(nil, n))
	}
	check(t, os.Mkdir(source+"/root", 0o700))
	return source
}

func TestDiffCostFollowsTheChange(t *testing.T) {
	base := format(t, populousSource(t, 5000), 64<<30)
	base.debugfs("write " + hostFile(t, noise(1, 8<<20)) + " root/late")
	for _, c := range []struct {
		script, want string
		blocks       int64
	}{
		{"write " + hostFile(t, []byte("v1")) + " root/note", "A/root/note", 40},
		{"rm usr/p31/q4/f1", "D/usr/p31/q4/f1", 40},
		{"sif usr/p31/q4/f1 size 1", "M/usr/p31/q4/f1", 40},
		{"sif root/late mtime 20300101;zap_block -f root/late 1500", "M/root/late", 100},
		{"sif root/late atime 20300101;zap_block -f <8> 100;zap_block 9000000", "", 40},
	} {
		edited := base.clone(t)
		edited.debugfs(strings.Split(c.script, ";")...)
		got, read := diffDisks(t, base, edited)
		t.Logf("%q: %d blocks", got, read)
		if got != c.want || read > c.blocks {
			t.Errorf("%s: got %q from %d blocks, want %q from at most %d", c.script, got, read, c.want, c.blocks)
		}
	}
}

func TestDiffOfDeletedOpenFile(t *testing.T) {
	a := format(t, populousSource(t, 1000), 64<<20)
	const path = "usr/p9/q9/f9"
	number, block := mustFind(t, a.open(), path).inode.number, a.blockOf(path, 0)
	a.debugfs("sif "+path+" links_count 0", "unlink "+path)
	b := a.clone(t)
	b.debugfs(fmt.Sprintf("sif <%d> size 100", number))
	b.flip(block*4096 + 50)
	if got, read := diffDisks(t, a, b); got != "" || read > 30 {
		t.Errorf("got %q after reading %d blocks", got, read)
	}
}
