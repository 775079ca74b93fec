package fuse_test

import (
	"errors"
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/hanwen/go-fuse/v2/posixtest"
	"golang.org/x/sys/unix"
)

func TestPosix(t *testing.T) {
	r := mountTree(t, "")
	cases := maps.Clone(posixtest.All)
	// It wants two locks of one process to conflict, which POSIX forbids.
	delete(cases, "FcntlFlockLocksFile")
	// A node is a path, and an O_TMPFILE has none. Programs fall back.
	delete(cases, "Tmpfile")
	// Its value is too large for ext4. TestLargeXattr stands in.
	delete(cases, "XAttrLarge")
	for name, test := range cases {
		t.Run(name, func(t *testing.T) {
			if err := os.Mkdir(r.disk(name), 0o700); err != nil {
				t.Fatal(err)
			}
			test(t, r.mnt("live/"+name))
		})
	}
}

func TestLargeXattr(t *testing.T) {
	t.Parallel()
	r := mountTree(t, "")
	value := make([]byte, len(largeXattr)+1)
	for room, want := range map[int]error{0: nil, len(largeXattr) - 1: unix.ERANGE, len(value): nil} {
		if n, err := unix.Getxattr(r.mnt("watched"), "user.large", value[:room]); !errors.Is(err, want) || err == nil && n != len(largeXattr) {
			t.Errorf("with room for %d bytes: %d, %v", room, n, err)
		}
	}
	if !strings.HasPrefix(string(value), largeXattr) {
		t.Error("the value differs")
	}
}

func TestEverydayTools(t *testing.T) {
	t.Parallel()
	mountTree(t, "").expect(`
		export GIT_CONFIG_GLOBAL=/dev/null; cd jail
		git init -q -b main repo; cd repo; mkdir sub; seq 1000 > sub/f; ln -s sub/f link
		git add .; git -c user.name=a -c user.email=a@example.com commit -qm first
		sed -i 1d sub/f; git status --short; git gc -q; git fsck; cd ..
		git clone -q repo clone; wc -l < clone/link
		cp -a repo copy; mkdir untarred; tar c repo | tar xC untarred; diff -r copy untarred/repo
		flock -n lock sh -c 'flock -n lock true || echo locked'
		sync .; rm -r repo clone copy untarred lock; ls $D`, "M sub/f\n1000\nlocked")
}
