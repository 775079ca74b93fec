package client

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"syscall"

	"harness/fs"
	"harness/mountd/wire"
)

// Conversation hands a session's events so far to use.
func (c *Client) Conversation(ctx context.Context, sandbox, session string, use func(wire.Event) error) error {
	response, err := c.send(ctx, http.MethodGet, sessionPath(sandbox, session)+"/events", "", nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = readEvents(response.Body, "", use)
	return err
}

// Prompt runs a turn, and hands its events to use as they come. The turn goes on if ctx ends.
func (c *Client) Prompt(ctx context.Context, sandbox string, prompt wire.Prompt, use func(wire.Event) error) error {
	prompt.Stream = nil
	text, err := json.Marshal(prompt)
	if err != nil {
		return err
	}
	response, err := c.send(ctx, http.MethodPost, workspacePath(sandbox)+"/prompt", "application/json", bytes.NewReader(text))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	done, err := readEvents(response.Body, "data: ", use)
	if err == nil && !done {
		return fs.Errorf(syscall.EPIPE, "the daemon hung up during the turn, which goes on when it is back")
	}
	return err
}

// Events hands the events of all of a sandbox's sessions to use, from the one after
// a sequence on and as they come, until ctx ends or the sandbox is removed.
func (c *Client) Events(ctx context.Context, sandbox string, after int64, use func(wire.Event) error) error {
	response, err := c.sendWith(ctx, http.MethodGet, workspacePath(sandbox)+"/events", http.Header{"Last-Event-Id": {strconv.FormatInt(after, 10)}}, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = readEvents(response.Body, "data: ", use)
	return err
}

// readEvents takes the lines that have the prefix, until one is [DONE].
func readEvents(body io.Reader, prefix string, use func(wire.Event) error) (done bool, err error) {
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, 64<<20)
	for lines.Scan() {
		data, ok := bytes.CutPrefix(lines.Bytes(), []byte(prefix))
		if !ok {
			continue
		}
		if string(data) == "[DONE]" {
			return true, nil
		}
		var event wire.Event
		if err := json.Unmarshal(data, &event); err != nil {
			return false, fs.Errorf(syscall.EPROTO, "the daemon sent an event that cannot be read: %w", err)
		}
		if err := use(event); err != nil {
			return false, err
		}
	}
	return false, lines.Err()
}
