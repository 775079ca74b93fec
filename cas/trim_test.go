package cas

import (
	"bytes"
	"io"
	"iter"
	"slices"
	"syscall"
	"testing"

	"pgregory.net/rapid"
)

func TestWriteTrimmedHasZerosForWhatIsUnused(t *testing.T) {
	const chunks = 150
	s, dirs := openStore(t, t.TempDir()), t.TempDir
	drawExtents := func(t *rapid.T, name string) (extents []Extent) {
		ends := rapid.SliceOfNDistinct(rapid.Int64Range(0, chunks), 0, 10, rapid.ID).Draw(t, name)
		slices.Sort(ends)
		for ; len(ends) > 1; ends = ends[2:] {
			extents = append(extents, Extent{ends[0] * ChunkSize, (ends[1] - ends[0]) * ChunkSize})
		}
		return extents
	}
	rapid.Check(t, func(t *rapid.T) {
		want := noise(1, chunks*ChunkSize)
		for _, e := range drawExtents(t, "holes") {
			clear(want[e.Offset:e.end()])
		}
		tx := s.Begin()
		defer tx.Close()
		v, err := s.OpenView(writeBytes(t, tx, want), dirs(), 0)
		must(t, err)
		defer func() { must(t, v.Close()) }()
		for _, e := range drawExtents(t, "written") {
			copy(want[e.Offset:], noise(2, int(e.Length)))
			_, err := v.WriteAt(want[e.Offset:e.end()], e.Offset)
			must(t, err)
		}
		for _, e := range drawExtents(t, "zeroed") {
			clear(want[e.Offset:e.end()])
			must(t, v.Zero(e.Offset, e.Length))
		}
		_, err = v.Seal()
		must(t, err)
		_, err = v.WriteAt([]byte("too late"), 0)
		must(t, err)

		unused := drawExtents(t, "unused")
		root, err := v.WriteTrimmed(tx, func(_, sealed io.ReaderAt, _ []Extent) iter.Seq[Extent] {
			if got, _ := io.ReadAll(io.NewSectionReader(sealed, 0, v.Size())); !bytes.Equal(got, want) {
				t.Fatal("the sealed disk reads wrong")
			}
			return slices.Values(unused)
		})
		must(t, err)
		for _, e := range unused {
			clear(want[e.Offset:e.end()])
		}
		wantContent(t, s, root, want)
	})
}

func TestWriteTrimmedRefusesOddExtents(t *testing.T) {
	s := openStore(t, t.TempDir())
	v, err := s.OpenView(Empty(4*ChunkSize), t.TempDir(), 0)
	must(t, err)
	defer func() { must(t, v.Close()) }()
	tx := s.Begin()
	defer tx.Close()
	for _, bad := range [][]Extent{{{1, ChunkSize}}, {{0, 1}}, {{0, 5 * ChunkSize}}, {{ChunkSize, ChunkSize}, {0, ChunkSize}}} {
		_, err := v.WriteTrimmed(tx, func(_, _ io.ReaderAt, _ []Extent) iter.Seq[Extent] { return slices.Values(bad) })
		wantKind(t, err, syscall.EINVAL)
	}
}
