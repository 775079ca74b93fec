package fuse_test

import (
	"bytes"
	"context"
	"os"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"
)

func TestLiveShowsChangesAtOnce(t *testing.T) {
	t.Parallel()
	mountTree(t, "").expect(`
		test ! -e live/f; echo one > $D/f; cat live/f
		touch -r $D/f $D/time; echo two > $D/f; touch -r $D/time $D/f; cat live/f
		chmod 640 $D/f; stat -c %a live/f
		rm $D/f; mkdir $D/f; stat -c %F live/f
		rmdir $D/f; ls live`, "one\ntwo\n640\ndirectory\ntime")
}

func TestLiveFilesCanBeMapped(t *testing.T) {
	t.Parallel()
	r := mountTree(t, "")
	for _, flags := range []int{os.O_RDWR, os.O_RDWR | os.O_APPEND} {
		r.must(os.WriteFile(r.disk("f"), []byte("before"), 0o600))
		r.expect(`python3 -c "
import mmap, os
fd = os.open('live/f', `+strconv.Itoa(flags)+`)
with mmap.mmap(fd, 0) as m: print(m[:].decode()); m[:5] = b'AFTER'
os.close(fd)"; cat $D/f`, "before\nAFTERe")
	}
}

func TestOpenFileOutlivesItsName(t *testing.T) {
	t.Parallel()
	r := mountTree(t, "")
	r.must(os.WriteFile(r.disk("f"), []byte("old"), 0o600))
	old, err := os.Open(r.mnt("live/f"))
	r.must(err)
	defer old.Close()
	r.expect(`echo replacement > $D/new; chmod 644 $D/new; mv $D/new $D/f`, "")
	r.must(old.Chmod(0o400))
	r.expect(`cat live/f; stat -c %a live/f`, "replacement\n644")
	info, err := old.Stat()
	r.must(err)
	content := make([]byte, 20)
	if n, _ := old.Read(content); string(content[:n]) != "old" || info.Size() != 3 || info.Mode() != 0o400 {
		t.Errorf("the old file reads %q, with size %d and mode %v", content[:n], info.Size(), info.Mode())
	}
}

func TestNamelessFileCanBeOpenedAgain(t *testing.T) {
	t.Parallel()
	mountTree(t, "").expect(`
		echo old > live/f; exec 3< live/f; echo new > live/g; mv live/g live/f
		exec 4< /dev/fd/3 3<&-; cat live/f - <&4`, "new\nold")
}

func TestReadersNeverMissAFileThatIsBeingReplaced(t *testing.T) {
	r := mountTree(t, "")
	r.raceReaders(r.mnt("live"))
	r.raceReaders(r.disk(""))
}

func (r *rig) raceReaders(dir string) {
	versions := []string{"short", "a good deal longer", "of middle size"}
	replace := func(i int) {
		r.must(os.WriteFile(dir+"/tmp", []byte(versions[i%len(versions)]), 0o600))
		r.must(os.Rename(dir+"/tmp", dir+"/f"))
	}
	replace(0)
	ctx, stop := context.WithCancel(r.Context())
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop()
	for range 3 {
		readers.Go(func() {
			for ctx.Err() == nil {
				if got, err := os.ReadFile(r.mnt("live/f")); err != nil || !slices.Contains(versions, string(got)) {
					r.Errorf("with a writer in %s: read %q, %v", dir, got, err)
					return
				}
			}
		})
	}
	for i := range 500 {
		replace(i)
	}
}

func TestCapabilityProbeStaysOutOfTheTree(t *testing.T) {
	t.Parallel()
	r := mountTree(t, "")
	r.expect(`: > $D/f; { echo a; echo b; } > watched/f`, "")
	if r.count("write") != 2 || r.count("getxattr") != 0 {
		t.Errorf("the tree saw %q", r.events())
	}
}

func TestFrozenIsAskedOnce(t *testing.T) {
	t.Parallel()
	r := mountTree(t, "")
	r.expect(`mkdir $D/d; echo content > $D/d/f; exec 3< frozen/d/f 4< frozen/d; ls frozen/d; cat frozen/d/f`, "f\ncontent")
	r.forgetEvents()
	r.expect(`ls frozen/d; cat frozen/d/f; python3 -c "
import mmap
with open('frozen/d/f', 'r+b') as f:
	m = mmap.mmap(f.fileno(), 0, mmap.MAP_PRIVATE); m[:1] = b'C'; print(m[:7].decode())"; cat frozen/d/f`,
		"f\ncontent\nContent\ncontent")
	if got := r.events(); got != "" {
		t.Errorf("the tree saw %q", got)
	}
}

func TestFrozenListingLooksItsEntriesUp(t *testing.T) {
	t.Parallel()
	r := mountTree(t, "")
	r.expect(`touch $D/a $D/b; echo frozen/*`, "frozen/a frozen/b")
	r.forgetEvents()
	r.expect(`stat -c %s frozen/a frozen/b`, "0\n0")
	if got := r.events(); got != "" {
		t.Errorf("the tree saw %q", got)
	}
}

func TestFrozenEntryOfALiveFolderIsNotCached(t *testing.T) {
	t.Parallel()
	r := mountTree(t, "")
	r.expect(`echo one > $D/f; cat frozen/f; rm $D/f; echo three > $D/f; touch -d @5 $D; cat frozen/f`, "one\nthree")
}

func TestWriteToFrozenLeavesNoLastingTrace(t *testing.T) {
	t.Parallel()
	r := mountTree(t, "")
	r.expect(`echo content > $D/f; cat frozen/f`, "content")
	r.refuse(`echo x 1<> frozen/f`, syscall.EROFS)
	// The kernel keeps the page locked until the write has failed, so it can
	// only be dropped after that.
	r.expect(`for i in $(seq 100); do grep -qx content frozen/f && break; sleep 0.1; done; cat frozen/f`, "content")
}

func TestDirectTransfersAreLargeAndConcurrent(t *testing.T) {
	t.Parallel()
	r := mountTree(t, "")
	r.expect(`truncate -s 4M $D/disk`, "")
	slow := r.blocked("sh", "-c", "echo gate 1<> direct/disk")
	disk, err := os.OpenFile(r.mnt("direct/disk"), os.O_RDWR|syscall.O_DIRECT, 0)
	r.must(err)
	defer disk.Close()
	block, err := syscall.Mmap(-1, 0, 1<<20, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	r.must(err)
	defer func() { r.must(syscall.Munmap(block)) }()
	want := bytes.Repeat([]byte("01234567"), len(block)/8)
	copy(block, want)

	_, err = disk.ReadAt(make([]byte, 1), 0)
	r.must(err)
	// Before Linux 6.2, writes to one file take turns.
	defer time.AfterFunc(patience/8, r.lift).Stop()
	_, err = disk.WriteAt(block, 1<<20)
	r.must(err)
	clear(block)
	_, err = disk.ReadAt(block, 1<<20)
	r.must(err)
	if !bytes.Equal(block, want) || r.count("write 1048576") != 1 || r.count("read 1048576") != 1 {
		t.Errorf("the tree saw %q", r.events())
	}
	r.lift()
	r.must(slow.Wait())
}

func TestDirectFileCanBeFollowed(t *testing.T) {
	t.Parallel()
	mountTree(t, "").expect(`
		echo one > $D/log
		exec 3< <(exec tail -s 0.02 -f direct/log 2> /dev/null); trap "kill $!" EXIT
		read -u 3 line; echo $line; echo two >> $D/log; read -u 3 line; echo $line`, "one\ntwo")
}

func TestControlTakesWhatEditorsDo(t *testing.T) {
	t.Parallel()
	r := mountTree(t, "")
	r.expect(`
		before=$(stat -c %i ctl)
		truncate -s 0 ctl; chmod 600 ctl; chown "$(id -u)" ctl; touch -d @5 ctl; sync ctl
		for i in 1 2 3; do echo lost > tmp; mv tmp ctl; chmod 644 ctl; touch ctl; echo next > ctl; done
		python3 -c "
import os
fd = os.open('tmp', os.O_WRONLY | os.O_CREAT); os.rename('tmp', 'ctl')
for _ in range(2): os.fsync(fd); os.fchmod(fd, 0o600); os.ftruncate(fd, 0); os.stat('ctl')"
		test "$(stat -c %i ctl)" = $before; cat status`, "ready")
	if got := r.count("command next"); got != 3 {
		t.Errorf("%d of 3 commands arrived", got)
	}
}

func TestASplicerGetsAControlFileOrIsRefused(t *testing.T) {
	t.Parallel()
	mountTree(t, "").expect(`python3 -c "
import errno, os
for look_first in lambda fd: 0, lambda fd: os.fstat(fd).st_size:
    fd, (out, into) = os.open('status', os.O_RDONLY), os.pipe()
    assert look_first(fd) == 0
    try:
        assert os.sendfile(into, fd, None, 100) > 0
    except OSError as e:
        assert e.errno == errno.EINVAL, e
        out = fd
    print(os.read(out, 100).decode().strip(), os.lseek(fd, 0, os.SEEK_END))"`, "ready 0\nready 0")
}

func TestScriptsRun(t *testing.T) {
	t.Parallel()
	mountTree(t, "").expect(`
		./run a; ./run-direct b; cp /bin/echo live; live/echo c
		test -x run; test -x status || echo no`, "ran a\nran b\nc\nno")
}
