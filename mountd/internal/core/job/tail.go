package job

import (
	"bytes"
	"io"
	"os"
	"time"
)

// Tail is Follow(false), from the start of the last lines that are kept. A last
// line counts even if it has not ended yet.
func (o *Output) Tail(lines int) (*Reader, error) {
	start, err := o.startOfLast(lines)
	if err != nil {
		return nil, err
	}
	r := o.Follow(false)
	o.mu.Lock()
	defer o.mu.Unlock()
	r.offset = start
	return r, nil
}

// startOfLast takes the lock for one piece at a time, so that the job prints on.
func (o *Output) startOfLast(lines int) (int64, error) {
	end := o.span().End
	if lines == 0 {
		return end, nil
	}
	end-- // the last byte starts no line, whatever it is
	for buffer := make([]byte, 64<<10); ; {
		piece, start, err := o.readBefore(buffer, end)
		if err != nil || len(piece) == 0 {
			return start, err
		}
		for at := bytes.LastIndexByte(piece, '\n'); at >= 0; at = bytes.LastIndexByte(piece[:at], '\n') {
			if lines--; lines == 0 {
				return start + int64(at) + 1, nil
			}
		}
		end = start
	}
}

// readBefore returns the bytes that are kept just before end, and their offset.
func (o *Output) readBefore(buffer []byte, end int64) (piece []byte, start int64, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	start = max(o.kept.Start, end-int64(len(buffer)))
	n, err := o.read(buffer[:max(0, end-start)], start)
	return buffer[:n], start, err
}

// Unread returns how many bytes have come that Read has yet to give.
func (r *Reader) Unread() int64 {
	kept := r.output.span()
	return max(0, kept.End-max(r.offset, kept.Start))
}

// Printed returns how many bytes have come, with those that were dropped.
func (o *Output) Printed() int64 { return o.span().End }

// Offset returns how many of those lie before the next read.
func (r *Reader) Offset() int64 { return max(r.offset, r.output.Dropped()) }

// SkipTo moves a reader that is not lossless on to an offset, unless it is past it.
func (r *Reader) SkipTo(offset int64) {
	r.output.mu.Lock()
	defer r.output.mu.Unlock()
	r.offset = max(r.offset, offset)
}

// Script returns up to limit bytes of what the job runs, or nothing if it has no script.
func (j *Job) Script(limit int64) string {
	file, err := os.Open(j.InputPath(Cmd))
	if err != nil {
		return ""
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, limit)) // it is only for show
	return string(plainText(text))
}

// Times returns when the job was started and when it ended. Each is zero until then.
func (j *Job) Times() (started, ended time.Time) {
	r := j.snapshot()
	return r.Started, r.Ended
}
