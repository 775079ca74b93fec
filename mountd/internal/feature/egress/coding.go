package egress

import (
	"compress/gzip"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"hash/adler32"
	"hash/crc32"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/andybalholm/brotli"
	"github.com/cespare/xxhash/v2"
	"github.com/klauspost/compress/zstd"
)

// A coding is a way to compress a body. Each also has blocks that are stored as
// they are. With those, a stream that somebody else began can be continued.
type coding struct {
	// unpack reads no byte before it needs it, and writes all that it has
	// decoded at each point where the encoder flushed.
	unpack func(to io.Writer, from byteSource) error
	memory int64 // the most that unpack takes
	// flushMark ends what was flushed. Without one, any pause may be a flush.
	flushMark string
	repeats   bool // one whole stream may follow another

	start     string
	blockHead func(size int) []byte
	newSum    func() hash.Hash
	// end finishes the stream that began with start, whose content has that sum and size.
	end func(start []byte, sum hash.Hash, size int64) []byte
}

// A byteSource keeps decoders from reading ahead into buffers of their own.
type byteSource interface {
	io.Reader
	io.ByteReader
}

const (
	storedBlock      = 1 << 10 // fits the smallest window of any coding
	deflateFlush     = "\x00\x00\xff\xff"
	deflateLastBlock = "\x01" + deflateFlush
	deflateMemory    = 128 << 10
)

// codingNamed returns nil for one that the daemon can't read.
func codingNamed(name string) *coding {
	switch strings.ToLower(strings.TrimSpace(name)) {
	case "gzip", "x-gzip":
		return &coding{
			unpack: unpackGzip, memory: deflateMemory, flushMark: deflateFlush, repeats: true,
			start: "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff", blockHead: deflateBlockHead,
			newSum: func() hash.Hash { return crc32.NewIEEE() },
			end: func(_ []byte, sum hash.Hash, size int64) []byte {
				return binary.LittleEndian.AppendUint32(append([]byte(deflateLastBlock), lowestFirst(sum)...), uint32(size))
			},
		}
	case "deflate":
		return &coding{
			unpack: unpackZlib, memory: deflateMemory, flushMark: deflateFlush,
			start: "\x78\x01", blockHead: deflateBlockHead,
			newSum: func() hash.Hash { return adler32.New() },
			end:    func(_ []byte, sum hash.Hash, _ int64) []byte { return sum.Sum([]byte(deflateLastBlock)) },
		}
	case "br":
		return &coding{
			unpack: unpackBrotli, memory: maxWindow,
			start:     "\x0c", // the window's size, and an empty block that fills the byte
			blockHead: func(size int) []byte { return threeBytes((size-1)<<3 | 1<<19) },
			newSum:    func() hash.Hash { return adler32.New() }, // it has none
			end:       func([]byte, hash.Hash, int64) []byte { return []byte{0x03} },
		}
	case "zstd":
		return &coding{
			unpack: unpackZstd, memory: maxWindow, repeats: true,
			start:     "\x28\xb5\x2f\xfd\x00\x00",
			blockHead: func(size int) []byte { return threeBytes(size << 3) },
			newSum:    func() hash.Hash { return xxhash.New() },
			end:       endZstd,
		}
	}
	return nil
}

func deflateBlockHead(size int) []byte {
	return binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint16([]byte{0}, uint16(size)), ^uint16(size))
}

func endZstd(start []byte, sum hash.Hash, _ int64) []byte {
	const flagsByte, hasSum, lastBlock = 4, 0x04, 1
	if len(start) > flagsByte && start[flagsByte]&hasSum != 0 {
		return append(threeBytes(lastBlock), lowestFirst(sum)[:4]...)
	}
	return threeBytes(lastBlock)
}

func threeBytes(n int) []byte { return []byte{byte(n), byte(n >> 8), byte(n >> 16)} }

func lowestFirst(sum hash.Hash) []byte {
	digits := sum.Sum(nil)
	slices.Reverse(digits)
	return digits
}

// decode unpacks all that a source has, which may be nothing.
func (c *coding) decode(to io.Writer, from byteSource) (size int64, err error) {
	counted := writerFunc(func(p []byte) (int, error) {
		size += int64(len(p))
		return to.Write(p)
	})
	if err := c.unpack(counted, from); err != nil {
		return size, err
	}
	if _, err = from.ReadByte(); err == nil {
		return size, errors.New("bytes follow the end of a compressed body")
	} else if !errors.Is(err, io.EOF) {
		return size, err
	}
	return size, nil
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func unpackGzip(to io.Writer, from byteSource) error {
	var reader gzip.Reader
	for buf := make([]byte, 32<<10); ; {
		if err := reader.Reset(from); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		reader.Multistream(false) // or it keeps the end of one member until the next comes
		if _, err := io.CopyBuffer(to, &reader, buf); err != nil {
			return err
		}
	}
}

func unpackZlib(to io.Writer, from byteSource) error {
	reader, err := zlib.NewReader(from)
	if err == nil {
		_, err = io.Copy(to, reader)
	}
	return err
}

func unpackBrotli(to io.Writer, from byteSource) error {
	_, err := io.Copy(to, brotli.NewReader(from))
	return err
}

func unpackZstd(to io.Writer, from byteSource) error {
	reader, err := zstd.NewReader(from, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true),
		zstd.WithDecoderMaxWindow(maxWindow), zstd.WithDecoderMaxMemory(maxWindow))
	if err != nil {
		return err
	}
	defer reader.Close()
	_, err = io.Copy(to, reader)
	return err
}

// contentCoding returns nil for a body that is not compressed.
func contentCoding(header http.Header) (*coding, error) {
	names := slices.DeleteFunc(listIn(header, "Content-Encoding"), func(name string) bool {
		// All but the first are mistakes that stored files often have.
		return slices.Contains([]string{"identity", "none", "binary", "7bit", "8bit", "utf-8", "utf8", "aws-chunked"}, strings.ToLower(name))
	})
	name := strings.Join(names, ", ")
	coding := codingNamed(name)
	if coding == nil && name != "" {
		return nil, uncheckable(name)
	}
	return coding, nil
}

func uncheckable(coding string) error {
	return denial(fmt.Sprintf("the response is encoded as %q, which cannot be checked for secrets", coding))
}

// offerKnownCodings takes out of a request the codings that could not be checked.
func offerKnownCodings(header http.Header) {
	for _, field := range []string{"Accept-Encoding", "Grpc-Accept-Encoding", "Connect-Accept-Encoding"} {
		keepListed(header, field, "identity", func(item string) bool {
			name, _, _ := strings.Cut(item, ";")
			return codingNamed(name) != nil || strings.EqualFold(strings.TrimSpace(name), "identity")
		})
	}
}
