package trail

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"os"
	"slices"

	"harness/mountd/wire"
)

// A Reader follows one trail. It holds nothing open, and is for one goroutine.
type Reader struct {
	log     *Log
	trail   string
	offsets map[int64]int64 // how much it has read of each segment, by the segment's first ID
}

// Follow returns a reader of the trail of that ID, from its oldest event on.
func (l *Log) Follow(id string) *Reader { return &Reader{log: l, trail: id} }

// Next returns the events since the last call, oldest first, and a channel that
// is closed when there may be more. It skips lines that are torn or damaged.
func (r *Reader) Next() (events []wire.TrailEvent, changed <-chan struct{}, err error) {
	segments, changed := r.log.look(r.trail)
	offsets := map[int64]int64{}
	for _, s := range segments {
		offsets[s.first] = s.size
		// No segment is larger than its lane, unless it is damaged.
		text, err := readPart(s.path(r.log.dir), max(r.offsets[s.first], s.size-r.log.limits[s.lane].each), s.size)
		if err != nil {
			return nil, nil, err
		}
		events = append(events, parse(text)...)
	}
	r.offsets = offsets
	slices.SortStableFunc(events, func(a, b wire.TrailEvent) int { return cmp.Compare(a.ID, b.ID) })
	return events, changed, nil
}

// look returns a trail's segments as they are at one instant.
func (l *Log) look(id string) (segments []segment, changed <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if t := l.trails[id]; t != nil {
		for _, s := range t.segments {
			segments = append(segments, *s)
		}
	}
	return segments, l.changed
}

// readPart gives nothing for a file that has just expired.
func readPart(path string, from, to int64) ([]byte, error) {
	if from >= to {
		return nil, nil
	}
	file, err := os.Open(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.NewSectionReader(file, from, to-from))
}

func parse(text []byte) (events []wire.TrailEvent) {
	// A power cut can leave zeros in place of a line's end.
	for line := range bytes.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == 0 }) {
		var event wire.TrailEvent
		if json.Unmarshal(line, &event) == nil && event.ID > 0 && event.Action != "" {
			events = append(events, event)
		}
	}
	return events
}
