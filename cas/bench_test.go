package cas

import (
	"context"
	"encoding/binary"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

var scaleGiB = flag.Int64("gib", 1, "GiB that BenchmarkScale stores")

const gib = 1 << 30

// pages is an endless source of distinct pages that costs little more than a copy.
type pages struct {
	template []byte
	version  uint64
}

func randomPages(version uint64) pages { return pages{noise(0, ChunkSize), version} }

// textPages compress to about a third, as a guest's memory does.
func textPages(version uint64) pages {
	words, random := noise(1, 256), rand.New(rand.NewPCG(1, 1))
	var template []byte
	for len(template) < ChunkSize {
		template = append(template, words[random.IntN(20)*12:][:12]...)
	}
	return pages{template[:ChunkSize], version}
}

func (s pages) ReadAt(p []byte, off int64) (int, error) {
	for i := 0; i < len(p); i += ChunkSize {
		copy(p[i:], s.template)
		binary.BigEndian.PutUint64(p[i:], s.version)
		binary.BigEndian.PutUint64(p[i+8:], uint64(off)+uint64(i))
	}
	return len(p), nil
}

func keepPages(t tester, s *Store, repo string, base Root, src pages, changed []Extent) Root {
	tx := s.Begin()
	defer tx.Close()
	root, err := tx.WriteTree(base, base.Size, src, changed)
	must(t, err)
	_, err = keepTree(tx, repo, Hash{}, root)
	must(t, err)
	return root
}

// scatter picks 400 pages of a GiB, in runs of the given length.
func scatter(random *rand.Rand, run int64) (changed []Extent) {
	stride := gib / ChunkSize / (400 / run)
	for i := range 400 / run {
		changed = append(changed, Extent{(i*stride + random.Int64N(stride-run)) * ChunkSize, run * ChunkSize})
	}
	return changed
}

// BenchmarkCommit durably changes 400 pages of a full 1 GiB tree.
func BenchmarkCommit(b *testing.B) {
	for _, fanout := range []int{4, 8, 16, 32, 64} {
		b.Run(fmt.Sprint("fanout=", fanout), func(b *testing.B) {
			s := openStore(b, b.TempDir())
			root := keepPages(b, s, "a", Root{Size: gib, Fanout: fanout}, textPages(0), []Extent{{0, gib}})
			random, src := rand.New(rand.NewPCG(1, 2)), textPages(0)
			pageBytes := storedLength(b, s, root)
			for _, run := range []int64{1, 4} {
				b.Run(fmt.Sprint("run=", run), func(b *testing.B) {
					before, cpu := s.Stats().Stored, cpuTime(b)
					for b.Loop() {
						src.version++
						root = keepPages(b, s, "a", root, src, scatter(random, run))
					}
					reportCPU(b, cpu)
					stored := float64(s.Stats().Stored-before) / float64(b.N)
					b.ReportMetric(stored/1024, "KiB/op")
					b.ReportMetric((stored-400*float64(pageBytes))/1024, "node-KiB/op")
				})
			}
		})
	}
}

// storedLength is what one more page of text takes.
func storedLength(t tester, s *Store, like Root) int64 {
	before := s.Stats().Stored
	keepPages(t, s, "page", Root{Size: ChunkSize, Fanout: like.Fanout}, textPages(1<<20), []Extent{{0, ChunkSize}})
	return s.Stats().Stored - before
}

// BenchmarkRead reads at random from 1 GiB, in a store that has just been opened.
func BenchmarkRead(b *testing.B) {
	dir := b.TempDir()
	s := openStore(b, dir)
	root := keepPages(b, s, "a", Empty(gib), textPages(0), []Extent{{0, gib}})
	must(b, s.Close())
	for _, size := range []int64{4 << 10, 128 << 10} {
		b.Run(fmt.Sprint(size>>10, "KiB"), func(b *testing.B) {
			tree := openStore(b, dir).OpenTree(root)
			p, random := make([]byte, size), rand.New(rand.NewPCG(1, 2))
			b.SetBytes(size)
			b.ReportAllocs()
			cpu := cpuTime(b)
			for b.Loop() {
				_, err := tree.ReadAt(p, random.Int64N(gib/size)*size)
				must(b, err)
			}
			reportCPU(b, cpu)
		})
	}
}

// BenchmarkViewSync writes one block and syncs, as a guest's fsync does.
func BenchmarkViewSync(b *testing.B) {
	for name, stride := range map[string]int64{"new": ChunkSize, "rewritten": 0} {
		b.Run(name, func(b *testing.B) {
			v, err := openStore(b, b.TempDir()).OpenView(Empty(gib), b.TempDir(), 0)
			must(b, err)
			block := noise(1, ChunkSize)
			for off := int64(0); b.Loop(); off = (off + stride) % gib {
				_, err := v.WriteAt(block, off)
				must(b, err)
				must(b, v.Sync())
			}
			must(b, v.Close())
		})
	}
}

// BenchmarkScale stores -gib GiB that do not compress, measures usage, and then
// lets go of half: every other 2 MiB, so that each pack has to be rewritten.
func BenchmarkScale(b *testing.B) {
	for b.Loop() {
		dir, size := b.TempDir(), *scaleGiB*gib
		s := openStore(b, dir)
		step := func(name string, run func()) {
			must(b, os.WriteFile("/proc/self/clear_refs", []byte("5"), 0)) // restarts the peak
			start, cpu := time.Now(), cpuTime(b)
			run()
			b.Logf("%-6s %6.2f s, %6.2f s of CPU; packs %5d MiB, index %3d MiB; resident %s, at most %s", name,
				time.Since(start).Seconds(), (cpuTime(b) - cpu).Seconds(),
				diskUse(b, filepath.Join(dir, packFolder))>>20, diskUse(b, filepath.Join(dir, indexFolder))>>20,
				residentMiB(b, "VmRSS:"), residentMiB(b, "VmHWM:"))
		}
		var root Root
		step("write", func() { root = keepPages(b, s, "all", Empty(size), randomPages(0), []Extent{{0, size}}) })
		change(b, s, func(tx *Tx) {
			var holes []edit
			for off := int64(0); off < size; off += 4 << 20 {
				holes = append(holes, edit{Extent{off, 2 << 20}, true})
			}
			half, err := tx.writeTree(root, size, nil, holes)
			must(b, err)
			tx.SetState("half", nil, []Root{half})
		})
		step("usage", func() {
			_, err := s.Usage(context.Background(), byRepo)
			must(b, err)
		})
		change(b, s, func(tx *Tx) { tx.DeleteRepo("all") })
		step("gc", func() { collect(b, s) })
	}
}

func cpuTime(t tester) time.Duration {
	var usage syscall.Rusage
	must(t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// reportCPU gives a figure that depends little on what else the machine does.
func reportCPU(b *testing.B, since time.Duration) {
	b.ReportMetric(float64((cpuTime(b)-since).Microseconds())/float64(b.N), "cpu-µs/op")
}

func residentMiB(t tester, field string) string {
	status, err := os.ReadFile("/proc/self/status")
	must(t, err)
	words := strings.Fields(string(status))
	var kib int
	_, err = fmt.Sscan(words[slices.Index(words, field)+1], &kib)
	must(t, err)
	return fmt.Sprint(kib>>10, " MiB")
}
