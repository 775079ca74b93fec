package merge

import (
	"fmt"
	"path"
	"strings"
	"testing"
)

func TestALargePartClaimsLess(t *testing.T) {
	whole := part{pathSet{"/w": true}, pathSet{"/w/conflict": true}}
	for i := range 20_000 {
		whole.except[fmt.Sprintf("/w/build/%d/file%d.o", i%10, i)] = true
	}
	stored := whole.encode()
	read := decodePart(stored)
	if len(stored) > maxPart || !read.covers("/w/src/a.c") {
		t.Errorf("%d bytes: %.200s", len(stored), stored)
	}
	for name := range whole.except {
		if read.covers(name) {
			t.Fatal("it covers", name)
		}
	}
}

// Commits keep this text, so it must go on meaning the same.
func TestAStoredPart(t *testing.T) {
	read := decodePart([]byte(`{"paths":["/workspace"],"except":["/workspace/.git","\"/workspace/\\377\""]}`))
	for name, want := range map[string]bool{"/workspace/a": true, "/workspace/.github": true, "/workspace/.git/HEAD": false, "/workspace/\xff": false, "/etc": false} {
		if read.covers(name) != want {
			t.Errorf("%q: want %v", name, want)
		}
	}
}

func FuzzPart(f *testing.F) {
	f.Add(`{"paths":["/","a/../.."],"except":["","\"\\377\""]}`, "a/\xff\n\"")
	f.Fuzz(func(t *testing.T, stored, name string) {
		name = path.Join("/", name)
		first := decodePart([]byte(stored))
		if decodePart(first.encode()).covers(name) && !first.covers(name) {
			t.Errorf("%q came to be covered", name)
		}
		if len(name) < 4096 && !strings.Contains(name, "\x00") && !decodePart(part{paths: pathSet{name: true}}.encode()).paths[name] {
			t.Errorf("%q was lost", name)
		}
	})
}
