package image

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"syscall"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"harness/fs"
)

// maxArchiveBytes allows for the headers and padding of the largest image.
const maxArchiveBytes = maxImageBytes + maxImageFiles*2048

func compressed(head []byte) bool {
	return bytes.HasPrefix(head, []byte(gzipMagic)) || bytes.HasPrefix(head, []byte(zstdMagic)) || bytes.HasPrefix(head, []byte(xzMagic))
}

// inflate gives consume the plain form of a stream that is plain, gzip, zstd or xz.
func inflate(ctx context.Context, stream io.Reader, consume func(io.Reader) error) error {
	packed := bufio.NewReaderSize(interruptible{ctx, stream}, 64<<10)
	head, err := packed.Peek(len(xzMagic))
	if err != nil && err != io.EOF {
		return err
	}
	use := func(plain io.Reader) error {
		return consume(&bounded{interruptible{ctx, plain}, maxArchiveBytes})
	}
	switch {
	case bytes.HasPrefix(head, []byte(gzipMagic)):
		plain, err := gzip.NewReader(packed)
		if err != nil {
			return fs.Errorf(syscall.EINVAL, "the archive is damaged: %w", err)
		}
		return use(plain)
	case bytes.HasPrefix(head, []byte(zstdMagic)):
		plain, err := zstd.NewReader(packed, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(256<<20))
		if err != nil {
			return err
		}
		defer plain.Close()
		return use(plain)
	case bytes.HasPrefix(head, []byte(xzMagic)):
		return pipe(func(w io.Writer) error {
			cmd := xz().command(ctx, "--decompress", "--stdout", "--memlimit=256MiB")
			cmd.Stdin, cmd.Stdout = packed, w
			return run(ctx, cmd)
		}, use)
	}
	return use(packed)
}

// A bounded reader fails where io.LimitReader would seem to end.
type bounded struct {
	r    io.Reader
	left int64
}

func (b *bounded) Read(p []byte) (int, error) {
	n, err := b.r.Read(p)
	if b.left -= int64(n); b.left < 0 {
		return 0, errTooLarge()
	}
	return n, err
}

// An interruptible reader ends with its context.
type interruptible struct {
	ctx context.Context
	r   io.Reader
}

func (i interruptible) Read(p []byte) (int, error) {
	if err := i.ctx.Err(); err != nil {
		return 0, err
	}
	return i.r.Read(p)
}
