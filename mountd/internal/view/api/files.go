package api

import (
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/livefile"
	"harness/mountd/internal/ops"
	"harness/mountd/wire"
)

func fileRoutes() []route {
	const file = "/sandboxes/{id}/files/{path...}"
	path, ref := parameter{"path", "a file or a folder in the guest"}, parameter{"ref", "the commit to read"}
	user := parameter{"user", "who owns what is made, if not the sandbox's user"}
	relative := parameter{"relative", "true to start the path where commands start, and not at /"}
	return []route{
		{"GET " + file, "Read a file, or list a folder as JSON", asksThen(ops.ReadFile{}, working(getFile)).sending(anyBytes).with(relative).around(namePath)},
		{"PUT " + file, "Replace a file, or make it (201)",
			asksThen(ops.WriteFile{}, working(putFile)).receiving(anyBytes).giving(reflect.TypeFor[wire.File]()).with(user, relative).around(namePath)},
		{"DELETE " + file, "Remove a file or an empty folder", asksThen(ops.RemoveFile{}, working(deleteFile)).giving(reflect.TypeFor[wire.Done]()).with(relative).around(namePath)},
		{"GET /sandboxes/{id}/archive", "Get files as a tar archive", asksThen(ops.Download{}, sendArchive).sending(tarFile).with(path, ref).inBulk()},
		{"PUT /sandboxes/{id}/archive", "Unpack a tar archive", asksThen(ops.Upload{}, receiveArchive).receiving(tarFile).answering(http.StatusNoContent).with(
			path, user, parameter{"ref", "refused: a commit never changes"})},
		{"GET /sandboxes/{id}/9p", "Read a commit's files by 9P over a WebSocket", asksThen(ops.CommitFiles{}, serveCommitFiles).upgrading().with(ref)},
	}
}

func working(serve func(*request, ops.Finder) error) func(*request, ops.FileWork) error {
	return func(q *request, work ops.FileWork) error {
		return work(func(find ops.Finder) error { return serve(q, find) })
	}
}

// namePath has a handler's errors name the path, which a guest's errno does not.
func namePath(q *request, serve func() error) error {
	if err := serve(); err != nil {
		return fmt.Errorf("path %.200q: %w", q.filePath(), err)
	}
	return nil
}

func (q *request) filePath() string {
	if relative, _ := strconv.ParseBool(q.r.URL.Query().Get("relative")); relative {
		return "./" + q.r.PathValue("path")
	}
	return "/" + strings.TrimLeft(q.r.PathValue("path"), "/")
}

func entityTag(sum string) string { return `"` + sum + `"` }

func getFile(q *request, find ops.Finder) error {
	place, err := find(true)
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
	listing := make([]wire.Entry, len(entries))
	for i, entry := range entries {
		kind := "other"
		switch entry.Type {
		case syscall.S_IFREG:
			kind = "file"
		case syscall.S_IFDIR:
			kind = "folder"
		case syscall.S_IFLNK:
			kind = "link"
		}
		listing[i] = wire.Entry{Name: entry.Name, Type: kind}
	}
	return q.send(listing)
}

// putFile locks the sandbox's files only once the body is in, so a slow client
// holds up no other.
func putFile(q *request, find ops.Finder) error {
	place, err := q.findReplaceable(find)
	if err != nil {
		return err
	}
	draft, err := place.Draft(q.context(), q.r.Body)
	if err != nil {
		return err
	}
	defer draft.Discard(q.context())
	release, err := q.fileLocks.Take(q.context(), q.sandbox.ID())
	if err != nil {
		return err
	}
	defer release()
	if place, err = q.findReplaceable(find); err != nil {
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

func (q *request) findReplaceable(find ops.Finder) (*livefile.Place, error) {
	if strings.HasSuffix(q.filePath(), "/") {
		return nil, syscall.EISDIR
	}
	place, err := find(true)
	if err == nil && place.Exists() {
		err = place.CheckRegular()
	}
	return place, err
}

func deleteFile(q *request, find ops.Finder) error {
	release, err := q.fileLocks.Take(q.context(), q.sandbox.ID())
	if err != nil {
		return err
	}
	defer release()
	if q.conditional() {
		// The tag is that of what GET reads, even though a link itself is removed.
		target, err := find(true)
		if err == nil {
			err = q.checkConditions(target)
		}
		if err != nil {
			return err
		}
	}
	place, err := find(false)
	if err == nil {
		err = place.Remove(q.context())
	}
	if err == nil {
		sendJSON(q.w, http.StatusOK, wire.Done{OK: true})
	}
	return err
}
