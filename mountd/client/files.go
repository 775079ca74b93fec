package client

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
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
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, c.base+filePath(sandbox, path), bytes.NewReader(content))
	if err != nil {
		return "", err
	}
	if request.Header = c.header(); etag == "" {
		request.Header.Set("If-None-Match", "*")
	} else {
		request.Header.Set("If-Match", etag)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return "", c.unreachable(err)
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return "", refusal(response)
	}
	return response.Header.Get("ETag"), nil
}
