package trail

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// segmentsInLane makes a full lane lose a quarter at a time.
	segmentsInLane = 4
	// leastCost is what a small segment counts for, which bounds the number of files.
	leastCost = 16 << 10
)

// A segment is a file of events, one JSON object on each line. It is named
// TRAIL.LANE.FIRST.NAME, so that listing the folder tells all but the events.
type segment struct {
	trail string
	lane  Lane
	first int64  // the ID of its first event
	name  string // that the sandbox had

	size      int64
	written   time.Time
	inherited bool // from an earlier daemon, which may have left half a line
}

func (s *segment) path(dir string) string {
	return filepath.Join(dir, fmt.Sprintf("%s.%s.%d.%s", s.trail, s.lane, s.first, cmp.Or(s.name, "-")))
}

func (s *segment) cost() int64 {
	if s.size == 0 {
		return 0
	}
	return max(s.size, leastCost)
}

// append writes over whatever a failed append has left.
func (s *segment) append(dir string, line []byte) error {
	if line = append(line, '\n'); s.inherited {
		line = slices.Insert(line, 0, '\n')
	}
	file, err := os.OpenFile(s.path(dir), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(line, s.size)
	if err = errors.Join(err, file.Close()); err == nil {
		s.size, s.written, s.inherited = s.size+int64(len(line)), time.Now(), false
	}
	return err
}

// load leaves alone the files that are no segments.
func (l *Log) load() error {
	entries, err := os.ReadDir(l.dir)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		parts := strings.SplitN(entry.Name(), ".", 4)
		info, statErr := entry.Info()
		if len(parts) < 4 || statErr != nil || !info.Mode().IsRegular() {
			continue
		}
		first, numberErr := strconv.ParseInt(parts[2], 10, 54) // as JSON's readers hold it
		if _, known := l.limits[Lane(parts[1])]; !known || numberErr != nil {
			continue
		}
		s := &segment{trail: parts[0], lane: Lane(parts[1]), first: first, name: strings.TrimPrefix(parts[3], "-"),
			size: info.Size(), written: info.ModTime(), inherited: true}
		t := l.trail(s.trail)
		t.segments = append(t.segments, s)
		l.used[s.lane] += s.cost()
		// IDs go on rising even if the clock was set back. A file's time is coarse.
		l.lastID = max(l.lastID, first, s.written.Add(time.Second).UnixMicro())
	}
	for _, t := range l.trails {
		slices.SortFunc(t.segments, func(a, b *segment) int { return cmp.Compare(a.first, b.first) })
	}
	return err
}

func (t *trail) newest(lane Lane) *segment {
	for _, s := range slices.Backward(t.segments) {
		if s.lane == lane {
			return s
		}
	}
	return nil
}

// trim keeps one trail's lane to its limit, and returns the time up to which it has dropped events.
func (l *Log) trim(t *trail, lane Lane) (until time.Time) {
	for {
		var oldest *segment
		var used int64
		for _, s := range t.segments {
			if s.lane == lane {
				oldest, used = cmp.Or(oldest, s), used+s.cost()
			}
		}
		if used <= l.limits[lane].each || oldest == t.newest(lane) {
			return until
		}
		l.drop(oldest)
		until = oldest.written
	}
}

// trimAll keeps a lane to its limit over all trails.
func (l *Log) trimAll(lane Lane) {
	for l.used[lane] > l.limits[lane].all {
		var oldest *segment
		for _, t := range l.trails {
			for _, s := range t.segments {
				if s.lane == lane && (oldest == nil || s.written.Before(oldest.written)) {
					oldest = s
				}
			}
		}
		l.drop(oldest)
	}
}

func (l *Log) drop(s *segment) {
	if err := os.Remove(s.path(l.dir)); err != nil && !errors.Is(err, os.ErrNotExist) {
		l.logger.Warn("removing old events failed", "error", err)
	}
	l.used[s.lane] -= s.cost()
	t := l.trails[s.trail]
	if t.segments = slices.DeleteFunc(t.segments, func(other *segment) bool { return other == s }); len(t.segments) == 0 {
		delete(l.trails, s.trail)
	}
}

// describe returns the last name of a trail's sandbox, and the lanes that it has.
func (l *Log) describe(id string) (name string, lanes []Lane) {
	segments, _ := l.look(id)
	for _, s := range segments {
		name, lanes = s.name, append(lanes, s.lane)
	}
	return name, lanes
}

// Find returns the ID of the trail that has that ID or else, of those whose
// sandbox last had that name, the one that began last.
func (l *Log) Find(idOrName string) (id string, found bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.trails[idOrName] != nil && idOrName != Daemon {
		return idOrName, true
	}
	var began int64
	for each, t := range l.trails {
		if n := len(t.segments); n > 0 && each != Daemon && t.segments[n-1].name == idOrName && t.segments[0].first > began {
			id, began = each, t.segments[0].first
		}
	}
	return id, id != ""
}
