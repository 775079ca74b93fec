// Package rebuild copies the files of a disk that may be hostile to a fresh one,
// which the host's kernel may mount.
package rebuild

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"harness/fs"
	"harness/fs/ext4"
	"harness/vmm/internal/host"
	"harness/vmm/internal/loop"
)

// A fresh disk is formatted like an image's, so that it has room for as much, and
// a VM can grow it as far.
const (
	features = "none,sparse_super,large_file,filetype,resize_inode,dir_index,ext_attr," +
		"has_journal,extent,huge_file,flex_bg,metadata_csum,64bit,dir_nlink,extra_isize"
	maxDisk        = 1 << 40
	groupSize      = 128 << 20
	inodesPerGroup = 8192
	smallJournal   = 16 << 20 // the least that an image has
	largeJournal   = 32 << 20
)

// A Copier is a vmm.Mounter.
type Copier struct{ mke2fs string }

// New checks that this process can mount disks, and format them.
func New() (c Copier, err error) {
	if os.Geteuid() != 0 {
		return c, fmt.Errorf("mounting a sandbox's disk needs root; run the daemon as root: %w", syscall.EPERM)
	}
	if _, err := os.Stat("/dev/loop-control"); err != nil {
		return c, fmt.Errorf("this host has no loop devices; run modprobe loop: %w", syscall.ENODEV)
	}
	c.mke2fs, err = host.FindProgram("e2fsprogs", "mke2fs")
	return c, err
}

// Rebuild reads the old disk with package ext4 alone, and has the kernel write the new one.
func (c Copier) Rebuild(ctx context.Context, from io.ReaderAt, size int64, path string) error {
	old, err := ext4.Open(from, size)
	if err != nil {
		return notCopied(err)
	}
	capacity, err := old.Root().(fs.Volume).StatFS(ctx)
	if err != nil {
		return notCopied(err)
	}
	journal := int64(largeJournal)
	if capacity.FreeBlocks*uint64(capacity.BlockSize) < 4*largeJournal {
		journal = smallJournal
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := c.format(ctx, file, size, min(journal, size/4)); err != nil {
		return err
	}
	return fill(ctx, file, old)
}

func (c Copier) format(ctx context.Context, file *os.File, size, journal int64) error {
	if err := file.Truncate(size); err != nil {
		return err
	}
	options := "discard,lazy_itable_init=0,lazy_journal_init=1"
	if size < maxDisk {
		options += fmt.Sprint(",resize=", maxDisk/loop.BlockSize)
	}
	// Discarding the file tells mke2fs that the inode tables hold zeros, so it writes none.
	command := exec.CommandContext(ctx, c.mke2fs, "-q", "-F", "-m", "0", "-O", features, "-b", fmt.Sprint(loop.BlockSize), "-I", "256",
		"-N", fmt.Sprint((size+groupSize-1)/groupSize*inodesPerGroup), "-J", fmt.Sprint("size=", journal>>20),
		"-E", options, file.Name())
	command.Env = []string{"MKE2FS_CONFIG=" + os.DevNull, "EXT2FS_NO_MTAB_OK=1"}
	if said, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("mke2fs could not format a fresh disk (%w): %.300q", err, said)
	}
	return nil
}

// fill mounts the file on no folder, so no other process sees the old disk's
// devices and set-ID files, and a killed daemon leaves nothing behind.
func fill(ctx context.Context, file *os.File, old *ext4.Image) error {
	device, err := loop.Attach(file)
	if err != nil {
		return err
	}
	defer device.Close()
	top, err := loop.MountDetached("ext4", device.Name(), "noinit_itable", "errors=remount-ro")
	if err != nil {
		return err
	}
	defer top.Close()
	ration, err := loop.NewRation(device, top, filepath.Dir(file.Name()), false)
	if err != nil {
		return err
	}
	defer ration.Close()
	if err := unix.Unlinkat(int(top.Fd()), "lost+found", unix.AT_REMOVEDIR); err != nil { // the old disk brings its own
		return os.NewSyscallError("rmdir", err)
	}
	switch err := old.CopyTo(ctx, top); {
	case errors.Is(err, syscall.ENOSPC) && ration.Limits():
		return fs.Errorf(syscall.ENOSPC, "the host's disk has no room for a copy of this disk's files, which a container needs; free some space")
	case err != nil:
		return notCopied(err)
	}
	return loop.Finish(top)
}

// notCopied blames the disk, unless it could not be fetched or there was no time.
func notCopied(err error) error {
	if slices.Contains([]syscall.Errno{syscall.EHOSTUNREACH, syscall.ECANCELED, syscall.ETIMEDOUT}, fs.Errno(err)) {
		return err
	}
	return fs.Errorf(syscall.EUCLEAN, "a container runs on a copy of a disk from elsewhere, and this one can't be copied; "+
		"check out another commit, or run this one in a VM: %s", err.Error())
}
