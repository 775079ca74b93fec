package job

import (
	"context"
	"io"
)

// A Reader follows an output as it grows. After a checkout it goes on from
// where the restored job stands.
type Reader struct {
	output   *Output
	offset   int64
	lossless bool
}

// Follow returns a reader of all that is kept. A job waits for a lossless
// reader, until that is closed; any other skips what was dropped.
func (o *Output) Follow(lossless bool) *Reader {
	o.mu.Lock()
	defer o.mu.Unlock()
	r := &Reader{output: o, offset: o.kept.Start, lossless: lossless}
	o.readers[r] = struct{}{}
	return r
}

func (r *Reader) skipToEnd() {
	r.output.mu.Lock()
	defer r.output.mu.Unlock()
	r.offset = r.output.kept.End
}

// Read waits for output, and returns io.EOF after the last of an ended job's.
// What has already come is returned even if ctx has ended.
func (r *Reader) Read(ctx context.Context, p []byte) (int, error) {
	for {
		n, changed, err := r.poll(p)
		if n > 0 || err != nil || len(p) == 0 {
			return n, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

func (r *Reader) poll(p []byte) (int, <-chan struct{}, error) {
	o := r.output
	o.mu.Lock()
	defer o.mu.Unlock()
	r.offset = max(r.offset, o.kept.Start)
	if o.finished && r.offset >= o.kept.End {
		return 0, nil, io.EOF
	}
	n, err := o.read(p, r.offset)
	r.offset += int64(n)
	if n > 0 && r.lossless {
		o.notify()
	}
	return n, o.changed, err
}

// Close lets the job run on without this reader.
func (r *Reader) Close() {
	r.output.mu.Lock()
	defer r.output.mu.Unlock()
	delete(r.output.readers, r)
	r.output.notify()
}

// A Window shows an output as a file that begins with the oldest byte kept
// when it was opened.
type Window struct {
	output *Output
	origin int64
}

// Open returns a window on the output.
func (o *Output) Open() *Window { return &Window{output: o, origin: o.Dropped()} }

// Read never waits, and returns 0 at the end of what has come so far.
func (w *Window) Read(p []byte, off int64) (int, error) {
	o := w.output
	o.mu.Lock()
	defer o.mu.Unlock()
	// The origin moves past what was dropped since, and back after a checkout.
	w.origin = min(max(w.origin, o.kept.Start-off), o.kept.Start)
	return o.read(p, w.origin+off)
}

// Size returns the offset at which the window now ends.
func (w *Window) Size() int64 {
	w.output.mu.Lock()
	defer w.output.mu.Unlock()
	return w.output.kept.End - w.origin
}
