package image

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"io"
	"syscall"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

func wrapBzImage(payload []byte) []byte {
	const setupSectors, offset = 3, 100
	image := make([]byte, (setupSectors+1)*512+offset)
	image[setupSectorsAt] = setupSectors
	copy(image[headerMagicAt:], "HdrS")
	binary.LittleEndian.PutUint32(image[payloadOffsetAt:], offset)
	binary.LittleEndian.PutUint32(image[payloadLengthAt:], uint32(len(payload)))
	return append(append(image, payload...), "the decompressor"...)
}

func TestExtractELF(t *testing.T) {
	vmlinux := append([]byte("\x7fELF"), bytes.Repeat([]byte("kernel text "), 10000)...)
	through := func(open func(io.Writer) io.WriteCloser) []byte {
		var packed bytes.Buffer
		w := open(&packed)
		_, err := w.Write(vmlinux)
		check(t, err)
		check(t, w.Close())
		return packed.Bytes()
	}
	withSize := func(packed []byte) []byte { return binary.LittleEndian.AppendUint32(packed, uint32(len(vmlinux))) }
	xzCommand := xz().command(t.Context(), "--check=crc32", "--x86", "--lzma2")
	xzCommand.Stdin = bytes.NewReader(vmlinux)
	xzPacked, err := output(t.Context(), xzCommand)
	check(t, err)

	for name, payload := range map[string][]byte{
		"gzip": through(func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) }),
		"xz":   withSize(xzPacked),
		"zstd": withSize(through(func(w io.Writer) io.WriteCloser {
			z, err := zstd.NewWriter(w)
			check(t, err)
			return z
		})),
		"lz4": withSize(through(func(w io.Writer) io.WriteCloser {
			z := lz4.NewWriter(w)
			check(t, z.Apply(lz4.LegacyOption(true)))
			return z
		})),
	} {
		got, err := extractELF(t.Context(), wrapBzImage(payload))
		if err != nil || !bytes.Equal(got, vmlinux) {
			t.Errorf("%s: got %d bytes, %v", name, len(got), err)
		}
	}
}

func TestExtractELFRefusesOtherFiles(t *testing.T) {
	for _, image := range [][]byte{
		nil,
		make([]byte, 4096),
		wrapBzImage([]byte("BZh91AY&SY")),
		wrapBzImage([]byte("\x7fELF of the wrong size")),
		wrapBzImage(make([]byte, 1000))[:2500],
	} {
		_, err := extractELF(t.Context(), image)
		wantError(t, err, syscall.ENOEXEC)
	}
}

func FuzzFindPayload(f *testing.F) {
	f.Add(wrapBzImage([]byte(gzipMagic + "data")))
	f.Add(wrapBzImage([]byte(lz4LegacyMagic)))
	f.Fuzz(func(t *testing.T, image []byte) {
		if payload, _, err := findPayload(image); err == nil && !bytes.Contains(image, payload) {
			t.Error("the payload is not part of the image")
		}
	})
}
