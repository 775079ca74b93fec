package egress

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/textproto"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// fields are the header or the trailer of an HTTP/1 message. net/http forgets
// the order and the case of their names, which some programs go by.
type fields struct {
	names  []string // as they came, one for each line
	header http.Header
}

// readBlock reads lines, up to an empty one and with it.
func readBlock(from *bufio.Reader, limit int) (block []byte, err error) {
	for start := 0; ; {
		piece, err := from.ReadSlice('\n')
		block = append(block, piece...)
		switch line := string(block[max(start, len(block)-3):]); {
		case len(block) > limit:
			return nil, fmt.Errorf("a header has more than %d KiB", limit>>10)
		case errors.Is(err, bufio.ErrBufferFull):
		case err != nil:
			return nil, unexpected(err)
		case line == "\r\n" || line == "\n":
			return block, nil
		default:
			start = len(block)
		}
	}
}

func readerOf(data []byte) *bufio.Reader { return bufio.NewReader(bytes.NewReader(data)) }

func parseFields(block []byte) (f fields, err error) {
	header, err := textproto.NewReader(readerOf(block)).ReadMIMEHeader()
	for line := range strings.Lines(string(block)) {
		if name, _, ok := strings.Cut(line, ":"); ok && line[0] != ' ' && line[0] != '\t' {
			f.names = append(f.names, name)
		}
	}
	f.header = http.Header(header)
	return f, err
}

// parseHead returns the fields that follow a message's first line.
func parseHead(block []byte) (fields, error) {
	_, rest, _ := bytes.Cut(block, []byte("\n"))
	return parseFields(rest)
}

// check refuses the names that another parser might read as those of other fields.
func (f fields) check() error {
	for _, name := range f.names {
		if !httpguts.ValidHeaderFieldName(name) {
			return fmt.Errorf("%.40q is not the name of a header", name)
		}
	}
	return nil
}

// append writes what header has now, with the fields that it has gained last.
func (f fields) append(to []byte) []byte {
	left := maps.Clone(f.header)
	next := func(name, key string) {
		to = fmt.Appendf(to, "%s: %s\r\n", name, left[key][0])
		left[key] = left[key][1:]
	}
	for _, name := range f.names {
		if key := http.CanonicalHeaderKey(name); len(left[key]) > 0 {
			next(name, key)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(left)) {
		for len(left[key]) > 0 {
			next(key, key)
		}
	}
	return append(to, "\r\n"...)
}

// setFraming leaves one way to find the body's end, so that whoever reads the
// message agrees with the daemon on where the next begins.
func setFraming(header http.Header, chunked bool, size int64) {
	_, hadSize := header["Content-Length"]
	header.Del("Content-Length")
	header.Del("Transfer-Encoding")
	if chunked {
		header.Set("Transfer-Encoding", "chunked")
	} else if hadSize && size >= 0 {
		header.Set("Content-Length", strconv.FormatInt(size, 10))
	}
}

// A bodyReader reads one message's body. Unlike net/http's, it returns the
// part of a chunk that has come without waiting for the rest.
type bodyReader struct {
	from    *bufio.Reader
	chunked bool
	left    int64 // of the body or the chunk; -1 for all until the connection ends
	inChunk bool
	trailer fields
}

func newBodyReader(from *bufio.Reader, chunked bool, size int64) *bodyReader {
	if chunked {
		size = 0
	}
	return &bodyReader{from: from, chunked: chunked, left: size}
}

func (b *bodyReader) Read(p []byte) (int, error) {
	if b.left == 0 && b.chunked {
		if err := b.nextChunk(); err != nil {
			return 0, unexpected(err)
		}
	}
	switch {
	case b.left < 0:
		return b.from.Read(p)
	case b.left == 0:
		return 0, io.EOF
	}
	size, err := b.from.Read(p[:min(int64(len(p)), b.left)])
	b.left -= int64(size)
	if b.left == 0 {
		return size, nil // TLS may give the connection's end with the last bytes
	}
	return size, unexpected(err)
}

func (b *bodyReader) nextChunk() error {
	if b.inChunk {
		if line, err := b.from.ReadSlice('\n'); err != nil {
			return err
		} else if len(bytes.TrimSpace(line)) > 0 {
			return errors.New("a chunk is longer than it says")
		}
	}
	line, err := b.from.ReadSlice('\n')
	if err != nil {
		return err
	}
	digits, _, _ := strings.Cut(string(line), ";")
	size, err := strconv.ParseUint(strings.TrimSpace(digits), 16, 62)
	if err != nil {
		return errors.New("a chunk has no size")
	}
	b.left, b.inChunk = int64(size), true
	if size > 0 {
		return nil
	}
	block, err := readBlock(b.from, maxHeaderBytes)
	if err == nil {
		b.trailer, err = parseFields(block)
	}
	b.chunked = err != nil
	return err
}

// A chunkWriter makes one chunk of each write, and sends it in one piece.
type chunkWriter struct {
	to  io.Writer
	buf []byte
}

func (w *chunkWriter) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	w.buf = append(append(fmt.Appendf(w.buf[:0], "%x\r\n", len(p)), p...), "\r\n"...)
	_, err := w.to.Write(w.buf)
	return len(p), err
}

func (w *chunkWriter) end(trailer fields) error {
	_, err := w.to.Write(trailer.append([]byte("0\r\n")))
	return err
}
