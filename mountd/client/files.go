package client

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/wire"
)

// A File is what is at a path in a guest.
type File struct {
	Content  []byte
	ETag     string // stands for the content
	IsFolder bool
	Names    []string // in a folder; those of folders end in a slash
}

func filePath(sandbox, path string) string {
	steps := strings.Split(strings.TrimLeft(path, "/"), "/")
	for i, step := range steps {
		steps[i] = segment(step)
	}
	return sandboxPath(sandbox, "/files/"+strings.Join(steps, "/"))
}

// ReadFile reads a file or a folder of a guest. One of more than limit bytes is EFBIG.
func (c *Client) ReadFile(ctx context.Context, sandbox, path string, limit int64) (File, error) {
	response, err := c.send(ctx, http.MethodGet, filePath(sandbox, path), "", nil)
	if err != nil {
		return File{}, err
	}
	defer response.Body.Close()
	content, err := io.ReadAll(io.LimitReader(response.Body, limit+1))
	switch {
	case err != nil:
		return File{}, c.unreachable(err)
	case int64(len(content)) > limit:
		return File{}, fs.Errorf(syscall.EFBIG, "%.200q is over the limit of %d bytes; read a part of it with a command", path, limit)
	case !strings.HasPrefix(response.Header.Get("Content-Type"), "application/json"):
		return File{Content: content, ETag: response.Header.Get("ETag")}, nil
	}
	var entries []wire.Entry
	folder, err := File{IsFolder: true}, json.Unmarshal(content, &entries)
	for _, entry := range entries {
		if entry.Type == "folder" {
			entry.Name += "/"
		}
		folder.Names = append(folder.Names, entry.Name)
	}
	return folder, err
}

// WriteFile replaces a guest's file that has the given ETag or, with none, makes
// one that is not there. Any other is ESTALE. It returns the new ETag.
func (c *Client) WriteFile(ctx context.Context, sandbox, path string, content []byte, etag string) (string, error) {
	condition := http.Header{"If-Match": {etag}}
	if etag == "" {
		condition = http.Header{"If-None-Match": {"*"}}
	}
	response, err := c.sendWith(ctx, http.MethodPut, filePath(sandbox, path), condition, bytes.NewReader(content))
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	return response.Header.Get("ETag"), nil
}

// RemoveFile removes a guest's file, link or empty folder.
func (c *Client) RemoveFile(ctx context.Context, sandbox, path string) error {
	return c.tell(ctx, http.MethodDelete, filePath(sandbox, path), nil)
}

// CommitFiles connects to a 9P server of a commit's files, until ctx ends.
func (c *Client) CommitFiles(ctx context.Context, sandbox, ref string) (net.Conn, error) {
	return c.dialConn(ctx, sandboxPath(sandbox, "/9p?ref="+url.QueryEscape(ref)))
}
