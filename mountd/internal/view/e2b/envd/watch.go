package envd

import (
	"context"
	"crypto/rand"
	"errors"
	"path"
	"sync"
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

func (in *watchRequest) begin(r rpc) (watcher, error) {
	watch, err := ask(r, ops.WatchFolder{OnEntry: r.at(in.Path), Recursive: in.Recursive})
	return watcher{watch, in.IncludeEntry}, err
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

func watchDir(r rpc, in *watchRequest, send func(*watchMessage) error) error {
	w, err := in.begin(r)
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
	open sync.Map // a sandbox's ID and the watcher's → polled
}

type polled struct {
	watcher
	stop context.CancelFunc
}

type watcherName struct {
	ID string `json:"watcherId"`
}

func (n watcherName) key(r rpc) string { return r.Sandbox.ID() + " " + n.ID }

func (ws *watchers) create(r rpc, in *watchRequest) (watcherName, error) {
	w, err := in.begin(r)
	if err != nil {
		return watcherName{}, err
	}
	name := watcherName{rand.Text()}
	key := name.key(r)
	ctx, stop := context.WithCancel(context.Background())
	ws.open.Store(key, polled{w, stop})
	go func() {
		select {
		case <-ctx.Done():
		case <-w.Lost():
		}
		ws.end(key)
	}()
	return name, nil
}

func (ws *watchers) end(key any) {
	if found, ok := ws.open.LoadAndDelete(key); ok {
		found.(polled).stop()
		found.(polled).Close()
	}
}

func (ws *watchers) find(r rpc, name *watcherName) (polled, error) {
	if err := r.Caller.Check(r.Ops.Access(ops.WatchFolder{})); err != nil {
		return polled{}, err
	}
	found, ok := ws.open.Load(name.key(r))
	if !ok {
		return polled{}, fs.Errorf(syscall.ENOENT, "there is no watcher %.80q; a watch ends with a checkout, a stop or the daemon, so begin a new one", name.ID)
	}
	return found.(polled), nil
}

type changeList struct {
	Events []change `json:"events,omitempty"`
}

func (ws *watchers) events(r rpc, name *watcherName) (list changeList, err error) {
	w, err := ws.find(r, name)
	if err != nil {
		return list, err
	}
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
