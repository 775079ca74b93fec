package cas

import (
	"bytes"
	"strings"
	"testing"
	"time"
)

func FuzzDecodeCommit(f *testing.F) {
	f.Add(Commit{}.encode())
	f.Add(Commit{Hash{1}, time.Unix(1, 2), "m", map[string]Root{"a": Empty(5), "b": {Hash{2}, 9, 4}}, []byte("meta")}.encode())
	f.Fuzz(func(t *testing.T, record []byte) {
		c, err := decodeCommit(record)
		if err == nil && !bytes.Equal(c.encode(), record) {
			t.Fatalf("%+v has two encodings", c)
		}
		for _, root := range c.Trees {
			must(t, root.validate())
		}
	})
}

func FuzzDecodeState(f *testing.F) {
	f.Add(encodeState([]byte("state"), []Root{Empty(1), {Hash{1}, 2, 64}}))
	f.Fuzz(func(t *testing.T, record []byte) {
		if state, trees, ok := decodeState(record); ok && !bytes.Equal(encodeState(state, trees), record) {
			t.Fatalf("%q and %v have two encodings", state, trees)
		}
	})
}

func FuzzRepoMember(f *testing.F) {
	f.Add([]byte("bmain"), make([]byte, hashSize))
	f.Add(append([]byte("k"), make([]byte, hashSize)...), []byte{})
	f.Fuzz(func(t *testing.T, key, value []byte) {
		repo := storedRepo{Repo: Repo{Refs: map[string]Hash{}}}
		if repo.addMember(key, value) == nil && key[0] != stateMember && len(repo.Refs)+len(repo.Kept) != 1 {
			t.Fatalf("a member was accepted and dropped: %+v", repo)
		}
	})
}

func FuzzParseNode(f *testing.F) {
	f.Add([]byte(appendNode(nil, 3, []Hash{{1}, {}, {2}})), uint8(3))
	f.Fuzz(func(t *testing.T, encoding []byte, level uint8) {
		n, err := parseNode(encoding, subtree{level: level})
		if err != nil {
			return
		}
		var children [maxFanout]Hash
		for i := range children {
			children[i] = n.child(i)
		}
		again := appendNode(nil, level, children[:])
		if again.present() == n.present() && !bytes.Equal(again, n) {
			t.Fatalf("%x comes back as %x", n, again)
		}
	})
}

func FuzzParseHash(f *testing.F) {
	f.Add(Hash{0xab}.String())
	f.Add("abc")
	f.Fuzz(func(t *testing.T, text string) {
		if h, err := ParseHash(text); err == nil && h.String() != strings.ToLower(text) {
			t.Fatalf("%q was read as %s", text, h)
		}
	})
}
