// Package trail keeps the audit trails: one for each sandbox, which outlives it,
// and one for the daemon.
//
// An event is written before Add returns, and synced about a second later. Add
// never fails: events that the disk did not take are counted in a later one.
// Each kind of caller has a lane with limits of its own, so that no guest, token
// or stranger can push out the events of another kind.
package trail

import (
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"strconv"
	"sync"
	"time"

	"harness/mountd/wire"
)

// Daemon is the ID of the daemon's own trail.
const Daemon = "daemon"

// syncDelay is how long an event may wait to be synced.
const syncDelay = time.Second

// A Lane is the part of a trail that one kind of caller fills.
type Lane string

// The lanes.
const (
	OwnerLane   Lane = "owner"
	DaemonLane  Lane = "daemon"
	TokenLane   Lane = "token"
	GuestLane   Lane = "guest"
	RefusedLane Lane = "refused"
	// ThrowawayLane is for the forks of maps and bisects, of which there may be thousands.
	ThrowawayLane Lane = "throwaway"
)

// A limit is the most bytes that a lane has in one trail, and in all of them.
type limit struct{ each, all int64 }

func defaultLimits() map[Lane]limit {
	return map[Lane]limit{OwnerLane: {4 << 20, 128 << 20}, DaemonLane: {4 << 20, 128 << 20}, TokenLane: {4 << 20, 128 << 20},
		GuestLane: {1 << 20, 32 << 20}, RefusedLane: {256 << 10, 8 << 20}, ThrowawayLane: {1 << 20, 32 << 20}}
}

// A Log is the trails of one home, in a folder of segments.
type Log struct {
	dir    string
	logger *slog.Logger
	limits map[Lane]limit

	syncing sync.Mutex // Close waits for a sync that is under way

	mu       sync.Mutex
	trails   map[string]*trail // by the sandbox's ID
	used     map[Lane]int64
	lastID   int64
	unsynced map[string]bool // paths
	timer    *time.Timer     // nil unless a sync is due
	changed  chan struct{}
	closed   bool
}

type trail struct {
	segments []*segment // oldest first
	lost     int        // events that the disk has not taken since it last took one
	resumed  bool       // lastID has passed the IDs that earlier daemons gave it
}

// OpenLog reads no event, so a damaged trail never keeps a daemon from starting.
func OpenLog(dir string, logger *slog.Logger) *Log {
	l := &Log{dir: dir, logger: logger, limits: defaultLimits(), trails: map[string]*trail{}, used: map[Lane]int64{},
		unsynced: map[string]bool{}, changed: make(chan struct{})}
	if err := l.load(); err != nil {
		logger.Warn("listing the audit trails failed", "error", err)
	}
	return l
}

func (l *Log) trail(id string) *trail {
	if l.trails[id] == nil {
		l.trails[id] = &trail{}
	}
	return l.trails[id]
}

// Add gives an event its ID and time, and adds it to the trail of its sandbox or,
// if it names none, to the daemon's.
func (l *Log) Add(lane Lane, event wire.TrailEvent) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return
	}
	t := l.trail(trailOf(event))
	if !t.resumed {
		t.resumed, l.lastID = true, max(l.lastID, l.lastStoredID(t))
	}
	var err error
	if t.lost > 0 {
		err = l.write(t, lane, remark(event, "lost", "events", strconv.Itoa(t.lost)))
	}
	if err == nil {
		t.lost = 0
		err = l.write(t, lane, event)
	}
	if err != nil {
		if t.lost++; t.lost == 1 {
			l.logger.Warn("writing to an audit trail failed", "trail", trailOf(event), "error", err)
		}
		return
	}
	if until := l.trim(t, lane); !until.IsZero() {
		_ = l.write(t, lane, remark(event, "expired", "until", until.UTC().Format(time.RFC3339), "lane", string(lane))) // nothing else is lost with it
	}
	l.trimAll(lane)
	close(l.changed)
	l.changed = make(chan struct{})
}

// lastStoredID keeps a trail in order when IDs have run ahead of the clock, or that was set back.
func (l *Log) lastStoredID(t *trail) (id int64) {
	for lane := range l.limits {
		if s := t.newest(lane); s != nil {
			text, _ := readPart(s.path(l.dir), max(0, s.size-l.limits[lane].each/segmentsInLane), s.size) // unread, the clock must do
			for _, event := range parse(text) {
				id = max(id, event.ID)
			}
		}
	}
	return id
}

func trailOf(event wire.TrailEvent) string {
	if event.SandboxID == "" {
		return Daemon
	}
	return event.SandboxID
}

// remark is an event about the trail that another is in.
func remark(beside wire.TrailEvent, action string, pairs ...string) wire.TrailEvent {
	facts := map[string]string{}
	for i := 0; i < len(pairs); i += 2 {
		facts[pairs[i]] = pairs[i+1]
	}
	return wire.TrailEvent{Sandbox: beside.Sandbox, SandboxID: beside.SandboxID, Who: Daemon, Action: action, Facts: facts}
}

func (l *Log) write(t *trail, lane Lane, event wire.TrailEvent) error {
	// An ID is a time, so that none is used again after a power cut has taken its event.
	event.Time = time.Now().UTC()
	l.lastID = max(l.lastID+1, event.Time.UnixMicro())
	event.ID = l.lastID
	line, err := json.Marshal(event)
	if err != nil {
		return err
	}
	s := t.newest(lane)
	fresh := s == nil || s.name != event.Sandbox || s.size >= l.limits[lane].each/segmentsInLane
	if fresh {
		s = &segment{trail: trailOf(event), lane: lane, first: event.ID, name: event.Sandbox}
		if err := os.MkdirAll(l.dir, 0o700); err != nil {
			return err
		}
	}
	before := s.cost()
	if err := s.append(l.dir, line); err != nil {
		if fresh {
			_ = os.Remove(s.path(l.dir))
		}
		return err
	}
	l.used[lane] += s.cost() - before
	if fresh {
		t.segments = append(t.segments, s)
		l.syncSoon(l.dir)
	}
	l.syncSoon(s.path(l.dir))
	return nil
}

func (l *Log) syncSoon(path string) {
	l.unsynced[path] = true
	if l.timer == nil {
		l.timer = time.AfterFunc(syncDelay, l.sync)
	}
}

func (l *Log) sync() {
	l.syncing.Lock()
	defer l.syncing.Unlock()
	l.mu.Lock()
	paths := l.unsynced
	if l.timer != nil {
		l.timer.Stop()
	}
	l.unsynced, l.timer = map[string]bool{}, nil
	l.mu.Unlock()
	for path := range paths {
		file, err := os.Open(path)
		if err == nil {
			err = errors.Join(file.Sync(), file.Close())
		}
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			l.logger.Warn("syncing an audit trail failed", "error", err)
		}
	}
}

// Close syncs what was added. Later events are dropped.
func (l *Log) Close() {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	l.sync()
}
