package e2b

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"harness/fs"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/view/e2b/call"
	"harness/mountd/wire"
)

// list shows only the sandboxes that were made through this view, and their forks.
// Many programs kill all that they list.
func list(c *call.Call) error {
	boxes, err := filtered(c, c.R.URL.Query())
	if err != nil {
		return err
	}
	return sendPage(c, boxes, func(box wire.Sandbox) string { return placeOf(box.CreatedAt, box.ID) }, listingOf)
}

// listRunning is the older list, which has no pages.
func listRunning(c *call.Call) error {
	boxes, err := filtered(c, url.Values{"state": {running}, "metadata": c.R.URL.Query()["metadata"]})
	if err != nil {
		return err
	}
	listings := []listing{}
	for _, box := range boxes {
		listings = append(listings, listingOf(box))
	}
	return c.Send(http.StatusOK, listings)
}

func filtered(c *call.Call, query url.Values) ([]wire.Sandbox, error) {
	metadata, err := parseMetadata(query.Get("metadata"))
	if err != nil {
		return nil, err
	}
	states := strings.FieldsFunc(strings.Join(query["state"], ","), func(r rune) bool { return r == ',' })
	if slices.ContainsFunc(states, func(state string) bool { return state != running && state != paused }) {
		return nil, fs.Errorf(syscall.EINVAL, "state is %.80q; give running, paused or both", strings.Join(states, ","))
	}
	var since time.Time
	if text := query.Get("startedAfter"); text != "" && since.UnmarshalText([]byte(text)) != nil {
		return nil, fs.Errorf(syscall.EINVAL, "startedAfter is %.80q; give a time such as 2026-03-01T09:00:00Z", text)
	}
	template := query.Get("template")
	boxes, err := call.Ask(c, ops.Sandboxes{Labels: []string{templateLabel}})
	return slices.DeleteFunc(boxes, func(box wire.Sandbox) bool {
		for key, value := range metadata {
			if !has(box, key) || box.Labels[key] != value {
				return true
			}
		}
		return len(states) > 0 && !slices.Contains(states, stateOf(box)) || startOf(box).Before(since) || template != "" && template != templateOf(box)
	}), err
}

// parseMetadata reads a query string within a query string, whose keys and values the SDKs escape once more.
func parseMetadata(text string) (map[string]string, error) {
	pairs, err := url.ParseQuery(text)
	metadata := map[string]string{}
	for escaped := range pairs {
		key, keyErr := url.PathUnescape(escaped)
		value, valueErr := url.PathUnescape(pairs.Get(escaped))
		metadata[key], err = value, cmp.Or(err, keyErr, valueErr)
	}
	if err != nil {
		return nil, fs.Errorf(syscall.EINVAL, "metadata is not KEY=VALUE&…, with each escaped: %w", err)
	}
	return metadata, nil
}

// placeOf returns text that sorts by time. It is also a page's token, so that
// pages hold while things come and go.
func placeOf(made time.Time, id string) string { return fmt.Sprintf("%020d-%s", made.UnixNano(), id) }

const usualPage = 100

// sendPage answers with the page that the query asks for, newest first unless it says order=asc.
func sendPage[Item, Shown any](c *call.Call, items []Item, place func(Item) string, show func(Item) Shown) error {
	query := c.R.URL.Query()
	limit, err := strconv.Atoi(cmp.Or(query.Get("limit"), strconv.Itoa(usualPage)))
	if err != nil || limit < 1 {
		return fs.Errorf(syscall.EINVAL, "limit is %.40q; give a number from 1", query.Get("limit"))
	}
	direction := map[string]int{"": -1, "desc": -1, "asc": 1}[query.Get("order")]
	if direction == 0 {
		return fs.Errorf(syscall.EINVAL, "order is %.40q; give asc or desc", query.Get("order"))
	}
	if last := query.Get("nextToken"); last != "" {
		items = slices.DeleteFunc(items, func(item Item) bool { return direction*strings.Compare(place(item), last) <= 0 })
	}
	slices.SortFunc(items, func(a, b Item) int { return direction * strings.Compare(place(a), place(b)) })
	if len(items) > limit {
		items = items[:limit]
		c.W.Header().Set("X-Next-Token", place(items[limit-1]))
	}
	page := []Shown{}
	for _, item := range items {
		page = append(page, show(item))
	}
	return c.Send(http.StatusOK, page)
}
