package container_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"harness/mountd/rig"
	"harness/vmm"
	"harness/vmm/internal/loop"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	said, err := exec.Command(program, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v: %s", program, err, said)
	}
	return string(said)
}

// mounted has the kernel show a disk that the test itself has made.
func mounted(t *testing.T, disk string, use func(dir string)) {
	t.Helper()
	file, err := os.OpenFile(disk, os.O_RDWR, 0)
	must(t, err)
	defer file.Close()
	device, err := loop.Attach(file)
	must(t, err)
	defer device.Close()
	top, err := loop.MountDetached("ext4", device.Name())
	must(t, err)
	defer top.Close()
	use(fmt.Sprintf("/proc/%d/fd/%d/", os.Getpid(), top.Fd()))
	must(t, loop.Finish(top))
}

func rebuild(t *testing.T, disk string) (string, error) {
	t.Helper()
	file, err := os.Open(disk)
	must(t, err)
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	must(t, err)
	fresh := filepath.Join(t.TempDir(), "fresh")
	return fresh, open(t, "").(vmm.Mounter).Rebuild(t.Context(), file, size, fresh)
}

// inventory describes every file as the kernel shows it.
func inventory(t *testing.T, disk string) map[string]string {
	files, firstNames := map[string]string{}, map[uint64]string{}
	mounted(t, disk, func(dir string) {
		must(t, filepath.Walk(dir, func(path string, info os.FileInfo, err error) error {
			must(t, err)
			name, stat := strings.TrimPrefix(path, dir), info.Sys().(*syscall.Stat_t)
			if _, seen := firstNames[stat.Ino]; !seen {
				firstNames[stat.Ino] = name
			}
			target, _ := os.Readlink(path)
			files[name] = fmt.Sprintf("%o %d:%d device %d, %d links with %q, %v %v, to %q, %s %s", stat.Mode, stat.Uid, stat.Gid, stat.Rdev,
				stat.Nlink, firstNames[stat.Ino], stat.Atim, stat.Mtim, target, xattrs(t, path), data(t, path, info))
			return nil
		}))
	})
	return files
}

func xattrs(t *testing.T, path string) (all []string) {
	buffer := make([]byte, 1<<16)
	n, err := unix.Llistxattr(path, buffer)
	must(t, err)
	for name := range strings.FieldsFuncSeq(string(buffer[:n]), func(r rune) bool { return r == 0 }) {
		n, err := unix.Lgetxattr(path, name, buffer)
		must(t, err)
		all = append(all, fmt.Sprintf("%s=%x", name, buffer[:n]))
	}
	slices.Sort(all)
	return all
}

// data includes where a file's holes are.
func data(t *testing.T, path string, info os.FileInfo) string {
	if !info.Mode().IsRegular() {
		return ""
	}
	file, err := os.Open(path)
	must(t, err)
	defer file.Close()
	sum := sha256.New()
	for end := int64(0); ; {
		start, err := file.Seek(end, unix.SEEK_DATA)
		if errors.Is(err, syscall.ENXIO) {
			return fmt.Sprintf("%d bytes %x", info.Size(), sum.Sum(nil))
		}
		must(t, err)
		end, err = file.Seek(start, unix.SEEK_HOLE)
		must(t, err)
		fmt.Fprint(sum, start, end)
		_, err = io.Copy(sum, io.NewSectionReader(file, start, end-start))
		must(t, err)
	}
}

func wantCopy(t *testing.T, disk string, want map[string]string) (fresh string) {
	t.Helper()
	fresh, err := rebuild(t, disk)
	must(t, err)
	run(t, "e2fsck", "-fn", fresh)
	got := inventory(t, fresh)
	for _, name := range slices.Sorted(maps.Keys(want)) {
		if got[name] != want[name] {
			t.Errorf("%q is\n%s, and was\n%s", name, got[name], want[name])
		}
	}
	if len(got) != len(want) || len(want) < 100 {
		t.Errorf("%d files became %d", len(want), len(got))
	}
	return fresh
}

const oddFiles = `cd "$0"; mkdir odd; cd odd
	echo one >plain; ln plain twin; ln plain ../root/triplet; chown 70000:4000000000 plain; chmod 6751 plain
	touch -a -d '1901-12-14 00:00:00.5' plain; touch -m -d '2400-01-01 00:00:00.123456789' plain
	touch "$(printf 'a\nname \377')" empty; chmod 0 empty; echo able >able
	echo start >sparse; echo far | dd of=sparse bs=1M seek=900000 2>/dev/null; truncate -s 1T sparse
	head -c 3000000 /dev/urandom >large
	mknod char c 1 3; mknod block b 259 70000; mkfifo fifo; ln fifo fifo-twin; chown 5:6 char
	ln -s /etc/passwd out; ln out out-twin; ln -s "$(printf %0300d 0)" long; chown -h 7:8 out; touch -h -d @1000 out
	mkdir -p shared/sub; echo before >shared/sub/file; chown 9:10 shared; chmod 3775 shared; chown 11:12 ..; chmod 751 ..`

func TestRebuildKeepsAllOfEveryFile(t *testing.T) {
	asRoot(t, "odd files", func(t *testing.T) {
		disk := rig.Disk(t, "busybox", 1<<30)
		mounted(t, disk, func(dir string) {
			run(t, "bash", "-ec", oddFiles, dir)
			words := func(all ...uint32) []byte { packed, _ := binary.Append(nil, binary.LittleEndian, all); return packed }
			const nobody = 1<<32 - 1
			acl := words(2, 7<<16|1, nobody, 5<<16|2, 1234, 5<<16|4, nobody, 7<<16|0x10, nobody, 5<<16|0x20, nobody)
			must(t, errors.Join(
				unix.Mknod(dir+"odd/socket", unix.S_IFSOCK|0o640, 0),
				unix.Lsetxattr(dir+"odd/able", "security.capability", words(0x02000001, 1<<unix.CAP_NET_RAW, 0, 0, 0), 0),
				unix.Lsetxattr(dir+"odd/large", "system.posix_acl_access", acl, 0),
				unix.Lsetxattr(dir+"odd/shared", "system.posix_acl_default", acl, 0),
				unix.Lsetxattr(dir+"odd/plain", "user.long", bytes.Repeat([]byte{0, 1}, 1500), 0),
				unix.Lsetxattr(dir+"odd/out", "trusted.on a link", []byte("yes"), 0),
				unix.Lsetxattr(dir, "user.empty", nil, 0)))
		})
		wantCopy(t, disk, inventory(t, disk))
	})
	asRoot(t, "a full disk", func(t *testing.T) {
		disk := rig.Disk(t, "busybox", 64<<20)
		mounted(t, disk, func(dir string) {
			if err := os.WriteFile(dir+"filler", bytes.Repeat([]byte{1}, 64<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
				t.Fatalf("filling it gave %v", err)
			}
		})
		wantCopy(t, disk, inventory(t, disk))
	})
}

func TestRebuildLeavesAllButTheFilesBehind(t *testing.T) {
	asRoot(t, "settings", func(t *testing.T) {
		disk := rig.Disk(t, "busybox", 64<<20)
		want := inventory(t, disk)
		for _, edit := range []string{"feature large_dir", "ssv mount_opts nobarrier", "ssv errors 3", "ssv journal_dev 2049"} {
			run(t, "debugfs", "-w", "-R", edit, disk)
		}
		settings := run(t, "dumpe2fs", "-h", wantCopy(t, disk, want))
		for _, word := range []string{"large_dir", "nobarrier", "Panic", "Journal device", "needs_recovery"} {
			if strings.Contains(settings, word) {
				t.Errorf("the copy has %s", word)
			}
		}
	})
}

func TestRebuildRefusesWhatItCannotCopyWhole(t *testing.T) {
	// A file that claims one link, under many names, is far larger than its disk.
	bomb := "sif /bin/busybox links_count 1\n"
	for n := range 100 {
		bomb += fmt.Sprintf("ln /bin/busybox /root/%d\n", n)
	}
	for cause, edits := range map[string]string{
		"not in use":    "clri /",
		"inline_data":   "feature inline_data",
		"belongs in":    "ln /etc /root/etc",
		"no space left": bomb,
	} {
		asRoot(t, cause, func(t *testing.T) {
			disk, script := rig.Disk(t, "busybox", 64<<20), filepath.Join(t.TempDir(), "edits")
			must(t, os.WriteFile(script, []byte(edits+"\n"), 0o600))
			run(t, "debugfs", "-w", "-f", script, disk)
			if _, err := rebuild(t, disk); !errors.Is(err, syscall.EUCLEAN) || !strings.Contains(err.Error(), cause) {
				t.Errorf("got %v", err)
			}
		})
	}
}
