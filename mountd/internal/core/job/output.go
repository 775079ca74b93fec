package job

import (
	"context"
	"encoding/binary"
	"errors"
	"os"
	"sync"
	"time"

	"harness/cas"
)

// OutputLimit is how many of an output's newest bytes are kept.
const OutputLimit = 64 << 20

// A span is a range of offsets into all that a job has ever printed.
type span struct {
	Start int64 `json:"start"`
	End   int64 `json:"end"`
}

// An Output is a job's stdout or stderr. Its file is a ring: byte N lies at
// N modulo the limit. Once the ring has wrapped, its span follows it.
type Output struct {
	path  string
	limit int64

	mu       sync.Mutex
	file     *os.File // open only while the job prints
	kept     span
	modified time.Time
	finished bool
	changed  chan struct{}
	readers  map[*Reader]struct{}
	saved    *cas.Tree // the ring as of savedEnd, so that a commit stores only the rest
	savedEnd int64
}

func blankOutput(path string, limit int64) *Output {
	return &Output{path: path, limit: limit, modified: time.Now(),
		changed: make(chan struct{}), readers: map[*Reader]struct{}{}}
}

// findSpan takes up what the file holds already.
func (o *Output) findSpan() {
	info, err := os.Stat(o.path)
	if err != nil {
		return
	}
	o.modified, o.kept.End = info.ModTime(), min(info.Size(), o.limit)
	var trailer [16]byte
	if info.Size() > o.limit && o.readFile(trailer[:], o.limit) == nil {
		o.kept = span{int64(binary.BigEndian.Uint64(trailer[:])), int64(binary.BigEndian.Uint64(trailer[8:]))}
	}
}

// Stat returns how many bytes are kept, and when the last of them came.
func (o *Output) Stat() (size int64, modified time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.kept.End - o.kept.Start, o.modified
}

// Dropped returns how many bytes are gone from the start.
func (o *Output) Dropped() int64 { return o.span().Start }

func (o *Output) span() span {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.kept
}

// outputWriter feeds an output for as long as one link to the guest lasts.
type outputWriter struct {
	ctx    context.Context
	output *Output
	room   func() error // refuses growth on a disk that is nearly full
}

// smallOutput is taken even then, so that a command can still answer.
const smallOutput = 16 << 10

// Write holds the job up rather than lose bytes, whether to a lossless reader
// that lags or to a full disk.
func (w outputWriter) Write(p []byte) (int, error) {
	for done := 0; done < len(p); {
		piece := p[done:min(len(p), done+int(w.output.limit/2))]
		blocked, err := w.add(piece)
		var retry <-chan time.Time
		switch {
		case err != nil:
			retry = time.After(time.Second)
		case blocked == nil:
			done += len(piece)
			continue
		}
		select {
		case <-blocked:
		case <-retry:
		case <-w.ctx.Done():
			return done, w.ctx.Err()
		}
	}
	return len(p), nil
}

func (w outputWriter) add(p []byte) (blocked <-chan struct{}, err error) {
	if end := w.output.span().End; end < w.output.limit && end+int64(len(p)) > smallOutput {
		if err := w.room(); err != nil {
			return nil, err
		}
	}
	return w.output.add(p)
}

// add appends p, or returns a channel that is closed when it may fit.
func (o *Output) add(p []byte) (blocked <-chan struct{}, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	next := span{End: o.kept.End + int64(len(p))}
	next.Start = max(o.kept.Start, next.End-o.limit)
	for r := range o.readers {
		if r.lossless && r.offset < next.Start {
			return o.changed, nil
		}
	}
	if o.file == nil {
		if o.file, err = os.OpenFile(o.path, os.O_RDWR|os.O_CREATE, 0o600); err != nil {
			return nil, err
		}
	}
	at := o.kept.End % o.limit
	first := min(int64(len(p)), o.limit-at)
	_, err = o.file.WriteAt(p[:first], at)
	_, wrapErr := o.file.WriteAt(p[first:], 0)
	if err := errors.Join(err, wrapErr, o.writeSpan(o.file, next)); err != nil {
		return nil, err
	}
	o.kept, o.modified = next, time.Now()
	o.notify()
	return nil, nil
}

func (o *Output) writeSpan(file *os.File, kept span) error {
	if kept.Start == 0 {
		return nil
	}
	trailer := binary.BigEndian.AppendUint64(nil, uint64(kept.Start))
	_, err := file.WriteAt(binary.BigEndian.AppendUint64(trailer, uint64(kept.End)), o.limit)
	return err
}

// read copies bytes from offset on, which is at least kept.Start.
func (o *Output) read(p []byte, offset int64) (int, error) {
	n := min(int64(len(p)), o.kept.End-offset)
	if n <= 0 {
		return 0, nil
	}
	at := offset % o.limit
	first := min(n, o.limit-at)
	if err := errors.Join(o.readFile(p[:first], at), o.readFile(p[first:n], 0)); err != nil {
		return 0, err
	}
	return int(n), nil
}

func (o *Output) readFile(p []byte, at int64) error {
	if len(p) == 0 {
		return nil
	}
	file := o.file
	if file == nil {
		var err error
		if file, err = os.Open(o.path); err != nil {
			return err
		}
		defer file.Close()
	}
	_, err := file.ReadAt(p, at)
	return err
}

// setFinished says whether readers that have caught up are at the end.
func (o *Output) setFinished(finished bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.finished = finished
	o.closeFile()
	o.notify()
}

func (o *Output) closeFile() {
	if o.file != nil {
		_ = o.file.Close()
		o.file = nil
	}
}

func (o *Output) notify() {
	close(o.changed)
	o.changed = make(chan struct{})
}
