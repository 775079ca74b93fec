package api

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"harness/fs"
	"harness/fs/ninep"
	"harness/mountd/internal/livefile"
	"harness/mountd/wire"
)

// onPath has a handler's errors name the path, which a guest's errno does not.
func onPath(serve func(*request) error) func(*request) error {
	return func(q *request) error {
		if err := serve(q); err != nil {
			return fmt.Errorf("path %.200q: %w", q.filePath(), err)
		}
		return nil
	}
}

func (q *request) filePath() string { return "/" + strings.TrimLeft(q.r.PathValue("path"), "/") }

func (q *request) findPlace(follow bool) (*livefile.Place, error) {
	return livefile.Find(q.context(), ninep.Root(q.sandbox.Files), q.filePath(), follow)
}

func entityTag(sum string) string { return `"` + sum + `"` }

func getFile(q *request) error {
	place, err := q.findPlace(true)
	if err != nil {
		return err
	}
	if place.Attr.Type() == syscall.S_IFDIR {
		return q.inBulk(func() error { return q.sendListing(place) })
	}
	file, err := place.Open(q.context())
	if err != nil {
		return err
	}
	defer file.Close()
	if err := q.checkIfMatch(true, file.Sum); err != nil {
		return err
	}
	header := q.w.Header()
	header["ETag"] = []string{entityTag(file.Sum)}
	if q.lists("If-None-Match", file.Sum) {
		q.w.WriteHeader(http.StatusNotModified)
		return nil
	}
	header.Set("Content-Type", anyBytes)
	header.Set("Content-Length", strconv.FormatInt(file.Size, 10))
	if q.r.Method != http.MethodHead {
		_, err = file.CopyTo(q.context(), q.w)
	}
	return err
}

func (q *request) sendListing(place *livefile.Place) error {
	entries, err := place.List(q.context())
	if err != nil {
		return err
	}
	slices.SortFunc(entries, func(a, b fs.Entry) int { return strings.Compare(a.Name, b.Name) })
	sendJSON(q.w, http.StatusOK, describeAll(entries, func(entry fs.Entry) wire.Entry {
		kind := "other"
		switch entry.Type {
		case syscall.S_IFREG:
			kind = "file"
		case syscall.S_IFDIR:
			kind = "folder"
		case syscall.S_IFLNK:
			kind = "link"
		}
		return wire.Entry{Name: entry.Name, Type: kind}
	}))
	return nil
}

// putFile takes the sandbox's turn only once the body is in, so a slow client
// holds up no other.
func putFile(q *request) error {
	place, err := q.findReplaceable()
	if err != nil {
		return err
	}
	draft, err := place.Draft(q.context(), q.r.Body)
	if err != nil {
		return err
	}
	defer draft.Discard(q.context())
	release, err := q.fileTurns.take(q.context(), q.sandbox.ID())
	if err != nil {
		return err
	}
	defer release()
	if place, err = q.findReplaceable(); err != nil {
		return err
	}
	if err := q.checkConditions(place); err != nil {
		return err
	}
	if err := draft.Publish(q.context(), place); err != nil {
		return err
	}
	status := http.StatusCreated
	if place.Exists() {
		status = http.StatusOK
	}
	q.w.Header()["ETag"] = []string{entityTag(draft.Sum)}
	sendJSON(q.w, status, wire.File{Path: q.filePath(), Size: draft.Size, ETag: entityTag(draft.Sum)})
	return nil
}

func (q *request) findReplaceable() (*livefile.Place, error) {
	if strings.HasSuffix(q.filePath(), "/") {
		return nil, syscall.EISDIR
	}
	place, err := q.findPlace(true)
	if err == nil && place.Exists() {
		err = place.CheckRegular()
	}
	return place, err
}

func deleteFile(q *request) error {
	release, err := q.fileTurns.take(q.context(), q.sandbox.ID())
	if err != nil {
		return err
	}
	defer release()
	if q.conditional() {
		// The tag is that of what GET reads, even though a link itself is removed.
		target, err := q.findPlace(true)
		if err == nil {
			err = q.checkConditions(target)
		}
		if err != nil {
			return err
		}
	}
	place, err := q.findPlace(false)
	if err == nil {
		err = place.Remove(q.context())
	}
	if err == nil {
		sendJSON(q.w, http.StatusOK, wire.Done{OK: true})
	}
	return err
}
