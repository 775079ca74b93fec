package fuse_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"syscall"
	"testing"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

func TestCurrentFolderSurvivesReplacement(t *testing.T) {
	t.Parallel()
	mountTree(t, "").expect(`
		mkdir -p $D/a/b; cd jail/a/b; here=$PWD
		mv $D/a $D/old; mkdir -p $D/a/b; echo one > $D/a/b/f; cat f; ls $here
		rm -r $D/a; test ! -e $here; mkdir -p $D/a/b; echo two > $D/a/b/f; cat f
		ls $here; test "$(/bin/pwd -P)" = "$(realpath $here)"`, "one\nf\ntwo\nf")
}

func TestRenameMovesDescendants(t *testing.T) {
	t.Parallel()
	r := mountTree(t, "")
	r.expect(`
		cd live; top=$PWD; mkdir -p a/b/c; echo one > a/b/c/f; cd a/b/c; exec 3>> f
		mv $top/a $top/z; mkdir -p $top/a/b/c; echo decoy > $top/a/b/c/f
		echo two >&3; cat f; touch g; ls $D/z/b/c`, "one\ntwo\nf\ng")
	rename := func(to string, flags uint) error {
		return unix.Renameat2(unix.AT_FDCWD, r.mnt("live/z"), unix.AT_FDCWD, r.mnt(to), flags)
	}
	if err := rename("live/a", unix.RENAME_NOREPLACE); !errors.Is(err, syscall.EEXIST) {
		t.Errorf("RENAME_NOREPLACE onto a folder gave %v", err)
	}
	if err := rename("live/a", unix.RENAME_EXCHANGE); !errors.Is(err, syscall.EINVAL) {
		t.Errorf("RENAME_EXCHANGE gave %v", err)
	}
	if err := rename("jail/new", 0); !errors.Is(err, syscall.EXDEV) {
		t.Errorf("a rename into a Jail gave %v", err)
	}
	r.must(rename("live/new", unix.RENAME_NOREPLACE))
}

func TestInodeNumbers(t *testing.T) {
	t.Parallel()
	mountTree(t, "").expect(`
		echo x > jail/f; ln jail/f jail/g; test jail/f -ef jail/g; stat -c %h jail/f
		stat -c %i . ctl exec jail jail2 hostile live jail/f jail2/f live/f | sort -u | wc -l
		before=$(stat -c %i jail/f); mv jail/f jail/h; test $(stat -c %i jail/h) = $before
		python3 -c "
import os
print(all(e.inode() == e.stat().st_ino for d in ['jail', 'jail2'] for e in os.scandir(d)))"`, "2\n10\nTrue")
}

func TestLinksStayInTheirJail(t *testing.T) {
	t.Parallel()
	mountTree(t, "").expect(`
		mkdir -p $D/etc $D/a/b; echo inside > $D/etc/passwd
		ln -s /etc/passwd jail/a/b/abs; ln -s ../../../../../../../../etc/passwd $D/a/b/up
		cat jail/a/b/abs jail/a/b/up; readlink jail/a/b/abs $D/a/b/abs live/a/b/abs; stat -c %s jail/a/b/abs
		cd jail/a/b; mv ../b ../../b; readlink abs
		ln -P abs ../abs; readlink ../abs abs`,
		"inside\ninside\n../../etc/passwd\n/etc/passwd\n/etc/passwd\n16\n../etc/passwd\netc/passwd\n../etc/passwd")
}

func TestHostileTree(t *testing.T) {
	t.Parallel()
	r := mountTree(t, "")
	r.expect(`ls -a hostile | xargs`, ". .. a b link long typeless")
	r.expect(`cd hostile/a/b; readlink link ../../b/link ../../link link; /bin/pwd -P | grep -o 'hostile.*'`,
		"../../up\n../up\nup\n../../up\nhostile/a/b")
	r.refuse("stat hostile/typeless", syscall.EIO)
	r.refuse("readlink -v hostile/long", syscall.ENAMETOOLONG)
	r.refuse("stat hostile/$(printf %0256d 0)", syscall.ENAMETOOLONG)
}

func TestLargeFolder(t *testing.T) {
	t.Parallel()
	r := mountTree(t, "")
	want := []string{".", ".."}
	r.must(os.WriteFile(r.home+"/seed", nil, 0o600))
	for i := range 5000 {
		want = append(want, fmt.Sprintf("%0*d", 4+i%60, i))
		r.must(os.Link(r.home+"/seed", r.disk(want[len(want)-1])))
	}
	slices.Sort(want)
	for _, dir := range []string{"live", "frozen", "frozen"} {
		f, err := os.Open(r.mnt(dir))
		r.must(err)
		all := r.entriesFrom(f, 0)
		var names []string
		for _, entry := range all {
			names = append(names, entry.Name)
		}
		if slices.Sort(names); !slices.Equal(names, want) {
			t.Fatalf("%s lists %d names, want %d", dir, len(names), len(want))
		}
		for _, i := range []int{4000, 17, len(all) - 1} {
			if rest := r.entriesFrom(f, all[i].Off); !slices.Equal(rest, all[i+1:]) {
				t.Errorf("%s lists %d names after entry %d", dir, len(rest), i)
			}
		}
		r.must(f.Close())
	}
}

func (r *rig) entriesFrom(dir *os.File, offset uint64) (entries []gofuse.DirEntry) {
	_, err := unix.Seek(int(dir.Fd()), int64(offset), io.SeekStart)
	r.must(err)
	for buf := make([]byte, 8192); ; {
		n, err := unix.Getdents(int(dir.Fd()), buf)
		if r.must(err); n == 0 {
			return entries
		}
		for at := 0; at < n; {
			var entry gofuse.DirEntry
			at += entry.Parse(buf[at:n])
			entries = append(entries, entry)
		}
	}
}
