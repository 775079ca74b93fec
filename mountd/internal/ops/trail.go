package ops

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/feature/trail"
	"harness/mountd/wire"
)

// No guest may read a trail, not even its own.
func trailRows() []Operation { return []Operation{row(Trail{}, Inspecting)} }

// Trail gives the audit trail of a sandbox, which may have been removed, or else the daemon's.
type Trail struct {
	Global
	Name  string `json:"name"`            // or ID; empty for the daemon's
	After string `json:"after,omitempty"` // the ID of the last event that the caller has
}

// A Follower gives a trail's events since its last call, oldest first, and a
// channel that is closed when there may be more. It is for one goroutine.
type Follower func() (events []wire.TrailEvent, changed <-chan struct{}, err error)

func (r Trail) run(c *call) (Follower, error) {
	id, err := r.find(c)
	if err != nil {
		return nil, err
	}
	after, err := strconv.ParseInt(cmp.Or(r.After, "0"), 10, 64)
	if err != nil || after < 0 {
		return nil, fs.Errorf(syscall.EINVAL, "after or Last-Event-ID is %.40q; give the id of the last event that you got", r.After)
	}
	reader := c.features.Trail.Follow(id)
	return func() ([]wire.TrailEvent, <-chan struct{}, error) {
		events, changed, err := reader.Next()
		events = slices.DeleteFunc(events, func(event wire.TrailEvent) bool {
			return event.ID <= after || !c.caller.Rights.Covers(event.Sandbox)
		})
		if !c.caller.unlimited() {
			events = describeAll(events, c.narrow)
		}
		return events, changed, err
	}, nil
}

func (r Trail) find(c *call) (id string, err error) {
	if r.Name == "" {
		return trail.Daemon, c.caller.checkUnlimited("the daemon's trail")
	}
	s, err := c.find(On{Sandbox: r.Name})
	if err == nil {
		return s.ID(), nil
	}
	// A token for named sandboxes gets no removed one's: the name may have been somebody else's then.
	if !c.caller.seesAll() {
		return "", err
	}
	if id, found := c.features.Trail.Find(r.Name); found {
		return id, nil
	}
	return "", fs.Errorf(syscall.ENOENT, "there is no sandbox %.80q, and no trail of a removed one; check the name", r.Name)
}

// openActions are those whose facts name no other sandbox, and nothing of the host's.
const openActions = `job-start job-end commits-added commits-dropped automatic-commit branch-moved head-moved commit commit-failed crash boot resume resumed pause paused
	write-file remove-file upload make-job kill-job remove-job removed restored expired lost`

// narrow leaves of an event what a limited caller could learn in other ways, and who did what.
func (c *call) narrow(event wire.TrailEvent) wire.TrailEvent {
	if !isListed(openActions, event.Action) {
		event.Facts = nil
	}
	if kind, which, _ := strings.Cut(event.Who, ":"); event.Who != c.who(c.caller) && (kind != "guest" || !c.caller.Rights.Covers(which)) {
		event.Who = kind
	}
	return event
}
