package copier

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/bzip2"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

// inflate returns the plain form of a stream that is plain, gzip, bzip2, xz or zstd.
func inflate(stream io.Reader) (plain io.Reader, release func(), err error) {
	packed := bufio.NewReaderSize(stream, 64<<10)
	head, _ := packed.Peek(10) // the next read fails in the same way
	switch {
	case bytes.HasPrefix(head, []byte("\x1f\x8b\x08")):
		plain, err = gzip.NewReader(packed)
	case bytes.HasPrefix(head, []byte("BZh")) && bytes.HasSuffix(head, []byte("1AY&SY")):
		plain = bzip2.NewReader(packed)
	case bytes.HasPrefix(head, []byte("\xfd7zXZ\x00")):
		plain, err = xz.NewReader(packed)
	case bytes.HasPrefix(head, []byte("\x28\xb5\x2f\xfd")):
		decoder, err := zstd.NewReader(packed, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(256<<20))
		if err != nil {
			return nil, nil, err
		}
		return decoder, decoder.Close, nil
	default:
		plain = packed
	}
	return plain, func() {}, err
}

// checkArchive goes by the content, as ADD does, and not by the name.
func checkArchive(stream io.Reader) error {
	plain, release, err := inflate(stream)
	if err != nil {
		return err
	}
	defer release()
	_, err = tar.NewReader(plain).Next()
	return err
}
