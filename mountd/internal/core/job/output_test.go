package job

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"harness/cas"
)

const testLimit = 8 * cas.ChunkSize

func roomy() error { return nil }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openStore(t testing.TB) *cas.Store {
	store, err := cas.Open(t.TempDir())
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	return store
}

func contentOf(t *testing.T, o *Output) []byte {
	content := make([]byte, testLimit+1)
	n, err := o.Open().Read(content, 0)
	must(t, err)
	return content[:n]
}

// The output must always be a tail of all that was printed on its timeline,
// through wrapping, reopening, and commits that race with the printing.
func TestOutputAgainstAModel(t *testing.T) {
	store := openStore(t)
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		o := blankOutput(filepath.Join(t.TempDir(), "out"), testLimit)
		tx := store.Begin()
		var printed []byte
		emit := func() {
			piece := make([]byte, random.IntN([]int{10, 5000, 2 * testLimit}[random.IntN(3)]))
			for i := range piece {
				piece[i] = byte(random.Uint32())
			}
			_, err := outputWriter{t.Context(), o, roomy}.Write(piece)
			must(t, err)
			printed = append(printed[:len(printed):len(printed)], piece...)
		}
		type commit struct {
			root    cas.Root
			kept    span
			printed []byte
		}
		var commits []commit
		whole := true // nothing was lost to a race, so all that fits must be there
		for range 60 {
			switch random.IntN(6) {
			case 0, 1:
				marked := printed
				if random.IntN(3) == 0 {
					emit()
				}
				root, kept, err := o.store(store, tx, int64(len(marked)))
				must(t, err)
				commits = append(commits, commit{root, kept, marked})
			case 2:
				if len(commits) > 0 {
					c := commits[random.IntN(len(commits))]
					must(t, o.load(store, c.root, c.kept))
					printed, whole = c.printed, c.kept.Start == max(0, c.kept.End-testLimit)
				}
			case 3:
				o.setFinished(true)
				o.unpin()
				o = blankOutput(o.path, testLimit)
				o.findSpan()
			default:
				emit()
			}
			got := contentOf(t, o)
			if !bytes.Equal(got, printed[o.Dropped():]) || whole && len(got) != min(len(printed), testLimit) {
				t.Fatalf("seed %d: %d bytes after %d dropped are not the tail of %d", seed, len(got), o.Dropped(), len(printed))
			}
		}
		o.unpin()
		tx.Close()
	}
}

func TestLoadingAnOutputLeavesItsOldFile(t *testing.T) {
	o := blankOutput(filepath.Join(t.TempDir(), "out"), testLimit)
	_, err := o.add([]byte("printed"))
	must(t, errors.Join(err, os.Link(o.path, o.path+".held"), o.load(openStore(t), cas.Empty(0), span{})))
	if held, err := os.ReadFile(o.path + ".held"); err != nil || string(held) != "printed" {
		t.Fatalf("a link to the old file has %q: %v", held, err)
	}
}

func TestALosslessReaderHoldsTheJobUp(t *testing.T) {
	o := blankOutput(filepath.Join(t.TempDir(), "out"), testLimit)
	reader, sent := o.Follow(true), bytes.Repeat([]byte("0123456789"), testLimit)
	go func() {
		_, _ = outputWriter{t.Context(), o, roomy}.Write(sent)
		o.setFinished(true)
	}()
	var got []byte
	for buffer := make([]byte, 1000); ; {
		n, err := reader.Read(t.Context(), buffer)
		if errors.Is(err, io.EOF) {
			break
		}
		must(t, err)
		got = append(got, buffer[:n]...)
	}
	if !bytes.Equal(got, sent) {
		t.Errorf("got %d bytes of %d", len(got), len(sent))
	}

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := (outputWriter{ended, o, roomy}).Write(sent); err == nil {
		t.Error("a write overran the reader")
	}
	reader.Close()
	_, err := outputWriter{ended, o, roomy}.Write(sent)
	must(t, err)
}

func TestOnlyASmallOutputFitsOnAFullDisk(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	full := outputWriter{ended, blankOutput(filepath.Join(t.TempDir(), "out"), testLimit), func() error { return syscall.ENOSPC }}
	_, err := full.Write(make([]byte, smallOutput))
	must(t, err)
	if n, err := full.Write([]byte{1}); n != 0 || !errors.Is(err, context.Canceled) {
		t.Errorf("it did not wait for room: %d, %v", n, err)
	}
}
