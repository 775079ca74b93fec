package e2b

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"syscall"
	"time"

	"harness/fs"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/view/e2b/call"
	"harness/mountd/wire"
)

// A timeout is a ttl. A paused sandbox never times out, so while it is paused its
// on_ttl is pause, whatever its label says is to happen once it runs again.

const usualTimeout = 5 * time.Minute

type seconds int32

// or returns the timeout as a ttl, of which the shortest is a second.
func (s *seconds) or(usual time.Duration) (time.Duration, error) {
	if s == nil {
		return usual, nil
	}
	if *s < 0 {
		return 0, fs.Errorf(syscall.EINVAL, "the timeout is %d; give a number of seconds from now", *s)
	}
	return time.Duration(max(*s, 1)) * time.Second, nil
}

func onTTLOf(box wire.Sandbox) string {
	if has(box, onTimeoutLabel) {
		return "pause"
	}
	return "remove"
}

// set finishes even if the client leaves, as it may be the second of two steps.
func set(c *call.Call, box wire.Sandbox, keys wire.Keys) error {
	if len(keys) == 0 {
		return nil
	}
	_, err := ops.Ask(context.WithoutCancel(c.R.Context()), c.Do(), ops.Set{On: on(box), Set: wire.Set{Keys: keys}})
	return err
}

func on(box wire.Sandbox) ops.On { return ops.On{Sandbox: box.ID} }

// find reads a body of options, and describes the sandbox that the path names.
func find(c *call.Call, body any) (wire.Sandbox, error) {
	if err := readOptions(c, body); err != nil {
		return wire.Sandbox{}, err
	}
	return call.Ask(c, ops.Sandbox{On: named(c)})
}

// inTurn runs a route that acts on what it has seen of a sandbox, one at a time.
// Else two clients that find it paused might both boot it.
func (s *Server) inTurn(serve func(*call.Call) error) func(*call.Call) error {
	return func(c *call.Call) error {
		box, err := call.Ask(c, ops.Sandbox{On: named(c)})
		if err != nil {
			return err
		}
		// A client that stalls in its body must not keep others from renewing the timeout.
		var body json.RawMessage
		if err := c.Read(&body); err != nil {
			return err
		}
		c.R.Body = io.NopCloser(bytes.NewReader(body))
		release, err := s.turns.Take(c.R.Context(), box.ID)
		if err != nil {
			return err
		}
		defer release()
		return serve(c)
	}
}

func setTimeout(c *call.Call) error {
	var body struct {
		Timeout *seconds `json:"timeout"`
	}
	box, err := find(c, &body)
	if err != nil {
		return err
	}
	if body.Timeout == nil {
		return fs.Errorf(syscall.EINVAL, "timeout is missing; give a number of seconds from now")
	}
	ttl, err := body.Timeout.or(0)
	if err != nil {
		return err
	}
	keys := wire.Keys{"ttl": {ttl.String()}}
	if isPaused(box) {
		keys.Add("on_ttl", "pause")
	}
	return noContent(c, set(c, box, keys))
}

func refresh(c *call.Call) error {
	var body struct {
		Duration *seconds `json:"duration"`
	}
	box, err := find(c, &body)
	if err != nil {
		return err
	}
	ttl, err := body.Duration.or(usualTimeout)
	if err != nil {
		return err
	}
	return noContent(c, extend(c, box, ttl))
}

func noContent(c *call.Call, err error) error {
	if err != nil {
		return err
	}
	return c.Send(http.StatusNoContent, nil)
}

// extend never shortens a timeout, and so gives none to a sandbox that has none.
func extend(c *call.Call, box wire.Sandbox, ttl time.Duration) error {
	if box.ExpiresAt.IsZero() || time.Until(box.ExpiresAt) >= ttl {
		return nil
	}
	return set(c, box, wire.Keys{"ttl": {ttl.String()}})
}

func pause(c *call.Call) error {
	var body struct {
		Memory  *bool `json:"memory"`
		Healthy bool  `json:"requireHealthyGuest"`
	}
	box, err := find(c, &body)
	switch {
	case err != nil:
		return err
	case isPaused(box):
		return fs.Errorf(syscall.EBUSY, "sandbox %s is paused already", box.ID)
	case body.Healthy && box.Error != "":
		return fs.Errorf(syscall.EAGAIN, "sandbox %s was not paused, as its guest is not healthy: %s", box.ID, box.Error)
	}
	keys, undo := wire.Keys{}, wire.Keys{}
	if box.OnTTL == "remove" {
		keys.Add("on_ttl", "pause")
		undo.Add("on_ttl", "remove")
	}
	if box.Labels[onTimeoutLabel] == onTimeoutStop {
		keys.Add("label", keptMemoryLabel+"=on")
		undo.Add("label", keptMemoryLabel+"-")
	}
	if err := set(c, box, keys); err != nil {
		return err
	}
	var halt ops.Typed[wire.Sandbox] = ops.Pause{On: on(box)}
	if !isNotFalse(body.Memory) {
		halt = ops.Stop{On: on(box)}
	}
	if _, err := call.Ask(c, halt); err != nil {
		// 409 would tell the SDK that it is paused.
		if call.Status(err) == http.StatusConflict {
			err = call.WithStatus(http.StatusServiceUnavailable, err)
		}
		_ = set(c, box, undo) // at worst its timeout pauses it
		return err
	}
	return c.Send(http.StatusNoContent, nil)
}

type connection struct {
	Timeout *seconds `json:"timeout"`
	Memory  *bool    `json:"memory"`
	size
	AutoPause bool `json:"autoPause"` // E2B no longer heeds it here
}

func connect(c *call.Call) error { return connectWith(c, http.StatusOK) }
func resume(c *call.Call) error  { return connectWith(c, http.StatusCreated) }

func connectWith(c *call.Call, status int) error {
	var body connection
	box, err := find(c, &body)
	if err != nil {
		return err
	}
	ttl, err := body.Timeout.or(usualTimeout)
	switch {
	case err != nil:
	case isPaused(box):
		err = wake(c, box, ttl, body)
	case body.size != size{}:
		err = fs.Errorf(syscall.EBUSY, "sandbox %s is running, and gets another size only when it resumes; pause it first", box.ID)
	case !c.Key.ReadOnly:
		err = extend(c, box, ttl)
	}
	if err != nil {
		return err
	}
	return c.Send(status, accessOf(c, box))
}

// wake resumes a paused sandbox with a new timeout. One that harness made keeps its own ttl, or none.
func wake(c *call.Call, box wire.Sandbox, ttl time.Duration, how connection) error {
	before, after := wire.Keys{}, wire.Keys{}
	how.addTo(before)
	if !losesMemory(box) && isNotFalse(how.Memory) && len(before) > 0 {
		return call.Lacks("another size for a sandbox that keeps its memory; resume it without")
	}
	if has(box, templateLabel) {
		// Only once it runs may its timeout remove it, or a failure to wake would.
		before["ttl"], before["on_ttl"] = []string{ttl.String()}, []string{"pause"}
		after["on_ttl"], after["label"] = []string{onTTLOf(box)}, []string{keptMemoryLabel + "-"}
	}
	if box.State != stopped && (losesMemory(box) || !isNotFalse(how.Memory)) {
		if _, err := call.Ask(c, ops.Stop{On: on(box)}); err != nil {
			return err
		}
	}
	if err := set(c, box, before); err != nil {
		return err
	}
	if _, err := call.Ask(c, ops.Start{On: on(box)}); err != nil {
		return err
	}
	return set(c, box, after)
}

// autoResume wakes a paused sandbox for a request to its guest, if it was made so.
func (s *Server) autoResume(c *call.Call, box wire.Sandbox) error {
	if !has(box, autoResumeLabel) || losesMemory(box) {
		return fmt.Errorf("%w, as it is paused; connect resumes it", call.ErrNotRunning(box.ID))
	}
	release, err := s.turns.Take(c.R.Context(), box.ID)
	if err != nil {
		return err
	}
	defer release()
	if box, err = call.Ask(c, ops.Sandbox{On: c.On()}); err != nil || !isPaused(box) {
		return err
	}
	return wake(c, box, max(usualTimeout, time.Duration(box.TTLMS)*time.Millisecond), connection{})
}
