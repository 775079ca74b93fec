package desktop

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"harness/fs"
	"harness/fs/atomicfile"
	"harness/guest"
	"harness/mountd/internal/core/sandbox"
)

const (
	// pictureTime covers a desktop that is still starting after a boot.
	pictureTime = 5 * time.Minute
	// partingTime is how long a picture may hold up a pause.
	partingTime = 45 * time.Second

	pixelSize  = 4
	pixelBytes = Width * Height * pixelSize
	maxDump    = pixelBytes + 64<<10
)

// Picture returns the screen as a PNG. It wakes no sandbox and is no use of
// one: a paused one shows what it showed when it was paused.
func Picture(ctx context.Context, s *sandbox.Sandbox) ([]byte, error) {
	if err := Check(s); err != nil {
		return nil, err
	}
	picture, err := photograph(s.Glance(ctx, []string{program, "screen"}, pictureTime, maxDump))
	if !errors.Is(err, sandbox.ErrPaused) {
		return picture, err
	}
	if picture, err = os.ReadFile(partingPath(s)); err != nil {
		return nil, fs.Errorf(syscall.ENODATA, "sandbox %s is paused, and left no picture; resume it", s.Name())
	}
	return picture, nil
}

// Extension keeps the picture of a sandbox that is about to pause.
type Extension struct{ sandbox.NoHooks }

// Name implements sandbox.Extension.
func (Extension) Name() string { return "desktop" }

// Pausing implements sandbox.Extension.
func (Extension) Pausing(ctx context.Context, s sandbox.Handle, client *guest.Client) {
	if Check(s) != nil {
		return
	}
	picture, err := photograph(sandbox.Output(ctx, client, []string{program, "screen"}, partingTime, maxDump))
	if err != nil || atomicfile.Write(partingPath(s), picture) != nil {
		_ = os.Remove(partingPath(s)) // an older one would mislead
	}
}

func partingPath(s sandbox.Handle) string { return filepath.Join(s.Dir(), "screen.png") }

// photograph takes only pixels from the guest, so no viewer ever parses a file of its making.
func photograph(dump []byte, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	screen, err := decodeDump(dump)
	if err != nil {
		return nil, err
	}
	var picture bytes.Buffer
	err = (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(&picture, screen)
	return picture.Bytes(), err
}

// decodeDump reads the X window dump that Xvfb draws in: a header, a colour
// map, and then rows of blue, green, red and a spare byte.
func decodeDump(dump []byte) (*image.RGBA, error) {
	const widthAt, heightAt, coloursAt, colourSize = 16, 20, 76, 12
	field := func(at int) int64 { return int64(binary.BigEndian.Uint32(dump[at:])) }
	if len(dump) < pixelBytes || field(widthAt) != Width || field(heightAt) != Height ||
		field(0)+field(coloursAt)*colourSize+pixelBytes != int64(len(dump)) {
		return nil, fs.Errorf(syscall.EIO, "the guest's screen is not the %dx%d one that it started with; check out a commit", Width, Height)
	}
	screen := image.NewRGBA(image.Rect(0, 0, Width, Height))
	from, to := dump[len(dump)-pixelBytes:], screen.Pix
	for i := 0; i < pixelBytes; i += pixelSize {
		to[i], to[i+1], to[i+2], to[i+3] = from[i+2], from[i+1], from[i], 0xff
	}
	return screen, nil
}
