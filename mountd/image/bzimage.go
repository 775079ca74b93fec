package image

import (
	"bytes"
	"compress/gzip"
	"context"
	"debug/elf"
	"encoding/binary"
	"io"
	"syscall"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"harness/fs"
)

// Offsets in the setup header of Linux's x86 boot protocol.
const (
	setupSectorsAt  = 0x1f1
	headerMagicAt   = 0x202
	payloadOffsetAt = 0x248
	payloadLengthAt = 0x24c
	headerEnd       = 0x250
)

const (
	gzipMagic      = "\x1f\x8b"
	lz4LegacyMagic = "\x02\x21\x4c\x18"
	xzMagic        = "\xfd7zXZ\x00"
	zstdMagic      = "\x28\xb5\x2f\xfd"
)

// extractELF unpacks the kernel inside a bzImage. Firecracker boots nothing
// else, and an emulated guest is spared unpacking it at every boot.
func extractELF(ctx context.Context, bzImage []byte) ([]byte, error) {
	payload, size, err := findPayload(bzImage)
	if err != nil {
		return nil, err
	}
	vmlinux, err := decompress(ctx, payload)
	if err != nil {
		return nil, err
	}
	if len(vmlinux) != size || !bytes.HasPrefix(vmlinux, []byte(elf.ELFMAG)) {
		return nil, fs.Errorf(syscall.ENOEXEC, "the kernel does not unpack to an ELF file of %d bytes", size)
	}
	return vmlinux, nil
}

// findPayload returns the compressed kernel and its size when unpacked.
func findPayload(bzImage []byte) (payload []byte, size int, err error) {
	if len(bzImage) < headerEnd || !bytes.HasPrefix(bzImage[headerMagicAt:], []byte("HdrS")) {
		return nil, 0, fs.Errorf(syscall.ENOEXEC, "the kernel is not a bzImage")
	}
	start := (int64(bzImage[setupSectorsAt])+1)*512 + int64(binary.LittleEndian.Uint32(bzImage[payloadOffsetAt:]))
	end := start + int64(binary.LittleEndian.Uint32(bzImage[payloadLengthAt:]))
	if end-start < 4 || end > int64(len(bzImage)) {
		return nil, 0, fs.Errorf(syscall.ENOEXEC, "the kernel's bzImage is cut short")
	}
	size = int(binary.LittleEndian.Uint32(bzImage[end-4:]))
	// The size is gzip's own trailer, and is appended to every other format.
	if !bytes.HasPrefix(bzImage[start:], []byte(gzipMagic)) {
		end -= 4
	}
	return bzImage[start:end], size, nil
}

// decompress unpacks a kernel. An ELF file is returned as it is.
func decompress(ctx context.Context, data []byte) ([]byte, error) {
	is := func(magic string) bool { return bytes.HasPrefix(data, []byte(magic)) }
	switch {
	case is(elf.ELFMAG):
		return data, nil
	case is(lz4LegacyMagic):
		return io.ReadAll(lz4.NewReader(bytes.NewReader(data)))
	case is(gzipMagic):
		r, err := gzip.NewReader(bytes.NewReader(data))
		if err != nil {
			return nil, err
		}
		return io.ReadAll(r)
	case is(zstdMagic):
		r, err := zstd.NewReader(nil)
		if err != nil {
			return nil, err
		}
		defer r.Close()
		return r.DecodeAll(data, nil)
	case is(xzMagic):
		// Kernels use xz's x86 filter, which the usual Go package lacks.
		cmd := xz().command(ctx, "--decompress", "--stdout")
		cmd.Stdin = bytes.NewReader(data)
		return output(ctx, cmd)
	}
	return nil, fs.Errorf(syscall.ENOEXEC, "the kernel is compressed with none of LZ4, gzip, zstd and xz")
}
