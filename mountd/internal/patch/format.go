package patch

import (
	"bytes"
	"compress/zlib"
	"context"
	"crypto/sha1"
	"fmt"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/bluekeyes/go-gitdiff/gitdiff"
	"github.com/rogpeppe/go-internal/diff"

	"harness/mountd/internal/entry"
)

// maxLines bounds the memory of a comparison. A longer text goes as a binary patch.
const maxLines = 1 << 20

// A blob is a file or a link as git sees it. Anything else has the mode 0.
type blob struct {
	mode  uint32
	bytes []byte
}

func readBlob(ctx context.Context, e entry.Entry) (b blob, err error) {
	switch {
	case e.IsLink():
		b.mode = syscall.S_IFLNK
	case e.IsFile() && e.Mode&syscall.S_IXUSR != 0:
		b.mode = syscall.S_IFREG | 0o755
	case e.IsFile():
		b.mode = syscall.S_IFREG | 0o644
	}
	b.bytes, err = e.Content(ctx)
	return b, err
}

// id is the blob's name in git, which checks a binary patch against it.
func (b blob) id() []byte {
	if b.mode == 0 {
		return make([]byte, sha1.Size)
	}
	hash := sha1.New()
	fmt.Fprintf(hash, "blob %d\x00", len(b.bytes))
	hash.Write(b.bytes)
	return hash.Sum(nil)
}

func (b blob) isText() bool {
	return bytes.IndexByte(b.bytes, 0) < 0 && utf8.Valid(b.bytes) && bytes.Count(b.bytes, []byte("\n")) <= maxLines
}

// label names a side. A tab ends a name with spaces, which is how patch(1) knows.
func (b blob) label(name string) string {
	switch {
	case b.mode == 0:
		return "/dev/null"
	case strings.Contains(name, " "):
		return Quote(name) + "\t"
	}
	return Quote(name)
}

func (b blob) literal() string {
	var packed bytes.Buffer
	packer := zlib.NewWriter(&packed)
	_, _ = packer.Write(b.bytes) // a buffer takes every write
	_ = packer.Close()
	return (&gitdiff.BinaryFragment{Method: gitdiff.BinaryPatchLiteral, Size: int64(len(b.bytes)), RawData: packed.Bytes()}).String()
}

// headingName also quotes a name with spaces, since one line holds two names.
func headingName(name string) string {
	if quoted := Quote(name); quoted != name || !strings.Contains(name, " ") {
		return quoted
	}
	return `"` + name + `"`
}

// format returns what git diff --binary would, which is nothing if git sees no change.
func format(name string, was, now blob) string {
	sameBytes := bytes.Equal(was.bytes, now.bytes)
	text := fmt.Sprintf("diff --git %s %s\n", headingName("a/"+name), headingName("b/"+name))
	keptMode := ""
	switch {
	case was.mode == now.mode && sameBytes:
		return ""
	case was.mode == now.mode:
		keptMode = fmt.Sprintf(" %o", now.mode)
	case was.mode == 0:
		text += fmt.Sprintf("new file mode %o\n", now.mode)
	case now.mode == 0:
		text += fmt.Sprintf("deleted file mode %o\n", was.mode)
	case was.mode&syscall.S_IFMT != now.mode&syscall.S_IFMT:
		return format(name, was, blob{}) + format(name, blob{}, now)
	default:
		text += fmt.Sprintf("old mode %o\nnew mode %o\n", was.mode, now.mode)
		if sameBytes {
			return text
		}
	}
	text += fmt.Sprintf("index %x..%x%s\n", was.id(), now.id(), keptMode)
	if !was.isText() || !now.isText() {
		return text + "GIT binary patch\n" + now.literal() + was.literal()
	}
	// The library's first line is a heading of its own.
	_, hunks, _ := bytes.Cut(diff.Diff(was.label("a/"+name), was.bytes, now.label("b/"+name), now.bytes), []byte("\n"))
	return text + string(hunks)
}
