package ops

import (
	"cmp"
	"errors"
	"reflect"
	"regexp"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/token"
	"harness/mountd/wire"
)

// Every request is recorded unless it only looks, so a new operation needs
// nothing here. Of its fields, only those that facts.go knows are kept.

// Called returns the caller under the name that the audit trail is to give it.
func (c Caller) Called(name string) Caller {
	c.Name = name
	return c
}

// who is a caller's name in the audit trail.
func (s *Service) who(caller Caller) string {
	switch {
	case caller.Name != "":
		return caller.Name
	case caller.Kind == ownerKind:
		return "socket"
	case caller.IsGuest():
		if own := s.host.ByID(caller.ID); own != nil {
			return "guest:" + own.Name()
		}
	}
	return cmp.Or(string(caller.Kind), "stranger") + ":" + caller.ID
}

var wordBreak = regexp.MustCompile(`([a-z])([A-Z])|([A-Z])([A-Z][a-z])`)

// actionOf turns the name MakeBranch into make-branch. No request may get the
// action of something that the daemon tells of by itself, such as removed.
func actionOf(name string) string {
	clearer := map[string]string{"Removed": "ListRemoved", "Trail": "ReadTrail", "Events": "ReadAgentEvents", "Space": "MeasureSpace", "Resolve": "DescribeCommit"}
	name = cmp.Or(clearer[name], name)
	return strings.ToLower(wordBreak.ReplaceAllString(strings.TrimSuffix(name, "Later"), "$1$3-$2$4"))
}

// recordsAll reports whether a request is recorded even if it is not refused.
func (c *call) recordsAll(request Request, err error) bool {
	switch request.(type) {
	case Exec, Run, Script, StartJob, StartProcess: // the core tells of the job, if there is one
		return err != nil && c.ctx.Err() == nil && !errors.Is(err, syscall.ECANCELED)
	case Type, Resize, FeedProcess, ResizeProcess, Proxy, CheckToolCall: // there may be many each second
		return false
	case Processes, FollowProcess, WatchFolder:
		return false
	case Settings, Secrets, Tokens, Netlog, Ports, SSHKeys, JobOutput, Images, Remotes, RemoteSandboxes, LastSync, Agent, Space:
		return false
	}
	return Holder("", token.Rights{ReadOnly: true}).Check(c.Access(request)) != nil
}

func isRefusal(err error) bool {
	return errors.Is(err, syscall.EPERM) || errors.Is(err, syscall.EDQUOT)
}

// audit records a request that has run, and returns its result. If that is a
// function that does the work, such as with a body, it is recorded when that returns.
func (c *call) audit(request Request, result any, err error) any {
	if !c.recordsAll(request, err) && !isRefusal(err) {
		return result
	}
	work := reflect.ValueOf(result)
	if err != nil || work.Kind() != reflect.Func || work.Type().NumOut() == 0 {
		c.record(request, result, err)
		return result
	}
	return reflect.MakeFunc(work.Type(), func(in []reflect.Value) []reflect.Value {
		out := work.Call(in)
		err, _ := out[len(out)-1].Interface().(error)
		c.record(request, out[0].Interface(), err)
		return out
	}).Interface()
}

// record adds a request to the trails of the sandboxes that it was about or has
// made. One that was about none is in the daemon's.
func (c *call) record(request Request, result any, err error) {
	happening := sandbox.Happening{Who: c.who(c.caller), Action: c.operations[reflect.TypeOf(request)].action, Facts: factsOf(request, result, err), Err: err}
	made := c.madeBy(request, result, err)
	if made != nil && made != c.sandbox {
		happening.Facts["id"] = made.ID()
		if happening.Facts["as"] == "" { // else that is its name now, and name is what was asked for
			happening.Facts["name"] = made.Name()
		}
		if c.sandbox != nil {
			happening.Facts["source"] = c.sandbox.Name()
		}
		made.Tell(happening)
	}
	if c.sandbox != nil {
		c.sandbox.Tell(happening)
	}
	if _, isOnSandbox := request.subject(); c.sandbox == nil || !isOnSandbox {
		c.host.Tell(happening)
		for _, gone := range purgedBy(result) {
			c.features.Trail.AddLast(gone.ID, happening.Who, happening.Action)
		}
	}
}

func purgedBy(result any) []wire.Removed {
	switch result := result.(type) {
	case wire.Removal:
		return result.Removed
	case wire.Collected:
		return result.Sandboxes
	}
	return nil
}

func (c *call) madeBy(request Request, result any, err error) *sandbox.Sandbox {
	if c.made != nil {
		return c.made
	}
	var name string
	switch result := result.(type) {
	case wire.Sandbox:
		name = result.ID
	case wire.Synced:
		name = when(c.sandbox == nil, result.Sandbox)
	}
	if later, ok := request.(CreateLater); ok && err == nil {
		name = later.Name
	}
	if name == "" {
		return nil
	}
	made, _ := c.host.Find(name)
	return made
}

// Refused records that a caller was not let in to ask for an operation of that
// kind, on the sandbox of that name if it is not empty.
func (s *Service) Refused(caller Caller, kind Request, name string, err error) {
	action := cmp.Or(s.operations[reflect.TypeOf(kind)].action, "request")
	// Asking for what is not there is no refusal, except that this is how a guest is refused.
	if fs.Errno(err) == syscall.ENOENT && !caller.IsGuest() {
		return
	}
	happening := sandbox.Happening{Who: s.who(caller), Action: action, Facts: sandbox.Facts{"refused": "true"}, Err: err}
	target, _ := s.host.Find(name)
	if target != nil {
		name = target.Name()
	}
	if sandbox.CheckName(name) == nil {
		happening.Facts["on"] = name
	}
	// A guest writes in no trail of a sandbox that it may not see.
	if caller.IsGuest() && (target == nil || !caller.sees(target)) {
		target = s.host.ByID(caller.ID)
	}
	if target == nil {
		s.host.Tell(happening)
	} else {
		target.Tell(happening)
	}
}

// Record adds to the daemon's trail what is a view's own and no operation, such as a login.
func (s *Service) Record(caller Caller, action string, err error) {
	s.host.Tell(sandbox.Happening{Who: s.who(caller), Action: action, Err: err})
}
