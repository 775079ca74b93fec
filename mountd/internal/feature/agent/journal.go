package agent

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"slices"
	"sort"

	"harness/fs/atomicfile"
	"harness/mountd/wire"
)

// journalLimit is the size at which a journal's older half is dropped.
const journalLimit = 64 << 20

// A journal is a file of events, one a line, in the order of their sequence.
// Its owner makes one call at a time.
type journal struct {
	path  string
	limit int64

	opened bool
	lines  []journalLine
	size   int64
	last   int64 // the highest sequence given out
}

type journalLine struct{ sequence, offset int64 }

// open reads the file once. It ends at the first line that a crash cut short.
func (j *journal) open() error {
	if j.opened {
		return nil
	}
	file, err := os.OpenFile(j.path, os.O_RDWR, 0)
	if j.opened = errors.Is(err, os.ErrNotExist); j.opened {
		return nil
	}
	if err != nil {
		return err
	}
	defer file.Close()
	j.lines, j.size = nil, 0
	for text := bufio.NewReader(file); ; {
		line, err := text.ReadBytes('\n')
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		var event struct{ Message struct{ Sequence int64 } }
		if err != nil || json.Unmarshal(line, &event) != nil {
			j.opened = true
			return file.Truncate(j.size)
		}
		j.note(event.Message.Sequence, len(line))
	}
}

func (j *journal) note(sequence int64, length int) {
	j.lines, j.size, j.last = append(j.lines, journalLine{sequence, j.size}), j.size+int64(length), max(j.last, sequence)
}

func encodeLine(event wire.Event) []byte {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if encoder.Encode(event) != nil { // an agent's cost may add up to infinity
		event.Message.CostUSD = 0
		_ = encoder.Encode(event)
	}
	return line.Bytes()
}

func (j *journal) add(events []wire.Event, durably bool) error {
	if j.size > j.limit {
		if err := j.dropOlderHalf(); err != nil {
			return err
		}
	}
	lines := make([][]byte, len(events))
	for i, event := range events {
		lines[i] = encodeLine(event)
	}
	if err := writeAt(j.path, slices.Concat(lines...), j.size, durably); err != nil {
		return err
	}
	for i, event := range events {
		j.note(event.Message.Sequence, len(lines[i]))
	}
	return nil
}

// writeAt leaves nothing past offset if it fails.
func writeAt(path string, text []byte, offset int64, durably bool) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if _, err = file.WriteAt(text, offset); err == nil && durably {
		err = file.Sync()
	}
	if err != nil {
		_ = file.Truncate(offset)
	}
	return errors.Join(err, file.Close())
}

func (j *journal) read(from, to int64) ([]byte, error) {
	file, err := os.Open(j.path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text := make([]byte, to-from)
	_, err = file.ReadAt(text, from)
	return text, err
}

func (j *journal) dropOlderHalf() error {
	kept := j.lines[sort.Search(len(j.lines)-1, func(i int) bool { return j.lines[i].offset >= j.size/2 }):]
	cut := kept[0].offset
	text, err := j.read(cut, j.size)
	if err == nil {
		err = atomicfile.Write(j.path, text)
	}
	if err != nil {
		return err
	}
	j.lines, j.size = slices.Clone(kept), j.size-cut
	for i := range j.lines {
		j.lines[i].offset -= cut
	}
	return nil
}

// after returns the first of the events that follow a sequence, or none.
func (j *journal) after(sequence int64) (events []wire.Event, err error) {
	const batch = 256 << 10
	rest := j.lines[sort.Search(len(j.lines), func(i int) bool { return j.lines[i].sequence > sequence }):]
	if len(rest) == 0 {
		return nil, nil
	}
	end := j.size
	if next := sort.Search(len(rest), func(i int) bool { return rest[i].offset > rest[0].offset+batch }); next < len(rest) {
		end = rest[next].offset
	}
	text, err := j.read(rest[0].offset, end)
	if err != nil {
		return nil, err
	}
	for line := range bytes.Lines(text) {
		var event wire.Event
		if err := json.Unmarshal(line, &event); err != nil {
			return nil, err
		}
		events = append(events, event)
	}
	return events, nil
}
