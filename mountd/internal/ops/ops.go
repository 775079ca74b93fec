// Package ops owns every operation of the daemon. The tree, ctl, HTTP and SSH
// decode a request, hand it to Do with its caller, and encode the result.
//
// A request is a plain value that names its sandbox and survives JSON, so it can
// be logged or sent to another host. Its row says who may make it, and a row that
// says nothing is for unlimited callers alone. Rights, quotas and defaults are
// decided here and nowhere else.
//
// Most results are plain values too. Those of streams are handles, which the
// view reads or writes after Do has returned.
package ops

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"syscall"

	"golang.org/x/sync/singleflight"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature"
	"harness/mountd/internal/keyed"
	"harness/mountd/internal/token"
)

// Config is what a Service is made of.
type Config struct {
	Host     *sandbox.Host
	Features *feature.Set
	Tokens   *token.Store
	Limits   Limits
	// ServesE2B is whether the daemon has a listener for E2B's API.
	ServesE2B bool
}

// Limits bound what guests may ask for. Zero means the default.
type Limits struct {
	GuestForks   int // that a guest and its forks have made between them
	GuestCommits int // that a sandbox keeps before guests may add no more
}

// A Service runs the operations of one daemon.
type Service struct {
	host      *sandbox.Host
	features  *feature.Set
	tokens    *token.Store
	limits    Limits
	servesE2B bool

	operations map[reflect.Type]Operation
	keys       []key
	guestForks pendingForks
	quotaLocks keyed.Semaphores   // by sandbox and quota
	opening    singleflight.Group // by name
}

// New returns the operations of a host.
func New(config Config) *Service {
	s := &Service{host: config.Host, features: config.Features, tokens: config.Tokens, servesE2B: config.ServesE2B, keys: keyTable(), operations: map[reflect.Type]Operation{},
		limits: Limits{GuestForks: cmp.Or(config.Limits.GuestForks, 16), GuestCommits: cmp.Or(config.Limits.GuestCommits, 256)}}
	for _, operation := range Operations() {
		s.operations[reflect.TypeOf(operation.Request)] = operation
	}
	return s
}

// A Request asks for one operation. It embeds On or Global.
type Request interface {
	subject() (on On, isOnSandbox bool)
}

// A Typed is a request whose result is an Out.
type Typed[Out any] interface {
	Request
	// run finds the row's access and quota checked, and the sandbox looked up.
	run(*call) (Out, error)
}

// On names the sandbox that a request is about.
type On struct {
	Sandbox string `json:"sandbox"` // its ID or name; "self" for a guest's own
	found   *sandbox.Sandbox
}

// At names a sandbox that the view already has. The request still reaches it
// when rmdir has freed its name and its backlog is draining.
func At(s *sandbox.Sandbox) On { return On{Sandbox: s.ID(), found: s} }

func (o On) subject() (On, bool) { return o, true }

// Global marks a request that is about no one sandbox.
type Global struct{}

func (Global) subject() (On, bool) { return On{}, false }

// An Operation is a row of the table of operations.
type Operation struct {
	Name    string  // that of the request's type
	Request Request // a zero one
	Access  Access

	action   string // its name in the audit trail
	run      func(*call, Request) (any, error)
	quota    func(*call) error
	guest    guestRule
	optional bool // the sandbox may be left out
}

func row[Out any](request Typed[Out], access Access) Operation {
	return Operation{Name: reflect.TypeOf(request).Name(), action: actionOf(reflect.TypeOf(request).Name()), Request: request, Access: access, guest: guestRuleOf(request),
		run: func(c *call, request Request) (any, error) { return request.(Typed[Out]).run(c) }}
}

// within refuses a request early, by a quota that does not depend on its fields.
// The operation checks again where it spends the quota; see spend.
func (o Operation) within(quota func(*call) error) Operation {
	o.quota = quota
	return o
}

// orAll lets a request name no sandbox, and so mean all of them.
func (o Operation) orAll() Operation {
	o.optional = true
	return o
}

// Operations returns the table.
func Operations() []Operation {
	return slices.Concat(createRows(), sandboxRows(), renameRows(), settingRows(), historyRows(), forkRows(), diffRows(), mergeRows(), removeRows(), dropRows(), syncRows(), execRows(), jobRows(),
		processRows(), fileRows(), entryRows(), networkRows(), secretRows(), shareRows(), sshRows(), remoteRows(), agentRows(), agentWorkspaceRows(), desktopRows(),
		hostRows(), buildRows(), backupRows(), tokenRows(), trailRows(), statsRows())
}

// A call is one request under way.
type call struct {
	*Service
	ctx     context.Context
	caller  Caller
	sandbox *sandbox.Sandbox // that the request is about
	made    *sandbox.Sandbox // that it has made or begun to make, and which may be removed by now
	notes   []string         // for the user, on a sandbox that the request has made
}

// unhurried is the context of work that finishes even if its caller leaves.
func (c *call) unhurried() context.Context { return context.WithoutCancel(c.ctx) }

// Do runs a request. Every operation passes through here, and so into the audit trail.
func (s *Service) Do(ctx context.Context, caller Caller, request Request) (any, error) {
	on, _ := request.subject()
	c := &call{Service: s, ctx: ctx, caller: caller}
	operation, err := c.admit(request, on)
	if err == nil {
		c.ctx, err = c.forCaller(ctx)
	}
	if err != nil {
		s.Refused(caller, request, on.Sandbox, err)
		return nil, err
	}
	c.ctx = sandbox.AskedBy(c.ctx, sandbox.Asker{Who: s.who(caller), Action: operation.action})
	result, err := operation.run(c, request)
	return c.audit(request, result, err), err
}

// A Doer is Do for one caller.
type Doer func(context.Context, Request) (any, error)

// As returns the way in for a caller.
func (s *Service) As(caller Caller) Doer {
	return func(ctx context.Context, request Request) (any, error) { return s.Do(ctx, caller, request) }
}

// Ask is Do for those who want the result with its type.
func Ask[Out any](ctx context.Context, do Doer, request Typed[Out]) (Out, error) {
	result, err := do(ctx, request)
	out, _ := result.(Out)
	return out, err
}

// Admit makes those of Do's checks that need only the kind of a request and its
// sandbox, which it returns. With it a view can refuse before it reads a body.
func (s *Service) Admit(caller Caller, kind Request, on On) (*sandbox.Sandbox, error) {
	c := &call{Service: s, caller: caller}
	_, err := c.admit(kind, on)
	return c.sandbox, err
}

// Access returns who may make requests of a kind.
func (s *Service) Access(kind Request) Access { return s.operations[reflect.TypeOf(kind)].Access }

func (c *call) admit(kind Request, on On) (Operation, error) {
	operation, listed := c.operations[reflect.TypeOf(kind)]
	if !listed {
		return operation, fs.Errorf(syscall.ENOSYS, "%T has no row in the table of operations", kind)
	}
	err := cmp.Or(c.CheckGuest(c.caller, kind), c.caller.Check(operation.Access))
	if _, isOnSandbox := kind.subject(); err == nil && isOnSandbox && (on.Sandbox != "" || !operation.optional) {
		c.sandbox, err = c.find(on)
	}
	if err == nil {
		err = c.checkGuestRule(operation)
	}
	if err == nil && operation.quota != nil {
		err = operation.quota(c)
	}
	return operation, err
}
