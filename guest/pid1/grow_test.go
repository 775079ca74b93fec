package pid1

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func TestHowFarAFilesystemCanGrow(t *testing.T) {
	for options, want := range map[string]uint64{"-O resize_inode -E resize=268435456": 1 << 40, "-O ^resize_inode": 8 << 30} {
		path := filepath.Join(t.TempDir(), "disk")
		format := exec.Command("sh", "-c", `PATH=$PATH:/usr/sbin:/sbin mke2fs -q -t ext4 -b 4096 -O 64bit `+options+` "$0" 64M`, path)
		if said, err := format.CombinedOutput(); err != nil {
			t.Fatalf("mke2fs: %v: %s", err, said)
		}
		disk, err := os.Open(path)
		if err != nil {
			t.Fatal(err)
		}
		superblock := make([]byte, 1024)
		_, err = disk.ReadAt(superblock, 1024)
		_ = disk.Close()
		if err != nil {
			t.Fatal(err)
		}
		if size, blocks := growthLimit(superblock); size*blocks != want {
			t.Errorf("with %s it can have %d blocks of %d bytes, want %d bytes", options, blocks, size, want)
		}
	}
}
