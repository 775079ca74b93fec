package sandbox

import (
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"harness/cas"
	"harness/fs"
	"harness/mountd/internal/core/machine"
)

// format is the version of records and snapshots as they are stored.
const format = machine.Format

const sandboxRepos = "sandbox/"

// A record is a sandbox as the store keeps it, beside its refs and commits.
type record struct {
	Format   int       `json:"format"`
	ID       string    `json:"id"`
	Name     string    `json:"name"`
	Created  time.Time `json:"created"`
	Shape    Shape     `json:"shape"`
	Settings Settings  `json:"settings"`
	Backend  string    `json:"backend"`
	// FormerNames, like Name, may be stale in a Sandbox's copy: a rename is no command.
	FormerNames []string `json:"former_names,omitempty"`
	Parent      Parent   `json:"parent,omitzero"`
	// Pinned says that the user chose the back end, so no boot may take another.
	Pinned bool `json:"pinned,omitempty"`
	// Unprovisioned says that its creation has not finished. The next daemon removes it.
	Unprovisioned bool `json:"unfurnished,omitempty"`
	// Throwaway says that it lives for one command of a map or a bisect. The next daemon removes it too.
	Throwaway bool `json:"throwaway,omitempty"`

	// State is Running from before the guest runs, so that after a crash old
	// memory never meets a newer disk: the machine is booted.
	State  State     `json:"state"`
	Paused *snapshot `json:"paused,omitempty"`
	// ResumeAtStart says that only the daemon's exit paused its jobs.
	ResumeAtStart bool `json:"resume_at_start,omitempty"`
	// Crash is the last one since a checkout or a stop.
	Crash *Crash `json:"crash,omitempty"`
	// The disk is this tree under the overlays numbered FirstOverlay and up.
	Disk         cas.Root `json:"disk"`
	FirstOverlay uint64   `json:"first_overlay"`
	// Overlays are some whose files are known to be durable, so that the loss of one shows.
	Overlays []uint64 `json:"overlays,omitempty"`

	Head      cas.Hash   `json:"head"`
	Branch    string     `json:"branch,omitempty"`
	Previous  *position  `json:"previous,omitempty"`
	Automatic []cas.Hash `json:"automatic,omitempty"` // oldest first
	Sources   []Source   `json:"sources,omitempty"`   // since head
	Makers    makers     `json:"makers,omitzero"`

	Removed *removalMark `json:"removed,omitempty"`
}

func checkFormat(what string, found int) error {
	if found != format {
		return fs.Errorf(syscall.ENOTSUP, "%s has format %d, and this harness reads format %d; upgrade harness", what, found, format)
	}
	return nil
}

func (s *Sandbox) repo() string { return sandboxRepos + s.id }

func readRecord(repo cas.Repo) (r record, err error) {
	if err := json.Unmarshal(repo.State, &r); err != nil {
		return r, err
	}
	return r, checkFormat("sandbox "+r.Name, r.Format)
}

func (h *Host) load(r record, repo cas.Repo) (*Sandbox, error) {
	s, err := h.newSandbox(r, loadedState(r.State))
	if err != nil {
		return nil, err
	}
	close(s.made)
	s.loadForkedBy()
	maps.Copy(s.refs, repo.Refs)
	s.reflog = readReflog(repo)
	for _, id := range repo.Kept {
		if mark, dropped := markOfDrop(repo, id); dropped {
			s.dropped[id] = mark
			continue
		}
		// One damaged commit must not take the rest of the history with it.
		if commit, err := h.ReadCommit(id); err != nil {
			s.log.Error("a commit cannot be read", "commit", id.String(), "error", err)
			if fs.Errno(err) == syscall.EIO {
				s.unreadable = append(s.unreadable, id)
			}
		} else {
			s.commits[id] = commit
		}
	}
	return s, nil
}

func (s *Sandbox) diskDir() string { return filepath.Join(s.host.sandboxDir(s.id), "disk") }

// openDisk makes s.disk show what the record says.
func (s *Sandbox) openDisk() (err error) {
	if s.disk == nil {
		if s.disk, err = s.host.Store.OpenView(s.record.Disk, s.diskDir(), s.record.FirstOverlay); err != nil {
			return fmt.Errorf("opening the disk of %s: %w", s.Name(), err)
		}
	}
	return nil
}

// A change is one transaction on a sandbox: nothing shows until apply.
type change struct {
	s       *Sandbox
	tx      *cas.Tx
	record  record
	refs    map[string]cas.Hash // a zero ID deletes
	kept    []*Commit
	dropped []cas.Hash
	unpins  []func()
	stage   *machine.Stage // for the restore that follows the change
	// hurried says that another machine follows the change, and need not wait for the end of this one.
	hurried bool

	advanced cas.Hash // the new commit that head moves to, if any
	asked    bool     // the drops are no expiry
	stored   int64    // the size of the store when it began

	actor actor
	maker string              // of what it adds: the ID of a guest's sandbox, or ""
	made  map[cas.Hash]string // the makers of those in kept that have one
}

// begin starts a change, which must be closed. The caller holds the command lock.
func (s *Sandbox) begin() *change {
	c := &change{s: s, tx: s.host.Store.Begin(), record: s.record, refs: map[string]cas.Hash{}, actor: s.actor, maker: s.actor.guestID()}
	c.record.Automatic, c.stored = slices.Clone(c.record.Automatic), s.host.Store.Stats().Stored
	return c
}

// update applies a change to the record alone.
func (s *Sandbox) update(edit func(*record)) error {
	c := s.begin()
	defer c.close()
	edit(&c.record)
	return c.apply()
}

// pin keeps a snapshot's trees from the collector until the change is closed.
func (c *change) pin(snap machine.Snapshot) {
	c.unpins = append(c.unpins, snap.Pin(c.s.host.Store))
}

func (c *change) close() {
	c.tx.Close()
	c.stage.Discard()
	for _, unpin := range c.unpins {
		unpin()
	}
}

func (c *change) apply() error { return applyTogether([]*change{c}) }

// applyTogether takes changes of different sandboxes that share one transaction.
func applyTogether(changes []*change) error {
	var finishes []func()
	for _, c := range changes {
		if err := c.writeHistory(); err != nil {
			return err
		}
		c.s.changing.Lock()
		defer c.s.changing.Unlock()
		finish, err := c.writeRecord()
		if err != nil {
			return err
		}
		finishes = append(finishes, finish)
	}
	if err := changes[0].tx.Commit(); err != nil {
		return err
	}
	first := changes[0]
	first.s.added.Add(max(0, first.s.host.Store.Stats().Stored-first.stored))
	for _, finish := range finishes {
		finish()
	}
	first.s.host.historyMoved()
	return nil
}

// writeHistory settles the change, and puts its refs and commits in the transaction.
func (c *change) writeHistory() error {
	repo := c.s.repo()
	if err := c.checkRights(); err != nil {
		return err
	}
	c.expireAutomatic()
	c.settleMakers()
	c.record.settleDeadline()
	c.record.Overlays = c.record.neededOverlays()
	for name, id := range c.refs {
		if id.IsZero() {
			c.tx.DeleteRef(repo, name)
		} else {
			c.tx.SetRef(repo, name, id)
		}
	}
	for _, commit := range c.kept {
		c.tx.Keep(repo, commit.ID)
	}
	return nil
}

// writeRecord needs changing held for writing, until finish has followed the transaction.
func (c *change) writeRecord() (finish func(), err error) {
	s := c.s
	c.record.Name, c.record.FormerNames = s.Name(), s.FormerNames()
	if err := s.putRecord(c.tx, c.record); err != nil {
		return nil, err
	}
	now := time.Now()
	showDropped, err := c.writeDropped(now)
	if err != nil {
		return nil, err
	}
	reflog, err := c.writeReflog(now)
	return func() {
		s.relabel(c.record)
		if len(c.dropped) > 0 || s.record.Paused != nil {
			s.host.noteGarbage()
		}
		c.tellHistory()
		c.show(showDropped, reflog)
		s.watchDeadline()
	}, err
}

func (s *Sandbox) putRecord(tx *cas.Tx, r record) error {
	state, err := json.Marshal(r)
	if err != nil {
		return err
	}
	trees := []cas.Root{r.Disk}
	if r.Paused != nil {
		trees = slices.AppendSeq(trees, maps.Values(r.Paused.Trees))
	}
	tx.SetState(s.repo(), state, trees)
	return nil
}

// relabel follows a record that is durable.
func (s *Sandbox) relabel(r record) {
	if l := r.label(); l != s.label {
		s.host.writeLabel(r)
		s.label = l
	}
}

func (c *change) show(showDropped func(), reflog []reflogNote) {
	s := c.s
	s.mu.Lock()
	defer s.mu.Unlock()
	showDropped()
	s.record, s.reflog = c.record, reflog
	maps.Copy(s.refs, c.refs)
	maps.DeleteFunc(s.refs, func(_ string, id cas.Hash) bool { return id.IsZero() })
	for _, commit := range c.kept {
		s.commits[commit.ID] = commit
	}
	for _, id := range c.dropped {
		delete(s.commits, id)
	}
}
