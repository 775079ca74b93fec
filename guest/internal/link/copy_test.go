package link

import (
	"bytes"
	"testing"

	"pgregory.net/rapid"
)

func TestCopyWordsIsCopy(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ours := rapid.SliceOfN(rapid.Byte(), 400, 400).Draw(t, "bytes")
		theirs := bytes.Clone(ours)
		from := rapid.IntRange(0, 400).Draw(t, "from")
		to := rapid.IntRange(0, from).Draw(t, "to")
		end := rapid.IntRange(to, 400).Draw(t, "end")
		if copyWords(ours[to:end], ours[from:]) != copy(theirs[to:end], theirs[from:]) || !bytes.Equal(ours, theirs) {
			t.Fatal("copyWords and copy differ")
		}
	})
}
