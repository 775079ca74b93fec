package cas

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"harness/cas/internal/index"
)

const smallDiskVariable = "CAS_TEST_SMALL_DISK"

// onSmallDisk runs the test again in a process with a mount namespace of its
// own, and there calls test with a tmpfs of 224 MiB.
func onSmallDisk(t *testing.T, test func(disk string)) {
	if disk := os.Getenv(smallDiskVariable); disk != "" {
		must(t, syscall.Mount("small", disk, "tmpfs", 0, "size=224m"))
		test(disk)
		return
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=5m")
	cmd.Env = append(os.Environ(), smallDiskVariable+"="+t.TempDir())
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	if os.Geteuid() != 0 {
		cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("on a small disk, which takes root or user namespaces: %v\n%s", err, output)
	}
}

// fillDisk takes the last free byte, as another program might.
func fillDisk(t *testing.T, disk string) (path string) {
	f, err := os.CreateTemp(disk, "filler")
	must(t, err)
	for block := make([]byte, 1<<20); err == nil; {
		_, err = f.Write(block)
	}
	wantKind(t, err, syscall.ENOSPC)
	must(t, f.Close())
	return f.Name()
}

func tryKeep(s *Store, repo string, content []byte) (Root, error) {
	tx := s.Begin()
	defer tx.Close()
	size := int64(len(content))
	root, err := tx.WriteTree(Empty(0), size, bytes.NewReader(content), []Extent{{0, size}})
	if err == nil {
		_, err = keepTree(tx, repo, Hash{}, root)
	}
	return root, err
}

func TestFullDisk(t *testing.T) {
	onSmallDisk(t, func(disk string) {
		dir := filepath.Join(disk, "store")
		s := openStore(t, dir)
		// Two repos take turns, so that no pack can be freed without copying.
		var roots []Root
		for {
			root, err := tryKeep(s, fmt.Sprint("repo", len(roots)%2), noise(uint64(len(roots)), 1<<20))
			if err != nil {
				wantKind(t, err, syscall.ENOSPC)
				break
			}
			roots = append(roots, root)
		}
		if len(roots) < 100 {
			t.Fatalf("only %d MiB fit", len(roots))
		}
		filler := fillDisk(t, disk)
		must(t, s.Close())
		s = openStore(t, dir)
		_, err := tryKeep(s, "more", noise(1000, ChunkSize))
		wantKind(t, err, syscall.ENOSPC)

		before := diskUse(t, filepath.Join(dir, packFolder))
		change(t, s, func(tx *Tx) {
			tx.DeleteRepo("repo1")
			tx.SetState("repo0", []byte("checked out"), roots[:1])
		})
		collect(t, s)
		if after := diskUse(t, filepath.Join(dir, packFolder)); after > before*55/100 {
			t.Fatalf("deleting half took the packs from %d bytes to %d", before, after)
		}
		for i := 0; i < len(roots); i += 2 {
			wantContent(t, s, roots[i], noise(uint64(i), 1<<20))
		}
		must(t, os.Remove(filler))
		keepBytes(t, s, "more", noise(1000, 8<<20))
		wantSound(t, s)
	})
}

func TestViewOnFullDisk(t *testing.T) {
	onSmallDisk(t, func(disk string) {
		s := openStore(t, filepath.Join(disk, "store"))
		v, err := s.OpenView(Empty(1<<20), filepath.Join(disk, "view"), 0)
		must(t, err)
		content := noise(1, 1<<20)
		_, err = v.WriteAt(content, 0)
		must(t, err)
		tx := s.Begin()
		defer tx.Close()
		tx.SetState("a", nil, []Root{writeBytes(t, tx, content)})

		filler := fillDisk(t, disk)
		_, err = v.WriteAt([]byte("refused"), 0)
		wantKind(t, err, syscall.ENOSPC)
		wantKind(t, v.Zero(0, ChunkSize), syscall.ENOSPC)
		wantKind(t, tx.Commit(), syscall.ENOSPC)
		if must(t, v.Sync()); !bytes.Equal(readView(t, v), content) {
			t.Fatal("a refused write changed the disk")
		}
		_, err = v.Seal()
		must(t, err)
		_, err = v.WriteAt(content[:overlayAllowance], 0)
		must(t, err)
		_, err = v.WriteAt([]byte("refused"), overlayAllowance)
		wantKind(t, err, syscall.ENOSPC)
		must(t, os.Remove(filler))
		must(t, errors.Join(v.Zero(0, ChunkSize), tx.Commit(), v.Close()))
	})
}

func TestDiskFullPastTheReserve(t *testing.T) {
	onSmallDisk(t, func(disk string) {
		s := openStore(t, filepath.Join(disk, "store"))
		_, root := keepBytes(t, s, "a", noise(1, 1<<20))
		var err error
		var fillers []string
		for i := 0; err == nil && i < 20; i++ {
			fillers = append(fillers, fillDisk(t, disk))
			tx := s.Begin()
			tx.SetState("a", noise(2, 100<<10), nil)
			err = tx.Commit()
			tx.Close()
		}
		wantKind(t, err, syscall.ENOSPC)
		wantContent(t, s, root, noise(1, 1<<20))
		must(t, os.Remove(fillers[0]))
		keepBytes(t, s, "a", noise(3, 1<<20))
	})
}

func TestFormat1MigratesOnAFullDisk(t *testing.T) {
	onSmallDisk(t, func(disk string) {
		dir := filepath.Join(disk, "store")
		s := openStore(t, dir)
		_, root := keepBytes(t, s, "a", noise(1, 1<<20))
		must(t, errors.Join(s.Close(), os.WriteFile(filepath.Join(dir, formatFile), []byte(formatText1), 0o600)))
		for _, name := range []string{index.JournalFile, index.RosterFile, "index/ID"} {
			must(t, os.Remove(filepath.Join(dir, name)))
		}
		fillDisk(t, disk)
		wantContent(t, openStore(t, dir), root, noise(1, 1<<20))
	})
}

func TestTheJournalForgetsOnAFullDisk(t *testing.T) {
	onSmallDisk(t, func(disk string) {
		dir := filepath.Join(disk, "store")
		s := openStore(t, dir)
		change(t, s, func(tx *Tx) { tx.SetNote("private", "private", nil) })
		fillDisk(t, disk)
		change(t, s, func(tx *Tx) { tx.DeleteRepo("private") })
		collect(t, s)
		if text, err := os.ReadFile(filepath.Join(dir, index.JournalFile)); err != nil || bytes.Contains(text, []byte("private")) {
			t.Fatalf("after GC the journal still has what was deleted: %v", err)
		}
	})
}

func TestACopyOfTheIndexLeavesTheReserve(t *testing.T) {
	onSmallDisk(t, func(disk string) {
		dir, scratch := filepath.Join(disk, "store"), filepath.Join(disk, "scratch")
		s := openStore(t, dir)
		keepBytes(t, s, "a", noise(1, 1<<20))
		must(t, os.Mkdir(scratch, 0o700))
		cutEnd(t, fillDisk(t, disk), 1<<20)
		before := diskUse(t, dir)
		wantKind(t, s.Freeze(t.Context(), scratch, func() ([]string, error) { return nil, nil }, func(ctx context.Context, f *Frozen) error {
			_, err := f.Files(ctx, scratch)
			return err
		}), syscall.ENOSPC)
		if after := diskUse(t, dir); after != before {
			t.Fatalf("the store and its reserve went from %d bytes to %d", before, after)
		}
	})
}
