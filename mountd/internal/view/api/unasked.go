package api

import (
	"bytes"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strings"
	"syscall"

	"harness/fs"
)

// lenient routes take what they do not know: their clients were written for
// another server, or talk to a program in the guest.
func (t route) lenient() bool {
	return strings.Contains(t.pattern, " /api/") || strings.Contains(t.pattern, " /v1/") || strings.Contains(t.pattern, "/port/{port}/")
}

// refuseUnasked refuses a parameter or a body that the route would not read. It
// may be a dry_run or a read_only, without which the call does more than was meant.
func (q *request) refuseUnasked() error {
	if q.route.lenient() {
		return nil
	}
	if err := q.checkQuery(); err != nil || q.route.in != nil || q.route.upload != "" || q.route.rawBody {
		return err
	}
	return q.checkNoBody()
}

func (q *request) checkQuery() error {
	query, err := url.ParseQuery(q.r.URL.RawQuery)
	if err != nil {
		return fs.Errorf(syscall.EINVAL, "the query is malformed: %.120s", err)
	}
	known := q.route.parameters()
	for _, name := range slices.Sorted(maps.Keys(query)) {
		switch {
		case slices.Contains(known, name):
		case len(known) > 0:
			return fs.Errorf(syscall.EINVAL, "unknown query parameter %.40q; this route takes %s", name, strings.Join(known, ", "))
		case q.route.in != nil:
			return fs.Errorf(syscall.EINVAL, "unknown query parameter %.40q; this route takes none, but a JSON body with %s", name, fieldNames(q.route.in))
		default:
			return fs.Errorf(syscall.EINVAL, "unknown query parameter %.40q; this route takes none", name)
		}
	}
	return nil
}

// checkNoBody lets {} and null pass, which many clients send for nothing.
func (q *request) checkNoBody() error {
	text, err := q.readBody()
	if err != nil || len(bytes.TrimSpace(text)) == 0 {
		return err
	}
	var fields map[string]json.RawMessage
	if json.Unmarshal(text, &fields) != nil {
		return fs.Errorf(syscall.EINVAL, "this route takes no body")
	}
	if len(fields) == 0 {
		return nil
	}
	name := slices.Min(slices.Collect(maps.Keys(fields)))
	if slices.Contains(q.route.parameters(), name) {
		return fs.Errorf(syscall.EINVAL, "this route takes no body; %s goes in the query, as ?%[1]s=", name)
	}
	return fs.Errorf(syscall.EINVAL, "unknown field %.40q; this route takes no body", name)
}

func (t route) parameters() (names []string) {
	for _, p := range t.query {
		names = append(names, p.name)
	}
	return names
}
