package repo

import (
	"bytes"
	"compress/zlib"
	"context"
	"crypto/sha1"
	"encoding/binary"
	"errors"
	"os"
	"testing"
	"time"
)

const (
	listing = "listing the guest's branches"
	packing = "packing the guest's commits"
)

// forgery has shell functions that make objects which git would not.
const forgery = `object() { git hash-object -w --literally --stdin -t "$1"; }
	raw() { for byte in $(echo "$1" | sed 's/../& /g'); do printf "\\$(printf %o "0x$byte")"; done; }
	entry() { printf '%s %s\0' "$1" "$2"; raw "$3"; }
	point() { printf 'tree %s\nparent %s\nauthor a <a@b> 1 +0000\ncommitter a <a@b> 1 +0000\n\nm\n' "$1" "$base" | object commit >.git/refs/heads/main; }
	send() { git pack-objects -q --stdout >../.harness-git/0.pack; }
	list() { { echo format sha1; cat; } >../.harness-git/0.refs; }
	base=$(git rev-parse start) blob=$(echo text | object blob)
`

func TestHostileGuest(t *testing.T) {
	const sendTip = "git rev-parse main main^{tree} | send"
	cases := []struct{ name, script, step, then, refusal string }{
		{".git in a tree", `point $(entry 100644 .git $blob | object tree)`, "", "", "hasDotgit"},
		{".GIT in a tree", `point $(entry 100644 .GIT $blob | object tree)`, "", "", "hasDotgit"},
		{".. in a tree", `point $(entry 100644 .. $blob | object tree)`, "", "", "hasDotdot"},
		{"a name twice", `point $({ entry 120000 a $blob; entry 100644 a $blob; } | object tree)`, "", "", "duplicateEntries"},
		{"a linked .gitmodules", `point $(entry 120000 .gitmodules $blob | object tree)`, "", "", "gitmodulesSymlink"},
		{"an option for a URL", `commit .gitmodules '[submodule "a"] url = --upload-pack=x'`, "", "", "gitmodulesUrl"},
		{"no author", `printf 'tree %s\n\nm\n' $(git write-tree) | object commit >.git/refs/heads/main`, "", "", "missingAuthor"},
		{"a folder for a file", `point $(entry 100644 a $(git rev-parse start~^{tree}) | object tree)`, packing, sendTip, "not fetched"},
		{"a missing file", "commit g work", packing, sendTip, "not fetched"},
		{"a missing parent", "commit g work; git revert -n HEAD; git commit -qm back", packing, "git rev-parse main | send", "not fetched"},
		{"an empty pack", "commit g work", packing, ": | send", "missing"},
		{"no pack", "commit g work", packing, "echo nonsense >../.harness-git/0.pack", "not a pack"},
		{"half a pack", "commit g work", packing, "truncate -s 100 ../.harness-git/0.pack", "git's checks"},
		{"a huge pack", "commit g work", packing, "truncate -s 3G ../.harness-git/0.pack", "the limit is"},
		{"too many objects", "commit g work", packing, `printf 'PACK\0\0\0\2\377\377\377\377' >../.harness-git/0.pack`, "the limit is"},
		{"a link for a pack", "commit g work", packing, "ln -sf ../workspace/f ../.harness-git/0.pack", "not a regular file"},
		{"a FIFO for a list", "", listing, "rm ../.harness-git/0.refs; mkfifo ../.harness-git/0.refs", "not a regular file"},
		{"a huge list", "", listing, "truncate -s 1G ../.harness-git/0.refs", "the limit is"},
		{"a file for a commit", "", listing, "echo tip $(git rev-parse start:f) refs/heads/a | list", "not a commit"},
		{"an option for an ID", "", listing, "echo tip --all refs/heads/a | list", "bad line"},
		{"a name that climbs", "commit g work", listing, "echo tip $(git rev-parse main) refs/heads/../../../heads/main | list", "cannot name a branch"},
		{"a name outside the branches", "commit g work", listing, "echo tip $(git rev-parse main) refs/replace/$base | list", "cannot name a branch"},
		{"a name with an escape", "commit g work", listing, `printf 'tip %s refs/heads/\033c\n' $(git rev-parse main) | list`, `"\x1bc" cannot name`},
		{"a and a/b", "commit g work", listing, `for name in a a/b; do echo tip $(git rev-parse main) refs/heads/$name; done | list`, "cannot both"},
		{"a twice", "commit g work", listing, `for name in a a; do echo tip $(git rev-parse main) refs/heads/$name; done | list`, "cannot both"},
		{"too many branches", "commit g work", listing, `seq 1001 | sed "s|^|tip $(git rev-parse main) refs/heads/|" | list`, "the limit is 1000"},
	}
	for kind, options := range map[string]string{"whole": "", "partial": "--filter=blob:none"} {
		t.Run(kind, func(t *testing.T) {
			r := seeded(t, "repo o; cd o; commit f two; git tag start; git config uploadpack.allowFilter true; git clone -q "+options+" file://$PWD ../p; cd ../p")
			for _, c := range cases {
				if kind == "partial" && c.step == listing {
					continue
				}
				t.Run(c.name, func(t *testing.T) {
					r := *r
					r.t = t
					r.inGuest(forgery + "echo $base >.git/refs/heads/main; git reset -q --hard; " + c.script)
					r.guest.after = map[string]string{c.step: "cd workspace\n" + forgery + c.then}
					r.wantRefusal(c.refusal)
				})
			}
			// A bad object that no commit reaches is refused, or left behind.
			r.inGuest("git reset -q --hard start; commit g work")
			r.guest.after = map[string]string{packing: "cd workspace\n" + forgery +
				"{ git rev-parse main main^{tree} main:g; entry 100644 a $base | object tree; } | send"}
			_, _ = Fetch(t.Context(), r.guest, r.Project)
			want(t, "fsck", r.host("git fsck 2>&1"), "")
		})
	}
}

// bomb returns a small pack with a delta that unfolds to 4 GiB.
func bomb() []byte {
	const baseSize, copies = 1 << 16, 1 << 16
	pack := bytes.NewBufferString("PACK\x00\x00\x00\x02\x00\x00\x00\x02")
	add := func(kind byte, base, content []byte) {
		pack.WriteByte(0x80 | kind<<4 | byte(len(content)&15))
		pack.Write(binary.AppendUvarint(nil, uint64(len(content)>>4)))
		pack.Write(base)
		w := zlib.NewWriter(pack)
		_, _ = w.Write(content)
		w.Close()
	}
	base := make([]byte, baseSize)
	id := sha1.Sum(append([]byte("blob 65536\x00"), base...))
	add(3, nil, base)
	sizes := binary.AppendUvarint(binary.AppendUvarint(nil, baseSize), baseSize*copies)
	add(7, id[:], append(sizes, bytes.Repeat([]byte{0x80}, copies)...))
	sum := sha1.Sum(pack.Bytes())
	return append(pack.Bytes(), sum[:]...)
}

func TestPackCannotFillMemory(t *testing.T) {
	r := seeded(t, "repo p; cd p")
	r.inGuest("commit f work")
	check(t, os.WriteFile(r.guest.dir+"/bomb", bomb(), 0o644))
	r.guest.after = map[string]string{packing: "cp bomb .harness-git/0.pack"}
	r.wantRefusal("Out of memory")
}

func TestGuestThatHangs(t *testing.T) {
	r := seeded(t, "repo p; cd p")
	r.inGuest("commit f work")
	r.guest.after = map[string]string{packing: "touch hanging; sleep 600"}
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		for err := os.ErrNotExist; errors.Is(err, os.ErrNotExist) && ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
			_, err = os.Stat(r.guest.dir + "/hanging")
		}
	}()
	if _, err := Fetch(ctx, r.guest, r.Project); err == nil {
		t.Error("the fetch succeeded")
	}
	r.guest.after = nil
	r.wantFetch("box/main")
}
