package envd

import (
	"crypto/rand"
	"errors"
	"path"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"harness/fs"
	"harness/guest"
	"harness/mountd/internal/ops"
)

type watchRequest struct {
	Path         string `json:"path"`
	Recursive    bool   `json:"recursive"`
	IncludeEntry bool   `json:"includeEntry"`
}

type change struct {
	Name  string `json:"name"`
	Type  string `json:"type"`
	Entry *entry `json:"entry,omitempty"`
}

// A watcher is a watch as its client asked for it.
type watcher struct {
	*ops.Watch
	withEntries bool
}

// begin ends an abandoned watcher only if that is in the way, so that a slow client loses nothing for no gain.
func (ws *watchers) begin(r rpc, in *watchRequest) (watcher, error) {
	for {
		watch, err := ask(r, ops.WatchFolder{OnEntry: r.at(in.Path), Recursive: in.Recursive})
		if !errors.Is(err, ops.ErrTooManyWatches) || !ws.endAbandoned(r.Sandbox.ID()) {
			return watcher{watch, in.IncludeEntry}, err
		}
	}
}

// describe gives a change an entry only if its file is still there.
func (w watcher) describe(r rpc, heard guest.Change) change {
	described, isThere := change{Name: heard.Name}, true
	switch heard.Kind {
	case guest.Created:
		described.Type = "EVENT_TYPE_CREATE"
	case guest.Written:
		described.Type = "EVENT_TYPE_WRITE"
	case guest.AttrChanged:
		described.Type = "EVENT_TYPE_CHMOD"
	case guest.Removed:
		described.Type, isThere = "EVENT_TYPE_REMOVE", false
	case guest.MovedAway:
		described.Type, isThere = "EVENT_TYPE_RENAME", false
	}
	if w.withEntries && isThere {
		found, _ := stat(r, &pathRequest{path.Join(w.Path, heard.Name)})
		described.Entry = found.Entry
	}
	return described
}

// A watchMessage has one of its fields.
type watchMessage struct {
	Start      *empty  `json:"start,omitempty"`
	Filesystem *change `json:"filesystem,omitempty"`
	Keepalive  *empty  `json:"keepalive,omitempty"`
}

func (ws *watchers) stream(r rpc, in *watchRequest, send func(*watchMessage) error) error {
	w, err := ws.begin(r, in)
	if err != nil {
		return err
	}
	defer w.Close()
	for err = send(&watchMessage{Start: &empty{}}); err == nil; {
		var changes []guest.Change
		if changes, err = within(r.ctx, keepaliveEvery, w.Next); errors.Is(err, errQuiet) {
			err = send(&watchMessage{Keepalive: &empty{}})
		}
		for _, heard := range changes {
			if err := send(&watchMessage{Filesystem: new(w.describe(r, heard))}); err != nil {
				return err
			}
		}
	}
	return err
}

// watchers are those that clients poll. The zero value is ready to use.
type watchers struct {
	open sync.Map // a sandbox's ID and the watcher's → *polled
}

// abandonedAfter is how long a watcher keeps its place without a poll. A client that dies removes none.
const abandonedAfter = time.Minute

type polled struct {
	watcher
	sandbox string
	asked   atomic.Pointer[time.Time] // when it was made or last polled
	stop    func()
}

type watcherName struct {
	ID string `json:"watcherId"`
}

func (n watcherName) key(r rpc) string { return r.Sandbox.ID() + " " + n.ID }

func (ws *watchers) create(r rpc, in *watchRequest) (watcherName, error) {
	w, err := ws.begin(r, in)
	if err != nil {
		return watcherName{}, err
	}
	name := watcherName{rand.Text()}
	key := name.key(r)
	stopped := make(chan struct{})
	kept := &polled{watcher: w, sandbox: r.Sandbox.ID(), stop: func() {
		close(stopped)
		w.Close()
	}}
	kept.asked.Store(new(time.Now()))
	ws.open.Store(key, kept)
	go func() {
		select {
		case <-stopped:
		case <-w.Lost():
		}
		ws.end(key)
	}()
	return name, nil
}

func (ws *watchers) end(key any) {
	if found, ok := ws.open.LoadAndDelete(key); ok {
		found.(*polled).stop()
	}
}

// endAbandoned ends the one of a sandbox's abandoned watchers that was polled longest ago, if it has any.
func (ws *watchers) endAbandoned(sandbox string) bool {
	var oldest any
	since := time.Now().Add(-abandonedAfter)
	for key, value := range ws.open.Range {
		w := value.(*polled)
		if asked := *w.asked.Load(); w.sandbox == sandbox && asked.Before(since) {
			oldest, since = key, asked
		}
	}
	ws.end(oldest)
	return oldest != nil
}

func (ws *watchers) find(r rpc, name *watcherName) (*polled, error) {
	if err := r.Caller.Check(r.Ops.Access(ops.WatchFolder{})); err != nil {
		return nil, err
	}
	found, ok := ws.open.Load(name.key(r))
	if !ok {
		return nil, fs.Errorf(syscall.ENOENT, "there is no watcher %.80q; a watch ends with a checkout, a stop or the daemon, or makes way for another if nobody polls it, so begin a new one", name.ID)
	}
	return found.(*polled), nil
}

type changeList struct {
	Events []change `json:"events,omitempty"`
}

func (ws *watchers) events(r rpc, name *watcherName) (list changeList, err error) {
	found, err := ws.find(r, name)
	if err != nil {
		return list, err
	}
	found.asked.Store(new(time.Now()))
	w := found.watcher
	changes, err := w.Poll(r.ctx)
	// Entries are optional, and the changes would be lost if the call ran out of time.
	const entryTime = 5 * time.Second
	began := time.Now()
	for _, heard := range changes {
		w.withEntries = w.withEntries && time.Since(began) < entryTime
		list.Events = append(list.Events, w.describe(r, heard))
	}
	return list, err
}

func (ws *watchers) remove(r rpc, name *watcherName) (empty, error) {
	_, err := ws.find(r, name)
	if err == nil {
		ws.end(name.key(r))
	}
	return empty{}, err
}

func (ws *watchers) closeAll() {
	for key := range ws.open.Range {
		ws.end(key)
	}
}
