package sandbox

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"harness/cas"
	"harness/guest"
	"harness/mountd/internal/core/job"
	"harness/mountd/internal/core/machine"
)

// answerTime is how long a guest may take over a request, on a busy host and under emulation.
const answerTime = time.Minute

// A Sandbox is one machine and its history.
type Sandbox struct {
	job.LastRefusal
	DesktopRefusal job.LastRefusal
	Backlog        Backlog

	host     *Host
	id       string
	naming   atomic.Pointer[naming] // replaced with changing and host.mu both held
	created  time.Time
	log      *slog.Logger
	jobs     *job.Table
	commands ticketLock // the command lock
	console  console
	meter    meter
	made     chan struct{} // closed when creation has succeeded or failed

	// These belong to whoever holds the command lock.
	actor      actor // whom the command runs for
	disk       *cas.View
	machine    *machine.Machine
	asker      Asker      // of the command under way
	unreadable []cas.Hash // commits whose records are damaged, which only prune can name

	// changing is held for writing from a transaction until the fields below
	// show it, so that another sandbox never borrows a commit on its way out.
	changing sync.RWMutex
	label    label // the last that it wrote; changing guards it

	// These are written with mu and the command lock both held; either allows reading.
	mu         sync.Mutex
	record     record
	refs       map[string]cas.Hash
	commits    map[cas.Hash]*Commit
	reflog     []reflogNote // oldest first
	state      state
	why        error         // what is wrong in that state
	link       *guest.Client // kept through a pause, so that no stream notices
	generation uint64
	breaker    breaker

	// This is written with mu and changing both held; either allows reading.
	dropped map[cas.Hash]dropMark

	added    atomic.Int64 // bytes that its changes have put in the store, under this daemon
	starts   atomic.Int64 // of its service, under this daemon
	expiring atomic.Bool  // its TTL is being acted on
	forkedBy atomic.Pointer[[]string]

	// These need mu alone.
	users    int // calls under way in the guest
	lastUsed time.Time
	idle     *time.Timer
	deadline *time.Timer
}

func (h *Host) newSandbox(r record, first state) (*Sandbox, error) {
	s := &Sandbox{host: h, id: r.ID, created: r.Created,
		made: make(chan struct{}), record: r, state: first, lastUsed: time.Now(),
		refs: map[string]cas.Hash{}, commits: map[cas.Hash]*Commit{}, dropped: map[cas.Hash]dropMark{}}
	s.naming.Store(&naming{r.Name, r.FormerNames})
	s.log = slog.New(namedLog{h.Log.Handler(), s})
	var err error
	s.jobs, err = job.Open(filepath.Join(h.sandboxDir(s.id), "jobs"), h.Store, s.log, s.jobEnded)
	if err == nil {
		s.jobs.Ending = s.tellJobEnd
	}
	return s, err
}

func newID() string {
	var id [12]byte
	_, _ = rand.Read(id[:])
	return hex.EncodeToString(id[:])
}

// ID returns what tells this sandbox from an earlier one of the same name.
func (s *Sandbox) ID() string { return s.id }

// Info is a sandbox at a glance.
type Info struct {
	State    State
	Status   Status
	Failure  error    // why the status is Broken
	Crash    *Crash   // the last since a checkout or a stop, or nil
	Head     cas.Hash // zero until it is made
	Branch   string   // empty when detached
	Backend  string
	Shape    Shape
	Settings Settings
	Created  time.Time
	LastUsed time.Time
	// Generation changes with every checkout, stop and crash, and not with a VM's pause.
	Generation uint64

	lackedRoom bool // it failed for that alone, and its next use tries again
}

// Info describes the sandbox as it is now.
func (s *Sandbox) Info() Info { return s.infoByState().withRoom(s.host) }

func (s *Sandbox) infoByState() Info {
	s.mu.Lock()
	defer s.mu.Unlock()
	r, row := s.record, transitions[s.state]
	info := Info{State: cmp.Or(row.shown, r.State), Status: row.status, Crash: r.Crash, Head: r.Head, Branch: r.Branch, Backend: r.Backend,
		Shape: r.Shape, Settings: r.Settings, Created: s.created, LastUsed: s.lastUsed, Generation: s.generation}
	if info.Status == Broken {
		info.Failure, info.lackedRoom = s.why, !s.state.isFinal() && lacksRoom(s.why)
	} else if r.Unprovisioned {
		info.Status = Starting // its creator is still at work in it, whatever the state
	}
	return info
}

// AwaitCreation waits until the sandbox has been made, or has failed to be.
func (s *Sandbox) AwaitCreation(ctx context.Context) error { return await(ctx, s.made) }

// do runs a command under the command lock.
func (s *Sandbox) do(ctx context.Context, command func(context.Context) error) error {
	return s.doIn(ctx, s.commands.take(), command)
}

func (s *Sandbox) doIn(ctx context.Context, t ticket, command func(context.Context) error) error {
	if err := t.lock(ctx); err != nil {
		return err
	}
	defer s.unlock(t)
	if s.state.isFinal() {
		return s.why
	}
	if s.host.ctx.Err() != nil {
		return errClosing()
	}
	var err error
	if s.actor, err = actorOf(ctx); err != nil {
		return err
	}
	defer func() { s.actor = actor{} }()
	s.asker = askerOf(ctx)
	defer func() { s.asker = Asker{} }()
	return command(context.WithoutCancel(ctx))
}

// doLater takes a ticket now, and runs the command in the background.
func (s *Sandbox) doLater(command func(context.Context) error, failed func(error)) {
	t := s.commands.take()
	go func() {
		if err := s.doIn(context.Background(), t, command); err != nil {
			failed(err)
		}
	}()
}

// Settle returns when the commands that came before are done.
func (s *Sandbox) Settle(ctx context.Context) error {
	return s.do(ctx, func(context.Context) error { return nil })
}
